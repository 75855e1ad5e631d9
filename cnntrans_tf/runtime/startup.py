"""Loading TensorFlow without its start-up notices."""

import importlib
import logging
import os
import sys


def import_tensorflow() -> None:
    """Honours `TF_CPP_MIN_LOG_LEVEL`, which TensorFlow ignores for what it says as it loads."""
    if "tensorflow" in sys.modules or os.environ.get("TF_CPP_MIN_LOG_LEVEL", "0") == "0":
        return
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            importlib.import_module("tensorflow")
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)
