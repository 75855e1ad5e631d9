"""The ONNX export: one graph from token ids to labels, in Hugging Face's layout."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from onnx import numpy_helper

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.feature_names import ALONE, Feature, of_the_text, split_passes
from cnntrans_tf.backbone.files import Json
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.backbone.vocabulary import Template
from cnntrans_tf.data import Examples
from cnntrans_tf.data.extra_columns import encode_numbers, extra_feature
from cnntrans_tf.engines.onnx_encoder import OnnxEncoder, PaddedRows
from cnntrans_tf.engines.onnx_graph import Graph, Value
from cnntrans_tf.engines.onnx_runtime import int8_weights
from cnntrans_tf.errors import InputError
from cnntrans_tf.export.interface import Interface
from cnntrans_tf.export.onnx_arrays import OPS, Array
from cnntrans_tf.export.onnx_head import OnnxHead
from cnntrans_tf.export.versions import (
    CONFIG_FILE,
    HASHES_FILE,
    MODEL_FILE,
    TOKENIZER_FILE,
    publish_next,
)
from cnntrans_tf.storage.atomic import scratch, write_json
from cnntrans_tf.tasks.decision import Outputs

_MAX_FILE_BYTES = 2**31 - 2**24  # Protobuf's limit, with room for the nodes.
_DATA_FILE = f"{MODEL_FILE}_data"
_SHAPE = "rows", "length"


def export_onnx(
    folder: Path,
    tokenizer: Tokenizer,
    backbone: Backbone | None,
    head: OnnxHead,
    interface: Interface,
    description: Json,
    training_hashes: np.ndarray | None,
) -> Path:
    """Writes the next version under `folder`, and returns that version's own."""
    if tokenizer.windows > 1:
        raise InputError(
            "An ONNX export takes one window of each text, and this model reads several. Serve "
            "its folder, or export a SavedModel."
        )
    graph = model_graph(tokenizer, backbone, description["precision"], head, interface)
    names = [str(name) for name in interface.classes]
    kind = f"{'single' if interface.task.is_exclusive else 'multi'}_label_classification"
    config = {
        "model_type": backbone.checkpoint.family.name if backbone else "bert",
        "problem_type": kind if interface.task.has_classes else "regression",
        "id2label": dict(enumerate(names)),
        "label2id": {name: number for number, name in enumerate(names)},
        "cnntrans": description,
    }
    with scratch(folder) as draft:
        draft.mkdir()
        if _write_graph(graph, draft):
            config["transformers.js_config"] = {"use_external_data_format": True}
        _write_tokenizer(tokenizer, interface.paired, draft)
        write_json(draft / CONFIG_FILE, config)
        if training_hashes is not None:
            np.save(draft / HASHES_FILE, training_hashes)
        return publish_next(draft, folder)


def model_graph(
    tokenizer: Tokenizer,
    backbone: Backbone | None,
    precision: str,
    head: OnnxHead,
    interface: Interface,
) -> Graph:
    graph = Graph()
    ids = graph.input("input_ids", np.int64, _SHAPE)
    is_token = graph.cast(graph.input("attention_mask", np.int64, _SHAPE), bool)
    segments = _segments(graph, ids, tokenizer.vocabulary.rules.template, interface.paired)
    both = graph.op("Concat", *(graph.op("Unsqueeze", x, [2]) for x in (ids, segments)), axis=2)
    padded = graph.op("Where", graph.op("Unsqueeze", is_token, [2]), both, -1)
    frozen = {"ids": graph.cast(padded, np.int32)}
    read = [*head.names, "mean"] if interface.scope else head.names
    names = [name for name in of_the_text(read) if name != "ids"]
    if interface.encoding:
        frozen[extra_feature(interface.encoding)] = _extra(graph, interface)
    if backbone and names:
        rows = PaddedRows(graph, is_token)
        frozen |= _features(rows, backbone, precision, names, ids, segments)
    outputs = head.add_to(graph, frozen)

    embedding = outputs.get("embedding") or frozen.get("embedding") or outputs["probabilities"]
    stack = frozen.get("mean") or graph.op("Unsqueeze", embedding, [1])
    (blank,) = tokenizer.token_ids(Examples.of_columns([[""] for _ in interface.texts]))
    lengths = OPS.sum(Array(graph, graph.cast(is_token, np.int64), np.int64), axis=1)
    probabilities = Array(graph, outputs["probabilities"], shape=(None, len(interface.classes)))
    is_empty = None if interface.encoding else ~(lengths > len(blank))
    _add_answers(graph, interface, probabilities, Array(graph, stack), is_empty)
    graph.output("embedding", embedding, ["rows", "width"])
    return graph


