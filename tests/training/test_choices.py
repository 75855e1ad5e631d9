"""`--backbone auto` and `--layers auto`."""

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.training.auto.depth_choice import depth_scores

import tiny_bert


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
    assert cnntrans.stderr.count("become [UNK]") == 1
    assert "Try --backbone google-bert/bert-base-multilingual-cased" in cnntrans.stderr
    assert "is for train" in cnntrans("extract", data, "--backbone", "auto", status=2)["error"]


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
