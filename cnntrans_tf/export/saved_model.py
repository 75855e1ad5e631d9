"""A SavedModel for TF Serving, from raw text to labels."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from cnntrans_tf.backbone.feature_names import from_alone, of_the_text, split_passes
from cnntrans_tf.backbone.tokenizer import Tokenizer, Tokens
from cnntrans_tf.backbone.vocabulary import Template
from cnntrans_tf.data.examples import encode_text
from cnntrans_tf.data.extra_columns import encode_numbers, extra_feature
from cnntrans_tf.data.table import as_json
from cnntrans_tf.engines.tensorflow import TensorFlowEngine
from cnntrans_tf.export.graph_tokenizer.tokenizer import GraphTokenizer
from cnntrans_tf.export.interface import Interface
from cnntrans_tf.export.versions import DESCRIPTION_FILE, publish_next
from cnntrans_tf.heads import Student
from cnntrans_tf.heads.inputs import Values, input_names, probabilities
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.storage.atomic import scratch, write_json
from cnntrans_tf.tasks.decision import REASONS, Outputs
from cnntrans_tf.training.scope import Scope

FORMAT_VERSION = 2  # In version 1, `label` joined several labels with commas.
WARM_UP = "assets.extra/tf_serving_warmup_requests"


def export_model(
    folder: Path,
    tokenizer: Tokenizer,
    store: FeatureStore | None,
    head: keras.Model,
    interface: Interface,
) -> Path:
    """Writes the next version under `folder`, and returns that version's own."""
    description = {
        "format_version": FORMAT_VERSION,
        "classes": [str(name) for name in interface.classes],
        "decision": dataclasses.asdict(interface.decision),
        "inputs": interface.inputs,
        "backbone": store.describe() if store else None,
    }
    module, signatures = serving_module(tokenizer, store, head, interface)
    with scratch(folder) as draft:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(draft), signatures, options)
        if "classify" in signatures:
            updater = tf.compat.v1.saved_model.signature_def_utils.MethodNameUpdater(str(draft))
            updater.replace_method_name("classify", tf.saved_model.CLASSIFY_METHOD_NAME)
            updater.save()
        write_json(draft / DESCRIPTION_FILE, description)
        _write_warm_up(draft / WARM_UP, interface)
        return publish_next(draft, folder)


def _specs(interface: Interface) -> list[tf.TensorSpec]:
    """A numeric column comes as floats, with NaN for none, and all else as strings."""
    numeric = {name for name, column in interface.columns.items() if column.edges is not None}
    return [
        tf.TensorSpec([None], tf.float32 if name in numeric else tf.string, name)
        for name in interface.inputs
    ]


def _write_warm_up(path: Path, interface: Interface) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for rows in (1, 8):
            entry = prediction_log_pb2.PredictionLog()
            request = entry.predict_log.request
            request.model_spec.signature_name = "serving_default"
            for spec in _specs(interface):
                value = "A sentence to warm the model up." if spec.dtype == tf.string else 0.0
                request.inputs[spec.name].CopyFrom(tf.make_tensor_proto([value] * rows))
            writer.write(entry.SerializeToString())


_TOKEN_BUDGET = 4096
_FREE_PADDING = 64  # Attention over so few tokens costs less than another turn of the loop.


