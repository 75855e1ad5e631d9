"""Class names and texts as unit vectors, which a sentence encoder lets us compare."""

from collections.abc import Mapping

import numpy as np
from sklearn.preprocessing import normalize

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.declared import declared_by
from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.records import Features
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.training.class_names import as_words

# A bare name is unlike any text. Its mean over a few sentences is a little nearer.
_TEMPLATES = ("{}", "Topic: {}", "This text is about {}.", "an example of {}")


def sentence_pooling(backbone: Backbone | None) -> str:
    """The stack whose last layer was trained to stand for a sentence."""
    return declared_by(backbone.checkpoint).pooling if backbone else "mean"


def sentence_vectors(rows: Features) -> np.ndarray:
    """At unit length."""
    pooling = sentence_pooling(rows.backbone)
    vectors = np.empty((len(rows), rows.spec.hidden_dim), np.float32)
    for places, batch in rows.batches([pooling]):
        vectors[places] = normalize(batch[pooling][:, -1].astype(np.float32))
    return vectors


def name_vectors(descriptions: Mapping[Label, str], store: FeatureStore) -> np.ndarray | None:
    """A unit vector for each class, or zeros for one with no words. None if no class has any.

    A name and its description count alike.
    """
    texts = []
    owners = []
    shares = []
    for number, (label, description) in enumerate(descriptions.items()):
        phrases = [template.format(words) for template in _TEMPLATES if (words := as_words(label))]
        for kind in filter(any, [phrases, [description]]):
            texts += kind
            owners += [number] * len(kind)
            shares += [1 / len(kind)] * len(kind)
    if not texts:
        return None
    vectors = np.zeros((len(descriptions), store.backbone.shape[1]), np.float32)
    pooling = sentence_pooling(store.backbone)
    for batch in store.engine.run(Examples(texts), [pooling]):
        units = normalize(batch.features[pooling][:, -1].astype(np.float32))
        np.add.at(
            vectors, np.take(owners, batch.rows), np.take(shares, batch.rows)[:, None] * units
        )
    return normalize(vectors)