def _extra(graph: Graph, interface: Interface) -> Value:
    """A numeric column comes as floats, with NaN for none, and any other as strings."""
    numbers: list[Any] = []
    for name, column in interface.columns.items():
        value = graph.input(name, object if column.edges is None else np.float32, ["rows"])
        if column.edges is None:
            slots = {"": math.nan, **column.slots}
            table = {"keys_strings": list(slots), "values_floats": [*map(float, slots.values())]}
            value = graph.op("ml.LabelEncoder", value, **table, default_float=math.nan)
        numbers.append(Array(graph, value))
    answers: Any = encode_numbers(interface.encoding, numbers, OPS)
    return graph.cast(answers.value, np.float32)


def _add_answers(
    graph: Graph, interface: Interface, probabilities: Any, stack: Any, is_empty: Any
) -> None:
    """The arguments are `Array`s, which pass for NumPy's."""
    task = interface.task
    rule = interface.decision
    novelty = interface.scope.novelty(stack, probabilities, OPS) if interface.scope else None
    outputs = Outputs(probabilities, novelty, is_empty)
    by_class: dict[str, Any] = {
        "logits": task.logits(probabilities, OPS),
        "probabilities": probabilities,
        "chosen": task.given(rule, outputs, OPS),
    }
    by_row: dict[str, Any] = {"reason": task.reasons(rule, outputs, OPS)} if rule.withholds else {}
    by_row |= {} if novelty is None else {"novelty": novelty}
    for name, values in task.numbers(rule, probabilities, interface.classes, OPS).items():
        by_row[name] = OPS.take(values, 0, axis=1)
    for name, array in (by_class | by_row).items():
        shape = ("rows", len(interface.classes)) if name in by_class else ("rows",)
        graph.output(name, array.value, shape, array.dtype)


def _segments(graph: Graph, ids: Value, template: Template, paired: bool) -> Value:
    """1 for a pair's second text. A tokeniser that does not say so shows it by its separators."""
    if template.second_segment:
        return graph.input("token_type_ids", np.int64, _SHAPE)
    if not paired:
        return graph.op("Mul", ids, 0)
    is_separator = graph.op("Equal", ids, template.sep)
    ends_first = graph.op("Slice", is_separator, [0], [-1], [1])
    if template.separators > 1:
        ends_first = graph.op("And", ends_first, graph.op("Slice", is_separator, [1], [2**31], [1]))
    starts_second = graph.op("Pad", graph.cast(ends_first, np.int64), [0, 1, 0, 0])
    return graph.op("Min", graph.op("CumSum", starts_second, 1), 1)


def _features(
    rows: PaddedRows,
    backbone: Backbone,
    precision: str,
    names: Sequence[str],
    ids: Value,
    segments: Value,
) -> dict[str, Value]:
    """Rounded as the cache rounds them. `embedding` is from the last layer that they need."""
    graph = rows.graph
    checkpoint = backbone.checkpoint
    is_int8 = precision == "int8"
    weights = int8_weights(checkpoint) if is_int8 else checkpoint.read_weights()

    def run(rows: PaddedRows, ids: Value, segments: Value, features: list[Feature]) -> list[Value]:
        """The features, and last the embedding."""
        # Float32 keeps to standard ops, for any runtime. Int8 needs ONNX Runtime's own anyway.
        encoder = OnnxEncoder(rows, checkpoint.architecture, weights, fused=is_int8)
        depth = max(feature.depth for feature in features)
        states = encoder.layers(encoder.embed(ids, segments), range(depth))
        values = encoder.features(features, states, segments)
        rounded = [graph.cast(graph.cast(value, np.float16), np.float32) for value in values]
        return [*rounded, encoder.embedding(states[-1])]

    wanted = {name: backbone.feature(name) for name in names}
    together, mean = split_passes(wanted)
    values = run(rows, ids, segments, list(together.values()))
    found = dict(zip([*together, "embedding"], values, strict=True))
    if mean:
        texts, text_ids = _apart(rows, ids, segments, checkpoint.vocabulary.rules.template)
        both, _ = run(texts, text_ids, graph.op("Mul", text_ids, 0), [mean])
        halves = graph.op("Expand", graph.op("Gather", rows.shape, 0), [2])
        means = dict(zip(ALONE, graph.ops(2, "Split", both, halves), strict=True))
        for name in wanted.keys() - together.keys():
            found[name] = graph.op(
                "Slice", means[wanted[name].kind], [0], [wanted[name].depth], [1]
            )
    return found


