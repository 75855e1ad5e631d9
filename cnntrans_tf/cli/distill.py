"""`cnntrans distill`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from cnntrans_tf import distillation
from cnntrans_tf.cli import options, printing
from cnntrans_tf.data import Columns, Dialect
from cnntrans_tf.distillation.inputs import read_inputs
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.folder import check_model_target, read_model
from cnntrans_tf.runtime.progress import format_size
from cnntrans_tf.runtime.validation import pick
from cnntrans_tf.storage.paths import local_path

SUMMARY = "train a tiny model to give another's answers"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="SMALL", required=True, help="the model folder to write")
    parser.add_argument("--test", metavar="DATA", help="labelled rows to score both models on")
    parser.add_argument("--seed", type=int, default=0, help="for training (default: 0)")
    options.add_model(parser)
    options.add_data(parser)


def run(arguments: Namespace) -> printing.Output:
    stored = read_model(arguments.model)
    check_model_target(arguments.out)
    if local_path(arguments.out).resolve() == stored.path.resolve():
        raise InputError("--out would replace the teacher. Name another folder.")
    columns, dialect = pick(Columns, vars(arguments)), pick(Dialect, vars(arguments))
    texts, test = read_inputs(stored.manifest, arguments.data, arguments.test, columns, dialect)
    teacher = options.load_model(arguments, stored)
    student = distillation.distill(teacher, texts, test, arguments.seed)
    student.save(arguments.out)
    result = {
        "path": arguments.out,
        "test": student.manifest.scores["test"],
        "teacher_test": teacher.evaluate(test) if test else None,
        "training": student.manifest.training,
        "teacher": distillation.side_by_side(teacher, texts),
        "student": distillation.side_by_side(student, texts),
    }
    return result, _text(result)


def _text(result: dict[str, Any]) -> str:
    facts, both = result["training"], (result["teacher"], result["student"])
    rows = [(f"agreement on {facts['held_out']:,} held-out texts", "", f"{facts['agreement']:.1%}")]
    if result["test"]:
        large, small = (result[name]["unseen"] or result[name] for name in ("teacher_test", "test"))
        accuracies = f"{large['accuracy']:.1%}", f"{small['accuracy']:.1%}"
        rows.append((f"accuracy on {small['rows']:,} test rows", *accuracies))
    rows.append(("weights", format_size(both[0]["bytes"]), format_size(both[1]["bytes"])))
    rows.append(("one text", f"{both[0]['latency_ms']:.1f} ms", f"{both[1]['latency_ms']:.1f} ms"))
    return printing.table(("", "teacher", "student"), rows) + f"Saved to {result['path']}\n"
