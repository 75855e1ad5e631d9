"""Keeping TensorFlow's log off standard error, without importing TensorFlow to do it."""

import contextlib
import importlib.machinery
import logging
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any


@contextlib.contextmanager
def quiet_libraries() -> Iterator[None]:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        yield
        return
    loggers = [logging.getLogger(name) for name in ("tensorflow", "absl")]
    for logger in loggers:
        logger.addFilter(_is_error)
    sys.meta_path.insert(0, finder := _QuietFinder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for logger in loggers:
            logger.removeFilter(_is_error)


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


class _QuietFinder:
    """On a CPU that uses oneDNN, TensorFlow writes notices as it loads, at any log level."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and spec.origin:
            spec.loader = _QuietLoader(name, spec.origin)
        return spec


class _QuietLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        original = os.dup(2)
        try:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
                super().exec_module(module)
        finally:
            os.dup2(original, 2)
            os.close(original)
