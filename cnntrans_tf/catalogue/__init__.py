"""The one catalogue of heads. It names their code, and so loads no TensorFlow."""

from cnntrans_tf.catalogue.entry import HeadEntry
from cnntrans_tf.catalogue.registry import (
    DEFAULT_HEAD,
    entry_for,
    find_head,
    head_names,
    import_heads,
    register_head,
    user_heads,
)
from cnntrans_tf.catalogue.stack_heads import STACK_HEADS
