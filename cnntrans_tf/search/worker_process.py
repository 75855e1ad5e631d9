"""A local worker of a parallel search. The chief starts it, and sends its work through a pipe."""

import os
import pickle
import sys
import threading

from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.startup import import_tensorflow
from cnntrans_tf.search import keras_tuner


def _exit_with_the_chief() -> None:
    os.read(0, 1)  # Its pipe closes however it ends.
    os._exit(0)


if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    log.setLevel("ERROR")  # The chief has given every warning about the rows.
    message = pickle.load(sys.stdin.buffer)  # From the parent process, and from nowhere else.
    threading.Thread(target=_exit_with_the_chief, daemon=True).start()
    import_tensorflow()
    keras_tuner.worker.work(*message)
