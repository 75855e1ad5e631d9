"""Saying which devices do the work, and when a GPU is left idle."""

import contextlib
import functools
import glob
import os
import subprocess

import tensorflow as tf

from cnntrans_tf.runtime.progress import log


@functools.cache
def prepare_devices(devices: str, is_chosen: bool) -> None:
    """Once in a process. `is_chosen` says that the user named the devices."""
    # Recent GPUs would otherwise round every float32 product's inputs to ten bits.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    log.info("Running on %s.", devices)
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not (is_chosen or is_hidden or tf.config.list_physical_devices("GPU")) and _has_gpu():
        log.warning(
            "This machine has an NVIDIA GPU that TensorFlow cannot use, so the work runs on the "
            "CPU. Install the extra with pip install '.[gpu]', and set TF_CPP_MIN_LOG_LEVEL=0 to "
            "see what is missing. CUDA_VISIBLE_DEVICES=-1 silences this."
        )


def _has_gpu() -> bool:
    """Under WSL, only the driver's own tool knows."""
    if glob.glob("/dev/nvidia[0-9]*"):
        return True
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=5)
        return b"GPU 0" in listing.stdout
    return False
