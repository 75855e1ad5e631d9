"""`--backbone auto` and `--layers auto`."""

import shutil

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.backbone.config import DEFAULT_BACKBONE
from cnntrans_tf.cli import main
from cnntrans_tf.data import Examples
from cnntrans_tf.training.auto.depth_choice import depth_scores
from cnntrans_tf.training.auto.short_list import short_list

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
    assert "sentence-transformers/all-mpnet-base-v2" in short_list(Examples(english))
    assert "cross-encoder/nli-MiniLM2-L6-H768" in short_list(Examples(english, english))
    assert "FacebookAI/xlm-roberta-base" in short_list(Examples(english, russian))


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
    assert f"will download no/such, {NAME}." in cnntrans.stderr
    assert "warning: Leaving no/such out." in cnntrans.stderr
    assert (result["backbone"], result["revision"], result["computed"]) == (NAME, hub.main, 40)


@pytest.mark.slow
def test_train_suggests_auto_only_when_no_backbone_is_named(
    data, bert, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(bert, DEFAULT_BACKBONE)
    for named in ([], ["--backbone", DEFAULT_BACKBONE]):
        assert main(["train", str(data), "--out", "model", "--head", "ngrams", *named]) == 0
        assert ("--backbone auto" in capsys.readouterr().out.splitlines()[-1]) == (not named)


def test_the_depth_that_the_classes_need(settings_for_bert, corpus):
    random, labels = np.random.default_rng(0), np.arange(300) % 3
    stack = random.normal(size=(300, 4, 8))
    stack[:, 2:] += 4 * np.eye(3, 8)[labels][:, None]
    scores = depth_scores(ct.Features.from_arrays({"cls": stack, "mean": stack}, labels))
    assert max(scores[:2]) < 0.45 < 0.9 < min(scores[2:])

    model = ct.TextClassifier("kernel", layers="auto:99", **settings_for_bert).fit(*corpus)
    assert (model.backbone_.shape[0], len(model.manifest_.training["depths"])) == (1, 4)
    with pytest.raises(ct.InputError, match="auto:1.5"):  # noqa: RUF043
        ct.TextClassifier(layers="few").plan()
