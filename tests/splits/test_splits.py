import numpy as np
import pytest
from hypothesis import given, strategies as st

import cnntrans_tf as ct
from cnntrans_tf.data import as_examples
from cnntrans_tf.splits.stratified import fold_rows, split_rows


def test_split_is_stratified_shuffled_and_seeded():
    labels = np.repeat([0, 1, 2, 3], [600, 300, 100, 1])
    keys = np.arange(len(labels))
    _, held = split_rows(keys, labels, 0.1, seed=0)
    assert np.bincount(labels[held], minlength=4).tolist() == [60, 30, 10, 0]
    assert np.ptp(held[:60]) > 400
    assert np.array_equal(held, split_rows(keys, labels, 0.1, seed=0)[1])
    assert not np.array_equal(held, split_rows(keys, labels, 0.1, seed=1)[1])


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 2)), min_size=1), st.integers(0, 9))
def test_repeats_stay_on_one_side_and_no_row_is_lost(rows, seed):
    keys, labels = np.array(rows).T
    folds = fold_rows(keys, labels, 3, seed)
    for kept, held in [split_rows(keys, labels, 0.3, seed), *folds]:
        assert not set(keys[kept]) & set(keys[held])
        assert sorted([*kept, *held]) == list(range(len(rows)))
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(len(rows)))


def test_folds_are_stratified():
    labels = np.repeat([0, 1], [40, 8])
    for _, held in fold_rows(np.arange(48), labels, 4, seed=0):
        assert np.bincount(labels[held]).tolist() == [10, 2]


def test_groups_stay_on_one_side(write_csv, corpus, settings_for_bert, cnntrans, tmp_path):
    threads = [f"t{row % 20}" for row in range(120)]
    path = write_csv("data.csv", text=corpus[0], label=corpus[1], thread=threads)
    features = ct.extract(path, columns=ct.Columns(group="thread"), **settings_for_bert)
    for kept, held in [features.split(0.2), *features.folds(4)]:
        assert len(held)
        assert not {threads[row] for row in kept.rows} & {threads[row] for row in held.rows}
    assert cnntrans("inspect", path, "--group", "thread")["groups"] == 20
    options = ["--backbone", settings_for_bert["backbone"], "--head", "ngrams", "--group", "thread"]
    cnntrans("train", path, "--test", path, "--out", tmp_path / "model", *options)
    assert "120 of the 120 rows of" in cnntrans.stderr
    assert "or in their groups" in cnntrans.stderr
    # A repeated text joins its groups, and a row with no group is alone.
    groups = as_examples(list("abacde")).with_groups([1, 1, 2, 2, None, float("nan")]).split_groups
    assert len(set(groups[:4])) == 1 and len(set(groups)) == 3
    with pytest.raises(ct.InputError, match="one text or one group"):
        ct.TextClassifier(**settings_for_bert).fit(*corpus, groups=[0] * 120)
