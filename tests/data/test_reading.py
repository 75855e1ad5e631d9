import dataclasses
import gzip

import pandas as pd
import pytest

from cnntrans_tf import InputError
from cnntrans_tf.data import Columns, read_examples, summarize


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
    summary = vars(summarize(read_examples(path)))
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
        expected, multi_label=False, task="single-label"
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "empty below its header"),
        ("a.csv", "text,label\nfine,a\none, two,b\n", "line 3: 3 field"),
        ("a.csv", "text,text,label\na,b,c\n", r"--text 'text \(column 2\)'"),
        ("a.csv", "document,label\na.txt,b\nc d.pdf,b\n", "none of 'document'.* like the text"),
        ("a.yml", "- text: a\n", "is YAML"),
        ("a.txt", "% Made by Weka\n@RELATION tickets\n", "Weka's ARFF"),
        ("a.json", '{"train": [["a", "b"]], "val": [["c", "d"]]}', "each of .'train', 'val'"),
        ("a.csv", "text,category,topic\na,b,c\n", "--label category\n.*--label topic"),
        ("a.csv", "text\nsome words\n", "no column for the label"),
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
        ("a.json", '[{"text": "a", "label": "b"}', "line 1: not JSON"),
        ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "rows under each"),
        ("a.csv", "text,label\na,-1\nb,-1\n", "is -1"),
        ("a.csv", b"text,label\n\xc3\xa9,b\ncaf\xe9,a\n", "line 3: not UTF-8"),
        ("a.csv.gz", gzip.compress(b"text,label\na,b\n", mtime=0)[:-6], "damaged compressed"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{"text"\n', "line 2: not JSON"),
        ("a.jsonl", '{"text": "a", "label": [["b"]]}\n', "row 1: the label holds a list"),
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
    "content",
    [
        '{"a": ["x y", "y z"], "question": ["z x"]}',
        '{"intents": [{"tag": "a", "patterns": ["x y", "y z"], "responses": ["Hi"]},\n'
        '{"tag": "question", "patterns": ["z x"]}]}',
        '{\n"text": "x y",\n"label": "a"\n}\n{"text": "y z", "label": "a"},\n'
        '{"text": "z x", "label": "question"}',
    ],
)
def test_more_shapes_of_json(file, content):
    rows = read_examples(file(content, "a.json"))
    assert (rows.texts, rows.labels.tolist()) == (["x y", "y z", "z x"], ["a", "a", "question"])


def test_json_lists(tmp_path):
    path = tmp_path / "data.jsonl"
    path.write_text('{"text": "a", "labels": [1, 2]}\n{"text": "b", "labels": []}\n{"text": "c"}\n')
    examples = read_examples(path)
    assert (examples.labels.tolist(), examples.skipped) == ([("1", "2"), ()], (3,))