def _apart(
    pairs: PaddedRows, ids: Value, segments: Value, template: Template
) -> tuple[PaddedRows, Value]:
    """As `Tokens.apart`."""
    graph = pairs.graph
    op = graph.op
    is_token = graph.cast(pairs.mask, np.int64)
    lengths = op("ReduceSum", is_token, [1])
    firsts = op("Sub", lengths, op("ReduceSum", op("Mul", segments, is_token), [1]))
    places = op("Add", op("Add", firsts, template.separators - 2), pairs.steps)
    seconds = op("GatherElements", ids, op("Min", places, op("Sub", lengths, 1)), axis=1)
    seconds = op("Where", op("Equal", pairs.steps, 0), template.cls, seconds)
    masks = op("Less", pairs.steps, firsts), op("Less", places, lengths)
    return PaddedRows(graph, op("Concat", *masks, axis=0)), op("Concat", ids, seconds, axis=0)


def _write_graph(graph: Graph, folder: Path) -> bool:
    """Says whether the weights needed a file of their own."""
    is_large = sum(array.nbytes for array in graph.weights.values()) > _MAX_FILE_BYTES
    if is_large:
        weights = graph.external_weights(_DATA_FILE)
        with (folder / _DATA_FILE).open("wb") as stream:
            stream.writelines(array.data for array in graph.weights.values())
    else:
        weights = [numpy_helper.from_array(array, name) for name, array in graph.weights.items()]
    (folder / MODEL_FILE).write_bytes(graph.model(weights).SerializeToString())
    return is_large


def _write_tokenizer(tokenizer: Tokenizer, paired: bool, folder: Path) -> None:
    """With the prompt, the special tokens, truncation and padding, so a client adds nothing."""
    content = tokenizer.vocabulary.to_json()
    if tokenizer.prompt:
        prompt = {"type": "Prepend", "prepend": tokenizer.prompt}
        content["normalizer"]["normalizers"].insert(0, prompt)
    library = tokenizers.Tokenizer.from_str(json.dumps(content))
    template = tokenizer.vocabulary.rules.template
    cls = str(library.id_to_token(template.cls))
    sep = str(library.id_to_token(template.sep))
    second = [f"{piece}:{template.second_segment}" for piece in ("$B", sep)]
    library.post_processor = tokenizers.processors.TemplateProcessing(
        single=[cls, "$A", sep],
        pair=[cls, "$A", *[sep] * template.separators, *second],
        special_tokens=[(cls, template.cls), (sep, template.sep)],
    )
    pad = next((name for name in ("[PAD]", "<pad>") if library.token_to_id(name) is not None), sep)
    library.enable_padding(pad_id=library.token_to_id(pad), pad_token=pad)
    library.enable_truncation(tokenizer.max_length)
    (folder / TOKENIZER_FILE).write_text(library.to_str(), encoding="utf-8")

    # In Transformers.js, only BERT's class tells a pair's texts apart without being asked.
    needs_types = paired and template.second_segment
    inputs = ["input_ids", "attention_mask"] + ["token_type_ids"] * template.second_segment
    settings = {
        "tokenizer_class": "BertTokenizer" if needs_types else "PreTrainedTokenizerFast",
        "do_lower_case": tokenizer.vocabulary.normalization.lowercase,
        "model_max_length": tokenizer.max_length,
        "model_input_names": inputs,
        "cls_token": cls,
        "sep_token": sep,
        "pad_token": pad,
    }
    write_json(folder / "tokenizer_config.json", settings)
