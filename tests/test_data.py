import dataclasses
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cnntrans_tf import InputError
from cnntrans_tf.data import Columns, as_examples, load_examples, read_examples, summarize
from cnntrans_tf.data.labels import encode_labels
from cnntrans_tf.data.splits import fold_rows, split_rows


def test_quotes_in_a_plain_tsv_are_characters(file):
    path = file('text\tlabel\n"opens\ta\n"Whole"\tb\ncloses"\ta\n', "data.tsv")
    assert read_examples(path).texts == ['"opens', '"Whole"', 'closes"']


@pytest.mark.parametrize("texts", [['say "hi"', "plain"], ["two\nlines", "a\ttab"]])
def test_a_tsv_from_pandas_is_unquoted(tmp_path, texts):
    pd.DataFrame({"text": texts, "label": ["a", "b"]}).to_csv(tmp_path / "a.tsv", sep="\t")
    assert read_examples(tmp_path / "a.tsv").texts == texts


def test_labels_keep_their_spelling(file):
    labels = ["NA", "None", "007", "1.10", "nan", "TRUE"]
    path = file("text,label\n" + "".join(f"x,{label}\n" for label in labels))
    assert read_examples(path).labels.tolist() == labels
    lines = "".join(f'{{"text": "x", "label": {value}}}\n' for value in ("1.10", "2", "true"))
    assert read_examples(file(lines, "a.jsonl")).labels.tolist() == ["1.10", "2", "true"]


def test_spellings_of_a_label_are_merged_and_reported(file, caplog):
    examples = read_examples(file("text,label\na,Yes\nb,yes \nc,yes\nd,no\n"))
    assert examples.labels.tolist() == ["yes", "yes", "yes", "no"]
    assert "'Yes' as 'yes'" in caplog.text
    accents = read_examples(file("text,label\na,\xe9\nb,e\u0301\n"))
    assert accents.labels.tolist() == ["\xe9", "\xe9"]


def test_skipped_rows_are_reported_by_line(file, caplog):
    path = file('text,label\n"two\nlines",a\n,b\nx,\nx,a\nx,b\n')
    summary = summarize(read_examples(path))
    assert (summary["rows"], summary["skipped_lines"]) == (3, [4, 5])
    assert (summary["classes"], summary["repeats"], summary["conflicts"]) == (
        {"a": 2, "b": 1},
        1,
        1,
    )
    assert "lines 4, 5" in caplog.text


@pytest.mark.parametrize(
    ("header", "named", "expected"),
    [
        ("id,review,rating", Columns(), Columns("review", None, "rating")),
        ("premise,hypothesis,label", Columns(), Columns("premise", "hypothesis", "label")),
        ("text,Text Pair,label", Columns(), Columns("text", "Text Pair", "label")),
        ("text,text_pair,label", Columns("text"), Columns("text", None, "label")),
        ("nr,anfrage,team", Columns(), Columns("anfrage", None, "team")),
        ("a,b,c", Columns("B", "a", "c"), Columns("b", "a", "c")),
        ("a,b,label", Columns(2, label=3), Columns("b", None, "label")),
        ("2,1,label", Columns(1), Columns("1", None, "label")),
        ("a,b,label", Columns("b+1"), Columns(("b", "a"), None, "label")),
        ("a,b,label", Columns(["a", "b"]), Columns(("a", "b"), None, "label")),
    ],
)
def test_columns(file, header, named, expected):
    rows = "".join(f"{row},some words {row},{'xy'[row % 2]}\n" for row in range(8))
    assert read_examples(file(f"{header}\n{rows}"), named).columns == dataclasses.replace(
        expected, multi_label=False
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "empty below its header"),
        ("a.csv", "text,label\nfine,a\none, two,b\n", "line 3: 3 field"),
        ("a.csv", "text,text,label\na,b,c\n", "2 columns are named 'text'"),
        ("a.csv", "text,category,topic\na,b,c\n", "Choose one with --label"),
        ("a.csv", "text\nsome words\n", "cannot find the label column"),
        ("a.csv", "Betreff\nmy parcel is late\nit broke in two\n", "--header or --no-header"),
        (
            "a.csv",
            'text,label\nw,a\nx,b\ny,a\nz,b\n"odd,a\nnext,b\n5",a\n',
            "line 6: a quote joins",
        ),
        ("a.tsv", "".join(f"one text {n}\tsame size {n}\ta\n" for n in range(4)), "--text-pair"),
        ("a.csv", b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4, "is not text"),
        (
            "a.csv",
            "one of a kind here,c\nit is,a\nso it is,b\nwas it,a\nit was,b\n",
            "--header or --no-header",
        ),
        ("a.xls", b"\xd0\xcf\x11\xe0....", "Save it as .xlsx"),
        ("a.json", '[{"text": "a", "label": "b"}', "never ends"),
        ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "rows under each"),
        ("a.csv", "text,label\na,-1\nb,-1\n", "is -1"),
        ("a.csv", b"text,label\n\xc3\xa9,b\ncaf\xe9,a\n", "line 3: not UTF-8"),
        ("a.csv.gz", gzip.compress(b"text,label\na,b\n", mtime=0)[:-6], "damaged compressed"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{"text"\n', "line 2: not JSON"),
        ("a.jsonl", '{"text": "a", "label": [["b"]]}\n', "line 1: 'label' holds a list"),
        ("a.jsonl", "[" * 100_000, "line 1: JSON is nested deeper"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_files(file, name, content, message):
    with pytest.raises(InputError, match=message):
        read_examples(file(content, name))


def test_a_missing_column_lists_those_that_exist(file):
    with pytest.raises(InputError, match=r"no column 'body'.*--text.*'text', 'label'"):
        read_examples(file("text,label\na,b\n"), Columns("body"))


@pytest.mark.parametrize(
    "wrap",
    [list, tuple, iter, np.array, lambda x: pd.Series(x, [7, 3]), lambda x: pd.DataFrame({"t": x})],
)
def test_containers(wrap):
    examples = as_examples(wrap(["a b", "c"]), wrap([5, 2]))
    assert (examples.texts, examples.pairs) == (["a b", "c"], None)
    assert examples.labels.tolist() == [5, 2]


@pytest.mark.parametrize("wrap", [list, np.array, pd.DataFrame])
def test_pairs(wrap):
    examples = as_examples(wrap([("a", "b"), ("c", "d")]))
    assert (examples.texts, examples.pairs) == (["a", "c"], ["b", "d"])


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("ab", ["x", "y"], "single string"),
        ("a bare text", None, "put it in a list"),
        (["a", "b"], "xy", "single string"),
        ({"a", "b"}, None, "in order"),
        (["a", None], None, "Row 1 holds None"),
        (["a", ("b", "c")], None, "row 1 has 2"),
        (["a", "b"], ["x"], "2 texts and 1 labels"),
        (["a", "b"], [1, float("nan")], "row 1 is nan"),
        (["a", "b"], [1, "1"], "mix strings and numbers"),
    ],
)
def test_bad_values(texts, labels, message):
    with pytest.raises(InputError, match=message):
        load_examples(texts, labels)


def test_keys_tell_pairs_apart():
    keys = as_examples([("ab", "c"), ("a", "bc"), ("abc", ""), ("ab", "c")]).keys
    assert len(set(keys)) == 3
    # The SHA-256 of "abc", from FIPS 180-2.
    assert as_examples(["abc"]).keys[0] == b"ba7816bf8f01cfea414140de5dae2223"


def test_labels_from_a_file_find_numeric_classes():
    assert encode_labels(np.array(["10", "2", "3"], object), [2, 10]).tolist() == [1, 0, -1]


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
