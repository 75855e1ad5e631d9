"""Labels in each of the ways that people store them."""

import csv
import io
import json
import sys
import types

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st
from pyarrow import parquet

from cnntrans_tf.data import Columns, as_examples, load_examples, read_examples
from cnntrans_tf.data.checks import scorable, training_classes
from cnntrans_tf.errors import InputError
from cnntrans_tf.migrations import in_written_classes
from cnntrans_tf.tasks import MULTI_LABEL, SINGLE_LABEL


@pytest.fixture
def labels_of(file):
    def read(cells, told=None):
        rows = (json.dumps({"text": f"text {n}", "label": cell}) for n, cell in enumerate(cells))
        path = file("\n".join(rows), "data.jsonl")
        return read_examples(path, Columns(multi_label=told)).labels.tolist()

    return read


@pytest.mark.parametrize(
    ("cells", "told", "expected"),
    [
        (["joy", "love", "Joy, love"], None, [("joy",), ("love",), ("joy", "love")]),
        (["a|b", "a", "b"], None, [("a", "b"), ("a",), ("b",)]),
        (["C##go", "C#", "go"], None, [("C#", "go"), ("C#",), ("go",)]),
        (["C#", "C", "F#", "#1"], None, ["C#", "C", "F#", "#1"]),
        ([["a", "b"], [], ["a"]], None, [("a", "b"), (), ("a",)]),
        (["['a', \"it's\"]", "['a']"], None, [("a", "it's"), ("a",)]),
        (['["caf\\u00e9"]', "('a',)", "{'b'}"], None, ["café", "a", "b"]),
        (["[3, 7]", "[3 12]", "[1.10]"], None, [("3", "7"), ("12", "3"), ("1.10",)]),
        ([[0, 1], [1], [0]], None, [("0", "1"), ("1",), ("0",)]),
        ([["a"], ["b"]], None, ["a", "b"]),
        ([["a"], ["b"]], False, ["a", "b"]),
        (["[deleted]", "(1)", "{x}", "010"], None, ["[deleted]", "(1)", "{x}", "010"]),
        (["Arts, Culture", "Sport"], None, ["Arts, Culture", "Sport"]),
        (["sport", "sport|tennis", "sport|golf"], None, ["sport", "sport|tennis", "sport|golf"]),
        (["1", "1,5", "5", "4,5"], None, ["1", "1,5", "5", "4,5"]),
        (["a b", "a", "b"], None, [("a", "b"), ("a",), ("b",)]),
        (["a\r\nb", "a", "b"], None, [("a", "b"), ("a",), ("b",)]),
        (["C++ + C", "C++", "C"], None, [("C", "C++"), ("C++",), ("C",)]),
        (["not spam", "spam"], None, ["not spam", "spam"]),
        (["good", "bad", "very good", "very bad"], None, ["good", "bad", "very good", "very bad"]),
        (["late parcel", "card fees"], True, [("late parcel",), ("card fees",)]),
        (["[a, b c]", "[]", "[a]"], None, [("a", "b c"), (), ("a",)]),
        (["{a,b}", "{a}"], None, [("a", "b"), ("a",)]),
        (["[a]", "[b]"], False, ["a", "b"]),
        (["__label__a", "__label__b"], None, ["a", "b"]),
        ([0, 1, 2, 0, 1, -1], None, list("01201")),
        ([*"ababa", "-"], None, list("ababa")),
        ([0, 1, 0, 0, 1, -1], None, [*"01001", "-1"]),
        ([0, 1, 2, -2, 1, -1], None, [*"012", "-2", "1", "-1"]),
        ([*"+0+0+-"], None, list("+0+0+-")),
        (["x,y", "z"], True, [("x", "y"), ("z",)]),
        (["a", "b", "a,b"], False, ["a", "b", "a,b"]),
        ([[1, 0], [0, 1]], None, ["0", "1"]),
        ([[1, 0], [0, 1]], True, [("0",), ("1",)]),
        (["1", "1.0", "1", "2.0", "2.0", "2"], None, ["1", "1", "1", "2.0", "2.0", "2.0"]),
        (
            ["7", "007", "1.1", "1.10", "1", "1.000"],
            None,
            ["7", "007", "1.1", "1.10", "1", "1.000"],
        ),
    ],
)
def test_label_cells(labels_of, cells, told, expected):
    assert labels_of(cells, told) == expected


