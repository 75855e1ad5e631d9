"""A local worker of a parallel search. The chief starts it, and sends its work through a pipe."""

import os
import pickle
import sys
import threading

from cnntrans_tf.catalogue import import_heads
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.startup import import_tensorflow
from cnntrans_tf.search import keras_tuner


def _exit_with_the_chief() -> None:
    os.read(0, 1)  # Its pipe closes however it ends.
    os._exit(0)


if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    log.setLevel("ERROR")  # The chief has given every warning about the rows.
    # Before the work, which names the user's heads.
    for module in pickle.load(sys.stdin.buffer):
        import_heads(module)
    assignment, address, name = pickle.load(sys.stdin.buffer)  # Both are from the parent process.
    threading.Thread(target=_exit_with_the_chief, daemon=True).start()
    import_tensorflow()
    keras_tuner.worker.work(assignment.identity, lambda: assignment, address, name)
