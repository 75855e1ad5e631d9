"""Searching for a head with KerasTuner, which loads only when a name here needs it."""

import importlib
from typing import TYPE_CHECKING, Any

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


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
