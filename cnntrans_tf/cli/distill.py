"""`cnntrans distill`."""

from argparse import ArgumentParser, Namespace

from cnntrans_tf import distillation
from cnntrans_tf.cli import options, printing
from cnntrans_tf.data import Columns, Dialect
from cnntrans_tf.distillation.inputs import read_inputs
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.folder import check_model_target, read_model
from cnntrans_tf.model.latency import footprint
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
    columns = pick(Columns, vars(arguments))
    dialect = pick(Dialect, vars(arguments))
    texts, test = read_inputs(stored.manifest, arguments.data, arguments.test, columns, dialect)
    teacher = options.load_model(arguments, stored)
    student = distillation.distill(teacher, texts, test, arguments.seed)
    student.save(arguments.out)
    record = student.manifest.training
    own = student.manifest.scores["test"]
    teachers = teacher.evaluate(test) if test else None
    large, small = (footprint(model, texts) for model in (teacher, student))
    rows = [(f"agreement on {record.held_out:,} held-out texts", "", f"{record.agreement:.1%}")]
    if own and teachers:
        first, second = (scores["unseen"] or scores for scores in (teachers, own))
        key = "accuracy" if teacher.task.has_classes else "r2"
        figures = f"{first[key]:.1%}", f"{second[key]:.1%}"  # type: ignore[literal-required]
        rows.append((f"{teacher.task.titles[0]} on {second['rows']:,} test rows", *figures))
    rows.append(("weights", format_size(large.bytes), format_size(small.bytes)))
    rows.append(("one text", f"{large.latency_ms:.1f} ms", f"{small.latency_ms:.1f} ms"))
    result = {
        "path": arguments.out,
        "test": own,
        "teacher_test": teachers,
        "training": record,
        "teacher": large,
        "student": small,
    }
    return result, printing.table(("", "teacher", "student"), rows) + f"Saved to {arguments.out}\n"
