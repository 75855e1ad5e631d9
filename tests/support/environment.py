"""Makes the tests mean the same on every machine, and spares them work that none is about."""

import collections
import gc
import inspect
import os

from tensorflow.python import pywrap_tfe
from tensorflow.python.util import tf_stack

from cnntrans_tf.engines import engine
from cnntrans_tf.ensemble import entailment
from cnntrans_tf.runtime import cpu

_kept_alive = []


def prepare():
    # So the precision `auto` is float32, unless a test says otherwise.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    cpu.cpu_flags = set
    # The real entailment model is large, so `auto` finds none unless a test provides one.
    entailment.DEBERTA = os.devnull
    # A process keeps only its last backbone, but the tests go back and forth between tiny ones.
    engine._latest = collections.deque(maxlen=200)
    # Each new seed drops every compiled kernel, for stateful random ops that Keras does not use.
    pywrap_tfe.TFE_ContextClearCaches = lambda context: None
    # TensorFlow notes the call stack of every op that it traces, and pytest's is deep.
    no_stack = tf_stack.extract_stack()
    # That stack points at its frames' code without owning it, and crashes if any is freed.
    _kept_alive.extend([tf_stack.extract_stack, *inspect.stack(0)])
    tf_stack.extract_stack = lambda stacklevel=1: no_stack
    os.fsync = lambda file: None  # No test cuts the power.
    # Tracing makes millions of objects, and Keras collects garbage often.
    gc.set_threshold(50_000, 20, 20)
    gc.freeze()