SPELLINGS = [
    lambda row: str(row.tolist()),
    lambda row: str(tuple(row.tolist())),
    lambda row: str(row),
    lambda row: str(row.astype(float)),
    lambda row: str(row.astype(bool)),
    lambda row: json.dumps(row.astype(bool).tolist()),
    lambda row: json.dumps(row.astype(float).tolist()),
    lambda row: ",".join(map(str, row)),
]


@given(st.integers(0, 999), st.integers(3, 60), st.sampled_from(SPELLINGS))
def test_a_vectors_classes_are_its_places(tmp_path_factory, seed, width, spell):
    matrix = (np.random.default_rng(seed).random((5, width)) < 0.3).astype(int)
    matrix[0, :2] = 1
    stream = io.StringIO()
    csv.writer(stream).writerows([("text", "label"), *(("a b", spell(row)) for row in matrix)])
    (path := tmp_path_factory.getbasetemp() / "vectors.csv").write_text(stream.getvalue())
    expected = [{str(place) for place in range(width) if row[place]} for row in matrix]
    assert list(map(set, read_examples(path).labels)) == expected
    assert list(map(set, read_examples(pd.read_csv(path)).labels)) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1, 0, 0], [0, 0, 1], [0, 1]], r"line 3: .*\[0, 1\] is not 3 zeros and ones"),
        ([[1, 0, 0], [0, 0, 2], [0, 0, 1]], r"line 2: .*\[0, 0, 2\]"),
        ([[1, 0, 0], "other", [0, 0, 1]], "line 2: the labels are vectors"),
        ([[0.2, 0.8], [0.9, 0.1]], r"line 1: .*\[0.2, 0.8\]"),
        ([{"a": 1, "b": 0}, {"a": 0.7, "b": 0.3}], "line 2: .*'0.7' for 'a'"),
        (["a", [[0, 4, "PERSON"]]], "line 2: .*list of lists"),
    ],
)
def test_cells_that_are_not_labels(labels_of, cells, message):
    with pytest.raises(InputError, match=message):
        labels_of(cells)


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        np.array,
        pd.Series,
        pd.DataFrame,
        pl.Series,
        pa.array,
        lambda rows: list(map(tuple, rows)),
        lambda rows: list(np.array(rows, float)),
    ],
)
def test_vectors_in_python(wrap):
    texts, one_hot = ["a", "b", "c"], [[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]]
    rows = as_examples(texts, wrap(one_hot))
    assert (rows.labels.tolist(), rows.classes()) == ([2, 0, 1], (0, 1, 2, 3))
    assert as_examples(texts, wrap(one_hot), MULTI_LABEL).labels.tolist() == [(2,), (0,), (1,)]
    several = wrap([[1, 1, 0], [0, 0, 0], [0, 0, 1]])
    assert as_examples(texts, several).labels.tolist() == [(0, 1), (), (2,)]


@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE"), ("x", ""), ("Yes", "No")]
)
def test_a_column_for_each_label(write_csv, yes, no):
    marks = {"fees": [yes, no, yes, no] * 2, "post": [no, yes, yes, yes] * 2}
    path = write_csv("a.csv", id=range(8), text=[f"text {n}" for n in range(8)], **marks)
    expected = [("fees",), ("post",), ("fees", "post"), ("post",)] * 2
    for columns in (Columns(label="fees,post"), Columns(label=["3", "4"]), None):
        rows = read_examples(path, columns)
        assert (rows.labels.tolist(), rows.columns.label) == (expected, ("fees", "post"))


def test_label_columns_that_are_one_hot_unfilled_or_odd(file):
    rows = read_examples(file("text,a,b\nx y,1,0\ny z,0,1\nz x,,\n"), Columns(label="a,b"))
    assert (rows.labels.tolist(), rows.skipped) == (["a", "b"], (4,))
    with pytest.raises(InputError, match="line 3: the label holds '-1' for 'a'"):
        read_examples(file("text,a,b\nx y,1,0\ny z,-1,-1\n"), Columns(label="a,b"))
    with pytest.raises(InputError, match=r"could be in any of 'team'.*'a'.*'b'"):
        read_examples(file("text,team,a,b\n" + "x y,red,1,0\ny z,blue,0,1\n" * 3))


