import csv
import io
import json
import os
from pathlib import Path

import pytest

from cnntrans_tf.cli import main

import tiny_bert
from helpers import output, python


@pytest.mark.slow
def test_the_main_job(cnntrans, data, write_csv, bert, tmp_path):
    texts, labels = tiny_bert.rows(30, seed=7)
    test, model = write_csv("test.csv", label=labels, text=texts), tmp_path / "model"
    assert cnntrans("inspect", data)["classes"] == dict.fromkeys(tiny_bert.TOPICS, 40)

    extracted = cnntrans("extract", data, "--backbone", bert, "--out", tmp_path / "records")
    assert (extracted["rows"], extracted["computed"], extracted["cached"]) == (120, 120, 0)
    assert "Extracting 120 rows" in cnntrans.stderr
    assert list(Path(extracted["path"]).glob("*.tfrecord"))

    options = ["--backbone", bert, "--head", "softmax", "--steps", 48, "--learning-rate", 0.03]
    logs = tmp_path / "logs"
    trained = cnntrans(
        "train", data, "--out", model, "--test", test, *options, "--tensorboard", logs
    )
    assert (trained["computed"], trained["cached"]) == (30, 120)
    assert trained["validation"]["rows"] == pytest.approx(12, abs=3)
    assert trained["test"]["accuracy"] > 0.7
    assert list(logs.rglob("events*"))
    assert cnntrans("evaluate", model, test)["accuracy"] == trained["test"]["accuracy"]

    assert cnntrans("predict", model, test, "--out", tmp_path / "out.csv")["rows"] == 30
    rows = list(csv.DictReader((tmp_path / "out.csv").open()))
    assert [row["text"] for row in rows] == texts
    right = sum(row["label"] == row["prediction"] for row in rows)
    assert right / 30 == trained["test"]["accuracy"]
    exported = cnntrans("export", model, tmp_path / "serving")
    assert Path(exported["path"]) == tmp_path / "serving" / "1"

    again = cnntrans("train", data, "--out", model, "--validation", test, *options)
    assert (again["computed"], again["validation"]["rows"], again["test"]) == (0, 30, None)


@pytest.mark.slow
def test_predict_returns_every_row_as_it_was(model, tmp_path, capsys):
    lines = [
        '{"id": 1.10, "text": "a\\rpear", "prediction": "old", "tags": [1, {"a": null}]}',
        '{"id": 2, "text": null}',
        '{"id": 3}',
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    assert main(["predict", str(model), str(tmp_path / "in.jsonl")]) == 0
    printed = capsys.readouterr()
    rows = list(csv.reader(io.StringIO(printed.out, newline="")))
    assert rows[0] == ["id", "text", "input_prediction", "tags", "prediction", "confidence"]
    assert rows[1][:4] == ["1.10", "a\rpear", "old", '[1, {"a": null}]']
    assert [row[0] for row in rows[2:]] == ["2", "3"]
    assert "lines 2, 3" in printed.err


def test_columns_are_remembered(cnntrans, write_csv, corpus, bert, tmp_path):
    data = write_csv("a.csv", text=["x"] * 120, q=corpus[0], r=corpus[0], team=corpus[1])
    options = ["--backbone", bert, "--head", "ngrams", "--out", tmp_path / "model"]
    cnntrans("train", data, "--text", "q", "--text-pair", "r", "--label", "team", *options)
    assert cnntrans("evaluate", tmp_path / "model", data)["rows"] == 120
    single = write_csv("b.csv", q=["a pear"])
    assert (
        "model's column 'r'" in cnntrans("predict", tmp_path / "model", single, status=2)["error"]
    )


def test_mistakes_end_with_status_2_before_tensorflow_loads(data, write_csv, bert, model, tmp_path):
    one_class = write_csv("one.csv", text=["a", "b"], label=["x", "x"])
    (tmp_path / "empty.csv").touch()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "model.json").write_text("{")
    train = ["train", "--out", model, "--backbone", bert]
    cases = {
        "There is no file": [*train, "absent.csv"],
        "no column 'body'": [*train, data, "--text", "body"],
        "is empty": [*train, tmp_path / "empty.csv"],
        "only one class": [*train, one_class],
        "No label in": [*train, data, "--test", one_class],
        "Unknown head 'lstm'": [*train, data, "--head", "lstm"],
        "epochs must be": [*train, data, "--epochs", "-1"],
        "--seed must be": [*train, data, "--seed", "-1"],
        "is not a folder": [*train, data, "--backbone", "./absent"],
        "is not a model folder": [*train, data, "--out", tmp_path / "broken"],
        "is a file": [*train, data, "--out", data / "model"],
        "is damaged": ["evaluate", tmp_path / "broken", data],
        "does not exist": ["export", "absent", "serving"],
        "end its name in": ["predict", model, data, "--out", "out.pdf"],
        "41 folds need": ["compare", data, "--out", "out", "--folds", 41],
    }
    script = """
import json, sys
from cnntrans_tf.cli import main
assert main(["inspect", sys.argv[1]]) == 0
assert "sklearn" not in sys.modules
for arguments in json.loads(sys.argv[2]):
    assert main(arguments) == 2
    assert "tensorflow" not in sys.modules, arguments
"""
    before = (model / "model.json").read_bytes()
    commands = [list(map(str, arguments)) for arguments in cases.values()]
    process = python("-c", script, data, json.dumps(commands), cwd=tmp_path)
    errors = [line for line in process.stderr.splitlines() if "as the text" not in line]
    for message, line in zip(cases, errors, strict=True):
        assert message in line
    assert (model / "model.json").read_bytes() == before


