"""Downloads and revisions, through Hugging Face's own client."""

import json
import shutil

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import cnntrans_tf as ct
from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.backbone.declared import Declared, declared_by

import tiny_bert
import tiny_families
from fake_hub import NAME


@pytest.mark.parametrize("files", ["tokenizer.json", "vocab.txt"])
@pytest.mark.parametrize("mirror", [False, True])
def test_a_second_load_needs_no_network(hub, files, mirror, tmp_path):
    hub.mirror = mirror
    folder = tmp_path / "up"
    tiny_bert.write(folder) if files == "vocab.txt" else tiny_families.write(folder, "bert")
    (folder / "tokenizer_config.json").unlink(missing_ok=True)
    commit = hub.push(folder)
    first = find_checkpoint(NAME)
    assert (first.revision, first.fingerprint) == (commit, find_checkpoint(folder).fingerprint)
    assert declared_by(first) == Declared()
    hub.requests.clear()
    assert declared_by(first) == Declared()
    assert find_checkpoint(NAME) == find_checkpoint(f"{NAME}@{commit}") == first
    assert hub.requests == []


def test_a_refusal_comes_before_the_weights(hub, tmp_path):
    hub.push(tiny_bert.write(tmp_path / "up", tokenizer_class="BertJapaneseTokenizer"))
    with pytest.raises(ct.InputError, match="BertJapaneseTokenizer"):
        find_checkpoint(NAME)
    assert "config.json" in hub.requests
    assert "model.safetensors" not in hub.requests


def test_one_shard_of_two_is_not_a_download(hub, tmp_path):
    folder = tiny_bert.write(tmp_path / "up")
    weights, shards = load_file(folder / "model.safetensors"), []
    (folder / "model.safetensors").unlink()
    for number in range(2):
        shards.append(f"model-0000{number + 1}-of-00002.safetensors")
        save_file(dict(list(weights.items())[number::2]), folder / shards[-1])
    hub.push(folder)
    whole = find_checkpoint(NAME)
    (whole.folder / shards[1]).unlink()
    assert find_checkpoint(NAME).fingerprint == whole.fingerprint
    (folder / shards[1]).unlink()
    with pytest.raises(ct.InputError, match=f"lacks {shards[1]}"):
        find_checkpoint(folder)


def test_a_cache_that_transformers_filled_gives_the_same_backbone(hub, tmp_path, monkeypatch):
    settings = {"prompts": {"query": "a: "}, "default_prompt_name": "query"}
    hub.push(tiny_bert.write_sentence_encoder(tmp_path / "up", "cls_token", **settings))
    for file in ("config.json", "model.safetensors", "vocab.txt", "tokenizer_config.json"):
        huggingface_hub.hf_hub_download(NAME, file)
    with monkeypatch.context() as offline:
        offline.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        with pytest.raises(ct.InputError, match="once with a network"):
            declared_by(find_checkpoint(NAME))
    assert declared_by(find_checkpoint(NAME)) == Declared(8, "a: ", "cls", True)


def test_pickled_weights_are_named_and_never_fetched(hub, tmp_path):
    folder = tiny_bert.write(tmp_path / "up")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    hub.push(folder)
    for name in (NAME, folder):
        with pytest.raises(ct.InputError, match=r"only in pytorch_model\.bin.*save_pretrained"):
            find_checkpoint(name)
    assert "pytorch_model.bin" not in hub.requests


@pytest.mark.parametrize("file", ["config.json", "vocab.txt", "model.safetensors"])
def test_a_rate_limit_says_so(hub, bert, file, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    hub.push(bert)
    hub.limited = [file]
    with pytest.raises(ct.InputError, match=r"(?s)status 429.*Wait and run this again"):
        find_checkpoint(NAME)
    hub.limited = []
    assert find_checkpoint(NAME).fingerprint == find_checkpoint(bert).fingerprint


def test_a_gated_repository_says_so(hub):
    hub.gated = True
    with pytest.raises(ct.InputError, match="It is gated: ask for access"):
        find_checkpoint(NAME)


@pytest.mark.slow
def test_a_model_keeps_its_commit_when_upstream_moves_on(hub, bert, corpus, tmp_path):
    old, model, texts = hub.push(bert), tmp_path / "model", corpus[0][:3]
    trained = ct.TextClassifier("kernel", NAME, precision="float32").fit(*corpus)
    trained.save(model)
    assert json.loads((model / "model.json").read_text())["backbone"]["revision"] == old
    assert ct.TextClassifier.load(model).backbone == NAME

    hub.push(tiny_bert.write(tmp_path / "new", seed=1))
    shutil.rmtree(tmp_path / "hub")
    assert find_checkpoint(NAME).revision != old
    loaded = ct.TextClassifier.load(model)
    assert loaded.backbone == f"{NAME}@{old}"
    np.testing.assert_allclose(loaded.predict_proba(texts), trained.predict_proba(texts), atol=1e-4)

    del hub.commits[old]
    shutil.rmtree(tmp_path / "hub")
    with pytest.raises(ct.InputError, match=f"original at the commit {old} with `backbone`"):
        ct.TextClassifier.load(model)
    (shutil.copytree(bert, tmp_path / "squashed") / "README.md").write_text("The same weights.")
    squashed = hub.push(tmp_path / "squashed")
    shutil.rmtree(tmp_path / "hub")
    assert ct.TextClassifier.load(model).manifest_.backbone["revision"] == squashed


def test_a_moved_folder_names_the_option(model, tmp_path):
    manifest = json.loads((model / "model.json").read_text())
    manifest["backbone"]["name"] = str(tmp_path / "gone")
    (model / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(ct.InputError, match="where it is now with `backbone`"):
        ct.TextClassifier.load(model)
