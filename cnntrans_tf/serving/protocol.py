"""The bodies of TF Serving's REST API, as it gives them for our SavedModel."""

import base64
import binascii
import dataclasses
import json
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from cnntrans_tf.backbone.files import Json
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.table import as_json
from cnntrans_tf.errors import InputError
from cnntrans_tf.export.interface import Interface
from cnntrans_tf.tasks.decision import REASONS, Outputs

SIGNATURE = "serving_default"
_TYPES = {"U": "DT_STRING", "O": "DT_STRING", "f": "DT_FLOAT", "b": "DT_BOOL"}


class _Body(msgspec.Struct):
    signature_name: str = ""
    instances: list[object] | None = None
    inputs: dict[str, list[object]] | list[object] | None = None


class Request(NamedTuple):
    """The answer has the form that the request had: `by_row`, or else by column."""

    examples: Examples
    by_row: bool


def parse_request(body: bytes, interface: Interface) -> Request:
    """No message quotes a text."""
    names = interface.inputs
    try:
        # TF Serving takes NaN for a missing number, though JSON has none.
        if interface.encoding and b"NaN" in body:
            content = msgspec.convert(json.loads(body), _Body)
        else:
            content = msgspec.json.decode(body, type=_Body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body cannot be read as a request in JSON: {error}.") from None
    if content.signature_name not in ("", SIGNATURE):
        raise InputError(f"The only signature is {SIGNATURE}.")
    if (content.instances is None) == (content.inputs is None):
        raise InputError(f"Give either instances or inputs, as in {as_json(example(interface))}.")
    if isinstance(content.inputs, dict):
        columns = _in_order(content.inputs, interface)
    else:
        rows = [_row(each, interface) for each in content.instances or content.inputs or []]
        columns = list(zip(*rows, strict=True))
    if len({len(column) for column in columns}) > 1:
        raise InputError(f"Give as many of {' and '.join(names[1:])} as of text.")
    if not columns or not columns[0]:
        raise InputError("Give at least one text.")
    return Request(as_rows(columns, interface), content.inputs is None)


def as_rows(columns: Sequence[Sequence[object]], interface: Interface) -> Examples:
    """From each input's values. A bad one is refused now, and not with its whole batch."""
    count = len(interface.texts)
    rows = Examples.of_columns([[_text(value) for value in each] for each in columns[:count]])
    extra = np.empty((len(rows), len(interface.encoding)), object)
    for number, (column, values) in enumerate(
        zip(interface.encoding, columns[count:], strict=True)
    ):
        extra[:, number] = [column.as_cell(value) for value in values]
    rows = dataclasses.replace(rows, extra=extra, encoding=interface.encoding, source="The request")
    rows.extra_numbers()
    return rows


def example(interface: Interface) -> Json:
    row: Json = dict.fromkeys(interface.texts, "Where is my parcel?")
    row |= {name: "" if each.edges is None else 0.0 for name, each in interface.columns.items()}
    return {"instances": [row]}


def answer(interface: Interface, found: Outputs, by_row: bool) -> Json:
    columns = {name: value.tolist() for name, value in outputs(interface, found).items()}
    if not by_row:
        return {"outputs": columns}
    rows = zip(*columns.values(), strict=True)
    return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}


def outputs(interface: Interface, found: Outputs) -> dict[str, np.ndarray]:
    """The SavedModel's. A withheld label is '', and several are a JSON list."""
    task, classes, decision, _, top_k, *_ = interface
    probabilities = found.probabilities
    names = np.array([str(name) for name in classes], object)
    answers = task.answer(decision, found)
    labels = task.cells(task.decode(answers, names))
    if not task.has_classes:
        result = {"prediction": answers[:, 0]}
    elif task.is_exclusive:
        result = {"label": np.array([label or "" for label in labels], object)}
    else:
        result = {"label": np.array([*map(as_json, labels)], object), "chosen": answers}
    result |= {"probabilities": probabilities} if task.has_classes else {}
    result |= {name: x[:, 0] for name, x in task.numbers(decision, probabilities, classes).items()}
    if decision.withholds:
        result["reason"] = np.array(REASONS, object)[task.reasons(decision, found)]
    if top_k > 1:
        first = decision.ranked(probabilities, top_k)
        result["top_labels"] = names[first]
        result["top_probabilities"] = np.take_along_axis(probabilities, first, axis=1)
    return result


def status(version: int) -> Json:
    fine = {"error_code": "OK", "error_message": ""}
    return {
        "model_version_status": [{"version": str(version), "state": "AVAILABLE", "status": fine}]
    }


def metadata(name: str, version: int, interface: Interface) -> Json:
    no_rows = outputs(interface, Outputs(np.zeros((0, len(interface.classes)), np.float32)))
    (row,) = example(interface)["instances"]
    signature = {
        "inputs": {name: _tensor(name, np.array([value])) for name, value in row.items()},
        "outputs": {name: _tensor(name, value) for name, value in no_rows.items()},
        "method_name": "tensorflow/serving/predict",
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": {SIGNATURE: signature}}},
    }


def _tensor(name: str, like: np.ndarray) -> Json:
    sizes = [{"size": str(size), "name": ""} for size in (-1, *like.shape[1:])]
    shape = {"dim": sizes, "unknown_rank": False}
    return {"dtype": _TYPES[like.dtype.kind], "tensor_shape": shape, "name": f"{name}:0"}


def _row(instance: object, interface: Interface) -> list[object]:
    """A model of one input takes that without its name."""
    is_named = isinstance(instance, dict) and instance.keys() != {"b64"}
    return _in_order(instance if is_named else {"text": instance}, interface)  # type: ignore[arg-type]


def _in_order(values: Json, interface: Interface) -> list:
    """An extra column may also come under its name in the training file."""
    names = interface.inputs
    aliases = {
        each.name: name for name, each in interface.columns.items() if each.name not in names
    }
    values = {aliases.get(name, name): value for name, value in values.items()}
    if values.keys() != set(names):
        raise InputError(
            f"The model takes just {' and '.join(names)}: {as_json(example(interface))}."
        )
    return [values[name] for name in names]


def _text(value: object) -> str:
    match value:
        case str():
            return value
        case {"b64": str(encoded)}:
            try:
                return base64.b64decode(encoded).decode("utf-8", "replace")
            except (binascii.Error, ValueError):
                raise InputError("A value under b64 is not in base 64.") from None
    raise InputError("Each text must be a JSON string.")
