"""The exports of labelling tools."""

import json

import pandas as pd
import pytest

from cnntrans_tf.data import Columns, Dialect, read_examples
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.predictions import with_predictions


@pytest.fixture
def jsonl(file):
    def write(*rows):
        lines = (json.dumps({"text": f"text {n}", **row}) for n, row in enumerate(rows, 1))
        return file("\n".join(lines), "data.jsonl")

    return write


def reading(source, *arguments, **options):
    rows = read_examples(source, *arguments, **options)
    return rows.reading.format, rows.labels.tolist(), rows.skipped


def test_prodigys_label_holds_only_where_it_was_accepted(jsonl, caplog):
    answers = [("a", "accept"), ("a", "reject"), ("b", "ignore"), ("b", "accept")]
    path = jsonl(*({"label": label, "answer": answer} for label, answer in answers), {"label": "c"})
    assert reading(path) == ("prodigy", ["a", "b", "c"], (2, 3))
    assert reading(pd.read_json(path, lines=True)) == reading(path)
    assert reading(path, Columns(label="answer"))[1] == ["accept", "reject", "accept", "accept"]
    assert RowsToPredict(path).count == 5
    assert reading(path, dialect=Dialect("json")) == ("json", list("aabbc"), ())
    assert "looks like --format prodigy" in caplog.text


def test_prodigy_asking_about_one_label(jsonl):
    path = jsonl(*({"label": "RUDE", "answer": a} for a in ("accept", "reject", "ignore")))
    assert reading(path) == ("prodigy", ["RUDE", "not RUDE"], (3,))


def test_prodigys_pass_for_each_label(jsonl):
    answers = {"x": "aa", "y": "rr", "z": "ri", "w": "ra"}
    words = {"a": "accept", "r": "reject", "i": "ignore"}
    rows = [
        {"text": text, "label": label, "answer": words[said[number]]}
        for number, label in enumerate("AB")
        for text, said in answers.items()
    ]
    assert reading(jsonl(*rows)) == ("prodigy", [("A", "B"), (), ("B",)], (3,))


def test_prodigys_choices(jsonl):
    rows = [{"accept": chosen, "answer": "accept", "label": "TOPIC"} for chosen in (["a"], [], [2])]
    rows.append({"accept": ["a"], "answer": "reject"})
    assert reading(jsonl(*rows)) == ("prodigy", ["a", "2"], (2, 4))
    rows[0]["config"] = {"choice_style": "multiple"}
    assert reading(jsonl(*rows)) == ("prodigy", [("a",), (), ("2",)], (4,))


def test_an_answer_of_another_kind_is_not_prodigys(jsonl):
    path = jsonl({"label": "a", "answer": "reject"}, {"label": "b", "answer": "Paris"})
    assert reading(path) == ("json", ["a", "b"], ())


def test_doccano(file, jsonl):
    rows = "1,x y,C##go,\n2,y z,rust#C#,\n3,z x,,\n"
    expected = ("doccano", [("C#", "go"), ("C#", "rust")], (4,))
    assert reading(file("id,text,label,Comments\n" + rows)) == expected
    assert reading(file("id,data,label,notes\n" + rows), dialect=Dialect("doccano")) == expected
    path = jsonl(*({"id": 1, "label": label, "Comments": []} for label in (["a"], [], ["b"])))
    assert reading(path) == ("doccano", ["a", "b"], (2,))


def test_spacy(jsonl, tmp_path):
    cats = [{"a": 1.0, "b": 0.0}, {"a": False, "b": True}, {}]
    path = jsonl(*({"cats": each} for each in cats))
    assert reading(path) == ("spacy", ["a", "b"], (3,))
    pd.read_json(path, lines=True).to_csv(tmp_path / "saved.csv")
    assert reading(tmp_path / "saved.csv") == ("spacy", ["a", "b"], (4,))
    assert reading(jsonl({"cats": {"a": 1, "b": 1}}, {"cats": {"a": 0, "b": 0}}))[1] == [
        ("a", "b"),
        (),
    ]
    assert reading(jsonl({"cats": {"SPAM": 1}}, {"cats": {"SPAM": 0}}))[1] == ["SPAM", "not SPAM"]
    assert reading(jsonl({"cats": {"a": 0}}, {"cats": {"b": 1}}))[1] == [(), ("b",)]