def serving_module(
    tokenizer: Tokenizer, store: FeatureStore | None, head: keras.Model, interface: Interface
) -> tuple[tf.Module, dict[str, tf.types.experimental.ConcreteFunction]]:
    """What to save, and its signatures."""
    specs = _specs(interface)
    count = len(interface.texts)
    names = [str(name).encode("utf-8", "replace") for name in interface.classes]
    tokenize = GraphTokenizer(tokenizer)
    scope = interface.scope
    score = (
        _on_backbone(store, head, scope) if store else functools.partial(_as_student, head, scope)
    )

    # Both signatures share this one trace. With a scope, a last column has the novelty.
    @tf.function(input_signature=[specs], autograph=False)
    def run(values: Sequence[tf.Tensor]) -> tf.Tensor:
        return score(tokenize(*values[:count]), _extra(interface, values[count:]))

    def predict(*values: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = run(list(values))
        lengths = [tf.strings.length(tf.strings.strip(text)) for text in values[:count]]
        is_empty = None if interface.encoding else tf.equal(sum(lengths), 0)
        novelty = scores[:, -1] if scope else None
        return _answers(Outputs(scores[:, : len(names)], novelty, is_empty), names, interface)

    def classify(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        fields = {spec.name: tf.io.FixedLenFeature([], spec.dtype) for spec in specs}
        parsed = tf.io.parse_example(examples, fields)
        scores = run([parsed[spec.name] for spec in specs])[:, : len(names)]
        return {"classes": tf.tile([names], [tf.shape(scores)[0], 1]), "scores": scores}

    trace = functools.partial(tf.function, autograph=False)
    signatures = {"serving_default": trace(predict).get_concrete_function(*specs)}
    if interface.task.has_classes:
        serialized = tf.TensorSpec([None], tf.string, "inputs")
        signatures["classify"] = trace(classify).get_concrete_function(serialized)
    # Only the variables that it reads are attached: no Keras object, and no replaced layer.
    module = tf.Module()
    module.weights = list(signatures["serving_default"].variables)
    return module, signatures


def _extra(interface: Interface, values: Sequence[tf.Tensor]) -> Values:
    if not interface.encoding:
        return {}
    numbers = []
    for column, value in zip(interface.encoding, values, strict=True):
        if column.edges is None:
            matches = tf.cast(
                tf.equal(value[:, None], tf.constant([*column.slots], tf.string)), tf.float32
            )
            slots = tf.reduce_sum(matches * [*map(float, column.slots.values())], axis=1)
            value = tf.where(tf.reduce_sum(matches, axis=1) > 0, slots, math.nan)
        numbers.append(value)
    return {
        extra_feature(interface.encoding): encode_numbers(interface.encoding, numbers, keras.ops)
    }


def _as_student(head: Student, scope: Scope | None, tokens: Tokens, extra: Values) -> tf.Tensor:
    """It pads nothing, so it takes all lengths at once."""
    rows = tf.ragged.range(tokens.lengths, row_splits_dtype=tf.int32).value_rowids()
    pooled = head.get_layer("bag").pool(tokens.ids, rows, tokens.lengths)
    scores = head.from_pooled(pooled)
    return _with_novelty(scores, pooled[:, None], scope) if scope else scores


def _with_novelty(scores: tf.Tensor, stack: tf.Tensor, scope: Scope) -> tf.Tensor:
    novelty = scope.novelty(tf.cast(stack, tf.float32), scores, keras.ops)
    return tf.concat([scores, novelty[:, None]], axis=1)


def _on_backbone(
    store: FeatureStore, head: keras.Model, scope: Scope | None
) -> Callable[[Tokens, Values], tf.Tensor]:
    assert isinstance(store.engine, TensorFlowEngine)
    names = of_the_text([*input_names(head), *(["mean"] if scope else [])])
    wanted = {name: store.backbone.feature(name) for name in names}
    together, mean = split_passes(wanted)
    forward = store.engine.graph(list(together.values()))
    forward_alone = store.engine.graph([mean]) if mean else None
    template = store.backbone.tokenizer.vocabulary.rules.template

    def score(tokens: Tokens, extra: Values, rows: tf.Tensor) -> tf.Tensor:
        lengths = tf.gather(tokens.lengths, rows)
        starts = tf.gather(tf.cumsum(tokens.lengths, exclusive=True), rows)
        places = tf.ragged.range(starts, starts + lengths).values
        packed = tf.gather(tokens.ids, places), tf.gather(tokens.segments, places), lengths
        batch = dict(zip(together, forward(*packed), strict=True))
        if forward_alone:
            (means,) = forward_alone(*_apart(*packed, template))
            batch |= from_alone(wanted, tf.split(means, 2))
        batch |= {name: tf.gather(values, rows) for name, values in extra.items()}
        scores = probabilities(head, batch)
        return _with_novelty(scores, batch["mean"], scope) if scope else scores

    width = head.outputs[0].shape[1] + bool(scope)
    return lambda tokens, extra: _by_length(
        tokens.lengths, functools.partial(score, tokens, extra), width
    )


def _apart(
    ids: tf.Tensor, segments: tf.Tensor, lengths: tf.Tensor, template: Template
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """As `Tokens.apart`."""
    ends = tf.cumsum(lengths)
    rows = tf.ragged.range(lengths, row_splits_dtype=tf.int32).value_rowids()
    middles = ends - tf.math.segment_sum(segments, rows)
    starts = tf.concat([ends - lengths, middles + template.separators - 2], axis=0)
    sizes = tf.concat([middles, ends], axis=0) - starts
    steps = tf.ragged.range(sizes, row_splits_dtype=tf.int32)
    places = tf.gather(starts, steps.value_rowids()) + steps.values
    ids = tf.where(steps.values > 0, tf.gather(ids, places), template.cls)
    return ids, tf.zeros_like(ids), sizes


def _by_length(
    lengths: tf.Tensor, score: Callable[[tf.Tensor], tf.Tensor], width: int
) -> tf.Tensor:
    """Scores rows of like length together, so that short ones are not padded to a long one."""
    ordered, order = tf.math.top_k(lengths, tf.size(lengths))

    def step(scores: tf.Tensor) -> list[tf.Tensor]:
        done = tf.shape(scores)[0]
        longest = ordered[done]
        alike = tf.reduce_sum(tf.cast(2 * ordered[done:] + _FREE_PADDING >= longest, tf.int32))
        count = tf.maximum(1, tf.minimum(alike, _TOKEN_BUDGET // longest))
        return [tf.concat([scores, score(order[done : done + count])], axis=0)]

    (scores,) = tf.while_loop(
        lambda scores: tf.shape(scores)[0] < tf.size(lengths),
        step,
        [tf.zeros((0, width))],
        [tf.TensorShape((None, width))],
        parallel_iterations=1,
    )
    return tf.gather(scores, tf.math.top_k(-order, tf.size(order)).indices)


def _answers(found: Outputs, names: list[bytes], interface: Interface) -> dict[str, tf.Tensor]:
    """A withheld label is '', a withheld number is NaN, and several labels are a JSON list."""
    task = interface.task
    decision = interface.decision
    top_k = interface.top_k
    scores = found.probabilities
    chosen = task.given(decision, found, keras.ops)
    if not task.has_classes:
        outputs = {"prediction": tf.where(chosen, scores, math.nan)[:, 0]}
    elif task.is_exclusive:
        outputs = {"label": tf.strings.reduce_join(tf.where(chosen, names, b""), axis=1)}
    else:
        items = [f", {as_json(name.decode())}" for name in names]
        listed = tf.strings.reduce_join(tf.where(chosen, items, ""), axis=1)
        label = "[" + tf.strings.regex_replace(listed, "^, ", "") + "]"
        outputs = {"label": label, "chosen": chosen}
    outputs |= {"probabilities": scores} if task.has_classes else {}
    for name, values in task.numbers(decision, scores, interface.classes, keras.ops).items():
        outputs[name] = values[:, 0]
    if decision.withholds:
        outputs["reason"] = tf.gather(REASONS, task.reasons(decision, found, keras.ops))
    if top_k > 1:
        first = tf.math.top_k(decision.weighted(scores), min(top_k, len(names))).indices
        outputs["top_labels"] = tf.gather(names, first)
        outputs["top_probabilities"] = tf.gather(scores, first, batch_dims=1)
    return outputs


def one_request(version: Path, text: str) -> Callable[[], object]:
    """Loads an export, and gives a function that sends it the text."""
    model = tf.saved_model.load(str(version))
    inputs = model.signatures["serving_default"].structured_input_signature[1]
    values = {tf.string: encode_text(text), tf.float32: math.nan}
    request = {name: tf.constant([values[spec.dtype]]) for name, spec in inputs.items()}
    return lambda: model.signatures["serving_default"](**request)
