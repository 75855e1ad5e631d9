"""Searching for a head with KerasTuner, which loads only when a name here needs it."""

from typing import TYPE_CHECKING

from cnntrans_tf.lazy import lazy_names

if TYPE_CHECKING:
    from cnntrans_tf.search.hypermodel import HeadHyperModel
    from cnntrans_tf.search.oracle import BayesianHyperband, BayesianHyperbandOracle
    from cnntrans_tf.search.running import SearchResult, run
    from cnntrans_tf.search.space import Space

__all__ = [
    "BayesianHyperband",
    "BayesianHyperbandOracle",
    "HeadHyperModel",
    "SearchResult",
    "Space",
    "run",
]

_HOMES = {
    "BayesianHyperband": "oracle",
    "BayesianHyperbandOracle": "oracle",
    "HeadHyperModel": "hypermodel",
    "SearchResult": "running",
    "Space": "space",
    "run": "running",
}
__getattr__ = lazy_names(__name__, _HOMES)
