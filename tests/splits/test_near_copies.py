"""Near copies stay together, so they cannot flatter a score."""

import string

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.cli import main
from cnntrans_tf.splits.near_copies import copy_groups

SIGNATURE = "Kind regards, the support team. This message is private and meant for you alone."
EDITS = {
    "space": lambda text, row: f"{text} ",
    "case": lambda text, row: text.upper(),
    "ticket": lambda text, row: f"{text} [ticket {1000 + row}]",
    "retweet": lambda text, row: f"RT @user{row}: {text}",
    "signature": lambda text, row: f"{text} {SIGNATURE}",
    "word": lambda text, row: text.rpartition(" ")[0],
}


def sentences(count, seed=0):
    """Of made-up words, some of which are far commoner than others."""
    random = np.random.default_rng(seed)
    words = ["".join(random.choice(list(string.ascii_lowercase), 3)) for _ in range(2000)]
    shares = 1 / np.arange(1, 2001)
    return [" ".join(random.choice(words, 12, p=shares / shares.sum())) for _ in range(count)]


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_copy_joins_its_original_and_no_other(edit):
    texts = sentences(200)
    groups = copy_groups([[*texts, *map(edit, texts, range(200))]])
    assert groups[:200].tolist() == groups[200:].tolist()
    assert len(set(groups)) == 200


def test_a_shared_signature_joins_nothing():
    assert len(set(copy_groups([[f"{text} {SIGNATURE}" for text in sentences(200)]]))) == 200


def test_a_number_is_the_meaning_of_a_short_text():
    groups = copy_groups([["error 404", "Error 404 ", "error 500", "", "👍", "👎"]])
    assert groups.tolist() == [0, 0, 1, 2, 3, 4]


def test_a_script_without_spaces():
    texts = [
        "我的包裹到现在还没有送到",
        "转发：我的包裹到现在还没有送到",
        "请把多收的钱退给我",
        "应用打不开",
    ]
    assert len(set(copy_groups([texts]))) == 3


def test_the_order_of_rows_does_not_matter():
    texts = sentences(60)
    texts += [f"FW: {text}" for text in texts[:30]]
    keys, backwards = (ct.data.Examples(rows).copy_keys for rows in (texts, texts[::-1]))
    assert keys.tolist() == backwards[::-1].tolist()


@pytest.fixture
def copied(write_csv):
    """Its labels are random, so no honest score is far above a half."""
    texts, labels = sentences(100), np.random.default_rng(0).choice(["a", "b"], 100).tolist()
    copies = map(EDITS["ticket"], texts, range(100))
    return write_csv("copied.csv", text=[*texts, *copies], label=labels * 2)


@pytest.mark.parametrize("head", ["auto", "kernel", "ngrams", "centroids"])
def test_copies_do_not_flatter_the_left_out_score(head, copied, settings_for_bert):
    scores = ct.TextClassifier(head, **settings_for_bert).fit(copied).scores_["validation"]
    low, high = scores["accuracy_interval"]
    assert low < 0.56
    assert high - low > 0.16  # It would be 0.14 for 200 rows that all differ.


def test_splits_and_folds_keep_copies_together(copied, bert, tmp_path):
    features = ct.extract(copied, backbone=bert, layers=1)
    stored = ct.records.read_labelled(ct.records.write_labelled(features, tmp_path / "records"))
    for kept, held in [features.split(0.2), *features.folds(3), stored.split(0.2)]:
        assert len(held)
        assert not set(kept.rows % 100) & set(held.rows % 100)


def test_inspect_reports_them(cnntrans, copied):
    result = cnntrans("inspect", copied)
    assert (result["repeats"], result["near_copies"]) == (0, 100)
    assert result["near_copy_lines"][0] == [2, 102]


def test_train_leads_with_the_unseen_rows(write_csv, bert, tmp_path, capsys):
    texts, labels = sentences(150), np.random.default_rng(0).choice(["a", "b"], 150)
    train = write_csv("train.csv", text=texts[:100], label=labels[:100])
    test = write_csv("test.csv", text=[f"FW: {text}" for text in texts[50:]], label=labels[50:])
    command = ["train", train, "--test", test, "--backbone", bert, "--out", tmp_path / "m"]
    assert main(list(map(str, command))) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("Test"))
    found = ct.TextClassifier.load(tmp_path / "m").predict([f"FW: {text}" for text in texts[100:]])
    assert line.startswith(f"Test: accuracy {np.mean(found == labels[100:]):.1%}")
    assert line.endswith("on 50 rows")
