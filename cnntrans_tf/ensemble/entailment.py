"""Guessing texts' classes with a model that tells whether one text follows from another."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import scipy

from cnntrans_tf.backbone.checkpoint import Checkpoint, reading_errors
from cnntrans_tf.backbone.config import DEBERTA, BackboneConfig
from cnntrans_tf.backbone.files import load_json
from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label, as_labels
from cnntrans_tf.ensemble.short_list import open_available
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.records.advice import is_foreign
from cnntrans_tf.records.extraction import features_of, mean_length
from cnntrans_tf.records.store import FeatureStore, open_store
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.storage.paths import PathLike
from cnntrans_tf.training.class_names import class_phrases
from cnntrans_tf.training.closed_form.centroid_trainer import (
    find_centres,
    name_vectors,
    sentence_vectors,
)

_ASKED_CLASSES = 4  # For each text: those that it is most similar to.
_MAX_TOKENS = 100_000  # In all the questions together.
_MAX_LENGTH = 128
_SIMILARITY_ODDS = 2  # The log-odds that one standard deviation of similarity counts as.
_HYPOTHESIS = "This text is about {}."


def open_judge(name: PathLike, texts: Examples, runtime: Runtime) -> FeatureStore | None:
    """The entailment model. `auto` does without one that it cannot get or that cannot read them."""
    config = BackboneConfig(name, prompt="")
    if runtime.precision == "int8":  # Its classifier was not trained on what that gives.
        runtime = dataclasses.replace(runtime, precision="auto")
    if name == "none" or (name == "auto" and is_foreign(texts.texts)):
        return None
    if name == "auto":
        found = [store for _, store in open_available([DEBERTA], config, runtime)]
    else:
        found = [open_store(config, runtime)]
    if not found:
        return None
    checkpoint = found[0].backbone.checkpoint
    _entailed_output(checkpoint)
    length = min(_MAX_LENGTH, checkpoint.architecture.max_sequence_length)
    return open_store(BackboneConfig(checkpoint.address, length, prompt=""), runtime)


def guess_labels(
    texts: Examples, descriptions: Mapping[Label, str], store: FeatureStore, judge: FeatureStore
) -> Examples:
    """As many of the first `texts` as the judge has time for, each with its likeliest class.

    Entailment and similarity both count towards that.
    """
    names = name_vectors(descriptions, store)
    assert names is not None
    vectors = sentence_vectors(features_of(texts, store))
    centres = find_centres(np.zeros_like(names), np.zeros(len(names)), names, vectors)
    similarity = centres.scores(vectors)
    similarity *= _SIMILARITY_ODDS / (similarity.std() + 1e-6)
    likeliest = np.argsort(-similarity, axis=1)[:, :_ASKED_CLASSES]

    hypotheses = np.array(_hypotheses(descriptions), object)
    one_each = Examples(texts.texts, hypotheses[likeliest[:, 0]].tolist())
    tokens = likeliest.shape[1] * mean_length(one_each, judge.backbone)
    asked = likeliest[: int(_MAX_TOKENS / tokens)]
    sample = texts.take(range(len(asked)))
    log.info(f"Asking {judge.backbone.checkpoint.name} about {len(sample):,} unlabelled texts.")
    premises = [text for text in sample.texts for _ in range(asked.shape[1])]
    scores = log_odds(Examples(premises, hypotheses[asked.ravel()].tolist()), judge)
    scores = scores.reshape(asked.shape) + np.take_along_axis(similarity[: len(asked)], asked, 1)
    guesses = asked[np.arange(len(asked)), scores.argmax(axis=1)]
    return dataclasses.replace(sample, labels=as_labels(list(descriptions))[guesses])


def log_odds(pairs: Examples, judge: FeatureStore) -> np.ndarray:
    """That each pair's second text follows from its first, by the checkpoint's own classifier."""
    checkpoint = judge.backbone.checkpoint
    features = features_of(pairs, judge, names=["cls"])
    vectors = np.empty((len(pairs), features.spec.hidden_dim), np.float32)
    for places, batch in features.batches(["cls"]):
        vectors[places] = batch["cls"][:, -1]
    with reading_errors(checkpoint.name):
        logits = checkpoint.family.classify(checkpoint, vectors)
    entailed = _entailed_output(checkpoint)
    others = np.delete(logits, entailed, axis=1)
    return logits[:, entailed] - scipy.special.logsumexp(others, axis=1)


def _hypotheses(descriptions: Mapping[Label, str]) -> list[str]:
    parts = zip(class_phrases(descriptions), descriptions.values(), strict=True)
    return [_HYPOTHESIS.format(": ".join(filter(None, part)).rstrip(".")) for part in parts]


def _entailed_output(checkpoint: Checkpoint) -> int:
    outputs = load_json(checkpoint.folder / "config.json").get("id2label", {})
    for number, name in outputs.items():
        if name.lower() == "entailment":
            return int(number)
    raise InputError(
        f"{checkpoint.name} has no output named 'entailment'. For {option('entailment')}, name a "
        f"checkpoint that was trained for that, such as {DEBERTA}."
    )