CUSTOM = """
import keras
import cnntrans_tf as ct

print("imported")

@keras.saving.register_keras_serializable(package="mine")
class Double(keras.layers.Layer):
    def call(self, x):
        return 2 * x

@ct.register_head("doubled")
def build(spec):
    layers = [Double(), keras.layers.Flatten(), keras.layers.Dense(spec.num_classes, "softmax")]
    return keras.Sequential([keras.Input(spec.shape), *layers])
"""


@pytest.mark.slow
def test_a_users_head_is_imported_only_when_named(processes, data, bert, tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")  # As on newer CPUs, where it is noisiest.
    (tmp_path / "my_heads.py").write_text(CUSTOM)
    options = ["--head-module", "my_heads", "--head", "doubled", "--steps", 2, "--backbone", bert]
    options += ["--precision", "float32", "--layers", 1, "--set", "validation_fraction=0"]
    command = ["-m", "cnntrans_tf", "train", data, "--out", "model", "--json", "--quiet", *options]
    process = python(*command, cwd=tmp_path)
    assert json.loads(process.stdout)["head"] == "doubled"
    assert process.stderr == "imported\n"  # And none of TensorFlow's noise.

    export = ["export", tmp_path / "model", tmp_path / "serving"]
    evaluate = ["evaluate", tmp_path / "model", data]
    (refused,) = processes({"command": export})
    (scored,) = processes({"command": evaluate})
    assert (output(scored)["rows"], "imported" in scored["stderr"].splitlines()) == (120, False)
    assert (refused["status"], "imported" in refused["stderr"].splitlines()) == (2, False)
    assert "--head-module (the model says: 'my_heads')" in refused["stderr"]
    (named,) = processes({"command": [*export, "--head-module", tmp_path / "my_heads.py"]})
    assert output(named)["version"] == 1


def test_labels_cannot_drive_the_terminal(write_csv, capsys):
    assert main(["inspect", str(write_csv("a.csv", text=["a"], label=["\x1b[2Jx"]))]) == 0
    assert r"\x1b[2Jx" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "evaluate", "extract", "export"])
def test_results_as_text(command, light_model, data, bert, tmp_path, capsys):
    options = ["--backbone", bert, "--out", tmp_path / "out"]
    arguments, expected = {
        "train": ([data, *options], "picked the model's settings"),
        "evaluate": ([light_model, data], "on 120 rows"),
        "extract": ([data, *options], "120 rows: 120 computed"),
        "export": ([light_model, tmp_path / "out"], "Exported version 1"),
    }[command]
    assert main([command, *map(str, arguments)]) == 0
    assert expected in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("is_cached", [False, True])
def test_extract_prints_none_of_tensorflows_notices(is_cached, cnntrans, data, bert, tmp_path):
    command = ["extract", data, "--backbone", bert, "--cache", tmp_path / "cache"]
    if is_cached:
        cnntrans(*command)
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"}  # It then has one on any CPU.
    process = python("-m", "cnntrans_tf", *command, "--out", tmp_path / "records", env=environment)
    assert "oneDNN" not in process.stderr
