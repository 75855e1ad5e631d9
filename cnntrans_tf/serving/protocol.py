"""The bodies of TF Serving's REST API, as it gives them for our SavedModel."""

import base64
import binascii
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


def parse_request(body: bytes, names: list[str]) -> Request:
    """`names` are the model's inputs. No message quotes a text."""
    try:
        content = msgspec.json.decode(body, type=_Body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body cannot be read as a request in JSON: {error}.") from None
    if content.signature_name not in ("", SIGNATURE):
        raise InputError(f"The only signature is {SIGNATURE}.")
    if (content.instances is None) == (content.inputs is None):
        raise InputError(f"Give either instances or inputs, as in {as_json(example(names))}.")
    if isinstance(content.inputs, dict):
        columns = _in_order(content.inputs, names)
    else:
        rows = [_row(each, names) for each in content.instances or content.inputs or []]
        columns = list(zip(*rows, strict=True))
    if len({len(column) for column in columns}) > 1:
        raise InputError("Give as many of text_pair as of text.")
    if not columns or not columns[0]:
        raise InputError("Give at least one text.")
    texts = [[_text(value) for value in column] for column in columns]
    return Request(Examples.of_columns(texts), content.inputs is None)


def example(names: list[str]) -> Json:
    return {"instances": [dict.fromkeys(names, "Where is my parcel?")]}


def answer(interface: Interface, found: Outputs, by_row: bool) -> Json:
    columns = {name: value.tolist() for name, value in outputs(interface, found).items()}
    if not by_row:
        return {"outputs": columns}
    rows = zip(*columns.values(), strict=True)
    return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}


def outputs(interface: Interface, found: Outputs) -> dict[str, np.ndarray]:
    """The SavedModel's. A withheld label is '', and several are a JSON list."""
    task, classes, decision, _, top_k, _ = interface
    probabilities = found.probabilities
    names = np.array([str(name) for name in classes], object)
    answers = task.answer(decision, found)
    labels = task.cells(task.decode(answers, names))
    if task.is_exclusive:
        result = {"label": np.array([label or "" for label in labels], object)}
    else:
        result = {"label": np.array([*map(as_json, labels)], object), "chosen": answers}
    result["probabilities"] = probabilities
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
    signature = {
        "inputs": {name: _tensor(name, np.array([], str)) for name in interface.inputs},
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


def _row(instance: object, names: list[str]) -> list[object]:
    """A model of one input takes that without its name."""
    is_named = isinstance(instance, dict) and instance.keys() != {"b64"}
    return _in_order(instance if is_named else {"text": instance}, names)  # type: ignore[arg-type]


def _in_order(values: Json, names: list[str]) -> list:
    if values.keys() != set(names):
        raise InputError(f"The model takes just {' and '.join(names)}: {as_json(example(names))}.")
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