@pytest.mark.parametrize("names", ["label,label2", "Tag 1,Tag 2", "Labels,Labels"])
def test_labels_in_numbered_columns(file, names):
    rows = read_examples(file(f"text,{names}\n" + "x y,a,\ny z,b,a\nz x,b,\nw x,a,b\n"))
    assert rows.labels.tolist() == [("a",), ("a", "b"), ("b",), ("a", "b")]


@pytest.mark.parametrize("second", ["aba", "xyz"], ids=["an annotator's", "another task's"])
def test_a_numbered_column_of_another_kind_is_only_mentioned(write_csv, second, caplog):
    path = write_csv("a.csv", text=["x y", "y z", "z x"], label="abb", label2=second)
    assert read_examples(path).labels.tolist() == list("abb")
    assert "not reading ['label2']" in caplog.text


def test_a_row_for_each_label(file):
    rows = read_examples(file("text,label\nx,b\ny,a\nx,a\n"), Columns(multi_label=True))
    assert (rows.texts, rows.labels.tolist()) == (["x", "y"], [("a", "b"), ("a",)])


def test_a_model_that_has_the_class_minus_one_keeps_it(write_csv):
    path = write_csv("a.csv", text="abcdef", label=[0, 1, 2, 0, 1, -1])
    assert len(read_examples(path, preferred=Columns().for_classes([-1, 0, 1, 2]))) == 6


def test_whole_numbers_match_between_files(file, caplog):
    test = read_examples(file("text,label\na,1.0\nb,0.0\nc,007\n"))
    assert scorable(test, SINGLE_LABEL, ["0", "1", "7"]).targets(["0", "1", "7"]).tolist() == [
        *(1, 0, -1)
    ]
    assert "'1.0' as '1'" in caplog.text


def test_an_old_model_whose_classes_are_written_lists_still_scores_its_file(file):
    classes = ["[0, 1]", "[1, 0]"]
    path = file('text,label\na,"[1, 0]"\nb,"[0, 1]"\n')
    rows = read_examples(path, preferred=Columns(multi_label=False))
    rows = scorable(in_written_classes(rows, classes), SINGLE_LABEL, classes)
    assert rows.targets(classes).tolist() == [1, 0]


def test_continuous_scores_are_for_a_regressor_unless_the_user_insists(write_csv):
    texts, scores = [f"text {n}" for n in range(300)], np.arange(300) % 26 / 5
    path = write_csv("a.csv", text=texts, label=scores)
    for rows in (read_examples(path), as_examples(texts, scores)):
        assert rows.task.name == "regression"
    assert len(training_classes(read_examples(path, Columns(multi_label=False)))) == 26
    assert len(training_classes(as_examples(texts, scores, SINGLE_LABEL))) == 26
    half_stars, numbered = np.arange(300) % 10 / 2, np.arange(300.0) % 77
    assert [len(training_classes(as_examples(texts, y))) for y in (half_stars, numbered)] == [
        10,
        77,
    ]


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, pa.RecordBatch.from_pydict])
def test_any_table_through_arrow(make):
    frame = make({"id": [1, 2, 3], "review": ["a b", None, "c d"], "stars": [5, 4, 1]})
    rows = load_examples(frame)
    assert (rows.texts, rows.labels.tolist(), rows.skipped) == (["a b", "c d"], [5, 1], (2,))
    assert load_examples(make({"x": ["a"], "y": ["b"]}), ["yes"]).pairs == ["b"]


def test_a_hugging_face_data_set_has_its_class_names(monkeypatch, tmp_path):
    names = {"_type": "ClassLabel", "names": ["bad", "good"]}
    features = {"mood": names, "text": {"_type": "Value", "dtype": "string"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"text": ["a", "b", "c"], "mood": [1, -1, 0]}, metadata=metadata)

    parquet.write_table(table, tmp_path / "a.parquet")
    assert read_examples(tmp_path / "a.parquet").labels.tolist() == ["good", "bad"]

    class Dataset:
        def with_format(self, name):
            return types.SimpleNamespace(iter=lambda rows: [table[:2], table[2:]])

    class DatasetDict(dict): ...

    library = types.SimpleNamespace(Dataset=Dataset, DatasetDict=DatasetDict)
    monkeypatch.setitem(sys.modules, "datasets", library)
    rows = load_examples(Dataset())
    assert (rows.labels.tolist(), rows.skipped) == (["good", "bad"], (2,))
    with pytest.raises(InputError, match="one of its splits"):
        load_examples(DatasetDict())
