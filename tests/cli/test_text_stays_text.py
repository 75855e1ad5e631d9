"""Users' text does nothing in a terminal or a spreadsheet."""

import csv
import io
import sys

import pytest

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
    assert (printed.count("\x1b"), printed.count(r"a\x1b[2J.csv")) == (0, 2)


def test_escaping_formulas(cnntrans, light_model, write_csv, tmp_path):
    texts = ["=1+1", " @SUM(A1)", "\t+x", "-2+3", "-2.5", "a=b"]
    command = ["predict", light_model, write_csv("a.csv", text=texts), "--out", tmp_path / "b.csv"]

    def written(*options):
        cnntrans(*command, *options)
        with command[-1].open(newline="") as stream:
            return [row["text"] for row in csv.DictReader(stream)]

    assert written() == texts
    assert "4 cell(s)" in cnntrans.stderr
    assert "--escape-formulas" in cnntrans.stderr
    assert written("--escape-formulas") == [*(f"'{text}" for text in texts[:4]), *texts[4:]]
    assert "formula" not in cnntrans.stderr
