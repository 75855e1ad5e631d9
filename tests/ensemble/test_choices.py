"""`--backbone auto` and `--layers auto`."""

from pathlib import Path

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.backbone.config import (
    DEBERTA,
    DEFAULT_BACKBONE,
    MPNET,
    SIMILARITY_BACKBONE,
    BackboneConfig,
)
from cnntrans_tf.data import Examples
from cnntrans_tf.ensemble.depth_choice import depth_scores
from cnntrans_tf.ensemble.short_list import short_list

import tiny_bert
from fake_hub import NAME


@pytest.mark.slow
def test_auto_takes_the_backbone_that_knows_the_words(cnntrans, data, bert, tmp_path):
    foreign = tiny_bert.write(tmp_path / "foreign")
    words = [token if token.startswith("[") else f"ж{token}" for token in tiny_bert.VOCABULARY]
    (foreign / "vocab.txt").write_text("\n".join(words) + "\n", encoding="utf-8")
    result = cnntrans(
        "train", data, "--out", tmp_path / "model", "--backbone", f"auto:{foreign},{bert}"
    )
    assert result["backbone"] == str(bert)
    assert [row["backbone"] for row in result["training"]["backbones"]] == [str(bert), str(foreign)]
    assert "warning" not in cnntrans.stderr
    cnntrans("extract", data, "--backbone", foreign)
    assert "become [UNK]" in cnntrans.stderr
    assert "is for train" in cnntrans("extract", data, "--backbone", "auto", status=2)["error"]


def test_the_short_list_suits_the_data():
    english, russian = ["Where is my parcel?"] * 2, ["Приложение закрывается после запуска"] * 2
    deberta = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
    usual, reserve = short_list(Examples(english))
    assert "sentence-transformers/all-mpnet-base-v2" in usual
    assert reserve == deberta
    assert deberta in short_list(Examples(english, english)).usual
    assert short_list(Examples(english, russian)).reserve == "FacebookAI/xlm-roberta-base"


@pytest.mark.slow
def test_auto_says_what_it_downloads_and_keeps_the_winners_rows(
    hub, cnntrans, write_csv, bert, tmp_path
):
    hub.push(bert)
    texts, labels = tiny_bert.rows(240)
    several = [
        f"{label},{'the' if 'the' in text else 'other'}"
        for text, label in zip(texts, labels, strict=True)
    ]
    data = write_csv("data.csv", text=texts, label=several)
    result = cnntrans("train", data, "--out", tmp_path / "m", "--backbone", f"auto:no/such,{NAME}")
    assert f"will download {NAME}." in cnntrans.stderr
    assert "warning: Leaving no/such out." in cnntrans.stderr
    assert (result["backbone"], result["revision"], result["computed"]) == (NAME, hub.main, 40)


@pytest.mark.slow
def test_the_default_backbone_of_those_on_this_machine(hub, cnntrans, data, tmp_path, monkeypatch):
    def chosen(*arguments):
        name = cnntrans("train", *arguments, "--out", "model")["backbone"]
        return Path(name).relative_to(tmp_path).as_posix()

    monkeypatch.chdir(tmp_path)  # A folder stands in for the name that it has.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "Cannot get any" in cnntrans("train", data, "--out", "model", status=2)["error"]
    tiny_bert.write(Path(DEFAULT_BACKBONE))
    assert chosen(data) == DEFAULT_BACKBONE

    tiny_bert.write_blind(Path(SIMILARITY_BACKBONE))
    tiny_bert.write(Path(MPNET))
    Path("classes.csv").write_text("label\napple\nsaw\n")
    assert chosen(data) == MPNET
    assert chosen(data, "--head", "ngrams") == DEFAULT_BACKBONE
    assert chosen("--classes", "classes.csv") == SIMILARITY_BACKBONE
    assert ct.TextClassifier().fit(data).backbone_.checkpoint.name.endswith(MPNET)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("blind", "raced"),
    [
        (SIMILARITY_BACKBONE, {SIMILARITY_BACKBONE, DEBERTA}),
        (DEBERTA, {SIMILARITY_BACKBONE, DEBERTA, MPNET}),
    ],
)
def test_mpnet_races_on_pairs_unless_minilm_is_clearly_behind(blind, raced, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (SIMILARITY_BACKBONE, DEBERTA, MPNET):
        write = tiny_bert.write_blind if name == blind else tiny_bert.write
        write(Path(name))
    texts, labels = tiny_bert.rows(120)
    classifier = ct.TextClassifier().fit(list(zip(texts, texts, strict=True)), labels)
    assert {score.backbone for score in classifier.manifest_.training.backbones} == raced


def test_the_depth_that_the_classes_need(settings_for_bert, corpus):
    random, labels = np.random.default_rng(0), np.arange(300) % 3
    stack = random.normal(size=(300, 4, 8))
    stack[:, 2:] += 4 * np.eye(3, 8)[labels][:, None]
    scores = depth_scores(ct.Features.from_arrays({"cls": stack, "mean": stack}, labels))
    assert max(scores[:2]) < 0.45 < 0.9 < min(scores[2:])

    model = ct.TextClassifier("kernel", layers="auto:99", **settings_for_bert).fit(*corpus)
    assert (model.backbone_.shape[0], len(model.manifest_.training.depths)) == (1, 4)
    with pytest.raises(ct.InputError, match="auto:1.5"):  # noqa: RUF043
        BackboneConfig(layers="few")