def test_label_studios_flat_exports(jsonl, tmp_path):
    cells = ["a", {"choices": ["b", "a"]}, None, "a", "a", "a"]
    rows = [
        {"id": n, "team": cell, "annotator": n % 2, "annotation_id": n, "lead_time": 2}
        for n, cell in enumerate(cells)
    ]
    rows.append({"id": 6})  # Nobody has annotated it.
    expected = [("a",), ("a", "b"), (), ("a",), ("a",), ("a",)]
    assert reading(jsonl(*rows)) == ("label-studio", expected, (7,))
    with pytest.raises(InputError, match=r"could be in any of 'team'.*'label'"):
        imported = ({**row, "team": n % 3, "label": n % 2} for n, row in enumerate(rows))
        read_examples(jsonl(*imported))
    frame = pd.read_json(jsonl(*rows), lines=True)
    frame["team"] = [json.dumps(cell) if isinstance(cell, dict) else cell for cell in frame["team"]]
    frame.to_csv(tmp_path / "saved.csv", index=False)
    assert reading(tmp_path / "saved.csv") == ("label-studio", expected, (8,))
    cells = [[{"taxonomy": [["pets", "cats"]]}], [{"rating": 4}]]
    assert reading(jsonl(*({"label": cell} for cell in cells)))[1] == ["pets/cats", "4"]


def annotation(*choices, control="team", **more):
    result = {"from_name": control, "type": "choices", "value": {"choices": list(choices)}}
    return {"result": [result], **more}


def test_nothing_ticked_is_a_vote(file):
    def labels(*tasks):
        rows = [{"data": {"text": "a b"}, "annotations": each} for each in tasks]
        return reading(file(json.dumps(rows), "export.json"))[1]

    outvoted = [annotation("a"), {"result": []}, annotation()]
    assert labels(outvoted, [annotation("a", "b")]) == [(), ("a", "b")]
    assert labels(outvoted, [annotation("b")]) == ["b"]


def test_argilla_takes_what_most_people_submitted(jsonl, file):
    responses = [["a", "b", "b"], None, ["a", "b"], ["a", "b"]]
    rows = [{"team.responses": each, "label.suggestion": "c"} for each in responses]
    rows[3]["team.responses.status"] = ["submitted", "discarded"]
    assert reading(jsonl(*rows)) == ("argilla", ["b", "a"], (2, 3))
    nested = [
        {
            "fields": {"body": f"text {n}"},
            "suggestions": {"label": {"value": "c"}},
            "responses": {"team": [{"value": value} for value in each]} if each else {},
        }
        for n, each in enumerate(responses)
    ]
    assert reading(file(json.dumps(nested), "a.json")) == ("argilla", ["b"], (2, 3, 4))


@pytest.mark.parametrize(
    ("column", "turn"),
    [
        ("messages", lambda who, said: {"role": ("user", "assistant")[who], "content": said}),
        ("conversations", lambda who, said: {"from": ("human", "gpt")[who], "value": said}),
        ("contents", lambda who, said: {"role": ("user", "model")[who], "parts": [{"text": said}]}),
    ],
)
def test_a_chats_last_question_and_answer(file, column, turn):
    chats = [["An example", "a", "x y", "b"], ["y z", "a"], ["z x"]]
    rows = [{column: [turn(n % 2, said) for n, said in enumerate(chat)]} for chat in chats]
    path = file("\n".join(map(json.dumps, rows)), "a.jsonl")
    assert (reading(path), read_examples(path).texts) == (
        ("chat", ["b", "a"], (3,)),
        ["x y", "y z"],
    )
    assert RowsToPredict(path).count == 3


def test_label_studios_tasks(file):
    a, b = annotation("a"), annotation("b")
    annotations = [
        [a],
        [],
        [annotation("a", was_cancelled=True), b],
        [a, b, b],
        [a, b],
        [b, b, annotation("a", ground_truth=True)],
    ]
    tasks = [
        {
            "id": n,
            "data": {"body": f"t {n}", "label": "old"},
            "annotations": each,
            "predictions": [b],
        }
        for n, each in enumerate(annotations)
    ]
    path = file(json.dumps(tasks), "export.json")
    assert reading(path) == ("label-studio", ["a", "b", "b", "a"], (2, 5))
    rows = with_predictions(RowsToPredict(path), ["n"], lambda found: {"n": found.texts})
    _, first = next(rows.read())
    assert (first["n"], first["annotations"]) == ("t 0", [a])

    tasks[0]["annotations"] = [
        {"result": a["result"] + annotation("x", control="urgent")["result"]}
    ]
    with pytest.raises(InputError, match=r"could be in any of 'team'.*'urgent'"):
        read_examples(path := file(json.dumps(tasks), "export.json"))
    assert reading(path, Columns(label="urgent"))[1] == ["x"]
    tasks[1]["annotations"] = "none"
    with pytest.raises(InputError, match="not as label-studio exports it"):
        read_examples(file(json.dumps(tasks), "export.json"))


@pytest.mark.parametrize("name", ["prodigy", "spacy"])
def test_a_wrong_format_is_named(file, name):
    with pytest.raises(InputError, match="plain table with --format csv"):
        read_examples(file("text,topic\na b,c\n"), dialect=Dialect(name))
