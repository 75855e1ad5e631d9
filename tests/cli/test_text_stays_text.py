"""Users' text does nothing in a terminal or a spreadsheet."""

import csv
import io
import sys

import pytest

import cnntrans_tf as ct
from cnntrans_tf.cli import main

ESCAPE = "\x1b]0;title\x07\x9b2J\r"


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_controls_spelt_out(light_model, write_csv, monkeypatch, is_terminal):
    stream = io.StringIO(newline="")
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stdout", stream)
    path = write_csv("a.csv", **{"text": [f"a {ESCAPE} 👨‍👩‍👧"], f"x{ESCAPE}y": ["b"]})
    assert main(["predict", str(light_model), str(path)]) == 0
    header, row = csv.reader(io.StringIO(stream.getvalue(), newline=""))
    shown = r"\x1b]0;title\x07\x9b2J\r" if is_terminal else ESCAPE
    assert (header[1], row[0]) == (f"x{shown}y", f"a {shown} 👨‍👩‍👧")


def test_messages_spell_controls_out(file, capsys):
    path = file("text,label\na b,x\nb c,\n", "a\x1b[2J.csv")
    assert [main(["inspect", str(path), *more]) for more in ([], ["--text", "no"])] == [0, 2]
    printed = "".join(capsys.readouterr())
    assert (printed.count("\x1b"), printed.count(r"a\x1b[2J.csv")) == (0, 3)


def test_escaping_formulas(cnntrans, light_model, write_csv, tmp_path):
    texts = ["=1+1", " @SUM(A1)", "\t+x", "-2+3", "-2.5", "a=b"]
    command = ["predict", light_model, write_csv("a.csv", text=texts), "--out", tmp_path / "b.csv"]

    def written(*options):
        cnntrans(*command, *options)
        with command[-1].open(newline="") as stream:
            return [row["text"] for row in csv.DictReader(stream)]

    assert written() == [*(f"'{text}" for text in texts[:4]), *texts[4:]]
    assert written("--no-escape-formulas") == texts


def test_only_a_file_on_standard_output_is_escaped(light_model, tmp_path, monkeypatch, capsys):
    command = ["predict", str(light_model), "--input", "=1+1"]
    assert main(command) == 0
    assert "\n=1+1," in capsys.readouterr().out
    with (tmp_path / "out.csv").open("w") as file:
        monkeypatch.setattr(sys, "stdout", file)
        assert main(command) == 0
    assert "\n'=1+1," in (tmp_path / "out.csv").read_text()


def test_what_suggest_escapes_is_read_back_as_it_was(cnntrans, light_model, write_csv, tmp_path):
    texts, out = ["@shop my saw", "'@shop a pear", "'tis utah", "-5", "=ohio"], tmp_path / "out.csv"
    cnntrans("suggest", light_model, write_csv("pool.csv", text=texts), "--out", out)
    with out.open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert "'@shop my saw" in [row["text"] for row in rows]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    filled = write_csv("filled.csv", **{**columns, "label": list("ababa")})
    assert sorted(ct.read_examples(filled).texts) == sorted(texts)
