"""Files and Python values to `Examples`. Only TFDS makes this load TensorFlow."""

from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.examples import Columns, Examples, as_examples
from cnntrans_tf.data.reading import load_examples, read_examples
from cnntrans_tf.data.summary import summarize

__all__ = [
    "Columns",
    "Dialect",
    "Examples",
    "as_examples",
    "load_examples",
    "read_examples",
    "summarize",
]
