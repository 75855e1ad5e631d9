"""A column is guessed only where one is plausible. A refusal has commands that work."""

import json
import shlex

import pytest

from cnntrans_tf import Columns, InputError, read_examples
from cnntrans_tf.data.rows_to_predict import RowsToPredict

VALUES = {
    "prose": [f"my parcel number {n} is late" for n in range(12)],
    "sparse prose": [f"we rang about it {n} times" if n % 2 else "" for n in range(12)],
    "repeated prose": [f"my parcel number {n % 4} is late" for n in range(12)],
    "canned": ["checked by us", "still to do"] * 6,
    "files": [f"my scan {n}.pdf" for n in range(12)],
    "stars": [1, 3, 5] * 4,
    "teams": ["fees", "post"] * 6,
    "ids": [f"T{n}" for n in range(12)],
}


@pytest.fixture
def table(write_csv):
    def write(**kinds):
        return write_csv("a.csv", **{name: VALUES[kind] for name, kind in kinds.items()})

    return write


@pytest.mark.parametrize(
    ("kinds", "text", "label"),
    [
        ({"comment": "canned", "said": "prose", "label": "teams"}, "said", "label"),
        ({"review": "stars", "said": "prose"}, "said", "review"),
        ({"text": "files", "said": "prose", "team": "teams"}, "said", "team"),
        ({"text": "repeated prose", "nr": "ids", "team": "teams"}, "text", "team"),
        ({"review": "prose", "reply": "prose", "rating": "stars"}, "review", "rating"),
        ({"body": "sparse prose", "title": "prose", "y": "stars"}, ("title", "body"), "y"),
        ({"subject": "canned", "text": "prose", "label": "stars"}, "text", "label"),
        ({"text": "prose", "prediction": "teams", "team": "teams"}, "text", "team"),
        ({"text": "prose", "category": "teams", "floor": "stars"}, "text", "category"),
    ],
)
def test_names_and_values(table, kinds, text, label, cnntrans):
    columns = read_examples(table(**kinds)).columns
    assert (columns.text, columns.label) == (text, label)
    cnntrans("inspect", table(**kinds))
    assert f"{columns.texts[-1]!r} as the text, and {label!r} as the label" in cnntrans.stderr


@pytest.mark.parametrize(
    ("kinds", "commands"),
    [
        ({"Tweet": "prose", "Target": "canned", "Verdict": "teams"}, 2),
        ({"text": "prose", "category": "ids", "team": "teams"}, 2),
        ({"comment": "sparse prose", "said": "prose", "label": "teams"}, 4),
        ({"it's $HOME": "prose", "-x": "prose", "a,b": "teams", "1": "stars"}, 6),
        ({"text": "prose", "prediction": "teams"}, 1),
    ],
)
def test_every_command_in_a_refusal_works(table, kinds, commands, cnntrans):
    lines = cnntrans("inspect", table(**kinds), status=2)["error"].splitlines()[1:]
    results = [cnntrans(*shlex.split(line)[1:]) for line in lines]
    readings = {str([r["text_columns"], r["paired"], r["label_column"]]) for r in results}
    assert len(readings) == commands


@pytest.mark.parametrize(
    ("trained", "kinds", "missing"),
    [
        (Columns("body"), {"id": "ids", "comment": "prose"}, "body"),
        (Columns("body"), {"id": "ids", "text": "prose"}, "body"),
        (Columns(("title", "body")), {"title": "prose"}, "body"),
        (Columns("asked", "said"), {"asked": "prose", "other": "prose"}, "said"),
    ],
)
def test_a_models_column_must_be_there(table, trained, kinds, missing):
    with pytest.raises(InputError, match=f"lacks the model's column '{missing}'"):
        RowsToPredict(table(**kinds), preferred=trained)


def test_a_model_takes_a_file_with_nothing_but_texts(table, file):
    trained = Columns(("title", "body"))
    for path in (table(text="prose", label="teams"), file("\n".join(VALUES["prose"]), "a.txt")):
        assert RowsToPredict(path, preferred=trained).columns.text == "text"


def test_a_test_file_is_not_told_of_options(cnntrans, table, data, tmp_path):
    test = table(id="ids", review="prose", label="teams")
    error = cnntrans("train", data, "--test", test, "--out", tmp_path / "m", status=2)["error"]
    assert "Rename" in error
    assert "--text" not in error


def test_nested_fields(file):
    rows = [{"a": {"b": f"x {n}", "c": "y z"}, "meta": {"team": n % 2}} for n in range(4)]
    path = file(json.dumps([*rows, {"a": None}]), "a.json")
    read = read_examples(path, Columns("a.b", label="meta.team"))
    assert (read.texts, read.labels.tolist()) == (["x 0", "x 1", "x 2", "x 3"], list("0101"))
    with pytest.raises(InputError, match=r"one of: .*'a\.b'"):
        read_examples(path, Columns("a.d"))


def test_unused_columns_may_share_a_name(file):
    assert read_examples(file("Seen,text,Seen,label\n1,a b,2,c\n")).texts == ["a b"]


def test_a_split_column_holds_its_rows_out(cnntrans, write_csv, corpus, bert, tmp_path):
    marks = ["train", "Train", "dev", "train", "", "test"] * 20
    path = write_csv("a.csv", text=corpus[0], team=corpus[1], part=marks)
    result = cnntrans(
        "train", path, "--out", tmp_path / "m", "--head", "ngrams", "--backbone", bert
    )
    assert [result[name]["rows"] for name in ("training", "validation", "test")] == [80, 20, 20]
    assert cnntrans("evaluate", tmp_path / "m", path)["rows"] == 20
    assert cnntrans("predict", tmp_path / "m", path)["rows"] == 120


def test_a_later_file_wins(cnntrans, file):
    old = file("text,label\na b,x\na b,x\nc d,x\ne f,y\n", "old.csv")
    fixes = file("review,category\na  b,y\ne f,Y\n", "fixes.csv")
    result = cnntrans("inspect", old, fixes)
    assert (result["classes"], result["overruled"], result["conflicts"]) == ({"y": 3, "x": 1}, 2, 0)
    assert "changes the label of 2 row(s)" in cnntrans.stderr
