"""Loading TensorFlow quickly, and without its start-up notices."""

import contextlib
import gc
import importlib
import logging
import os
import sys
from collections.abc import Iterator


def import_tensorflow() -> None:
    if "tensorflow" in sys.modules:
        return
    with _without_collections(), _without_notices():
        importlib.import_module("tensorflow")


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """The import makes a million objects and no garbage. Looking for some takes a second."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _without_notices() -> Iterator[None]:
    """Honours `TF_CPP_MIN_LOG_LEVEL`, which TensorFlow ignores for what it says as it loads."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "0") == "0":
        yield
        return
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)
