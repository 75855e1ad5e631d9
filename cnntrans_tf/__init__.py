"""Text classification on every layer of a BERT. Importing this loads no TensorFlow."""

from typing import TYPE_CHECKING

from cnntrans_tf.lazy import lazy_names
from cnntrans_tf.version import __version__ as __version__

if TYPE_CHECKING:
    from cnntrans_tf import heads, layers, metrics, search, training
    from cnntrans_tf.catalogue import register_head
    from cnntrans_tf.classifier import TextClassifier
    from cnntrans_tf.comparison import compare
    from cnntrans_tf.data import Columns, Dialect, read_examples
    from cnntrans_tf.errors import InputError
    from cnntrans_tf.recipe import Recipe
    from cnntrans_tf.records import Features, FeatureSpec, extract

__all__ = [
    "Columns",
    "Dialect",
    "FeatureSpec",
    "Features",
    "InputError",
    "Recipe",
    "TextClassifier",
    "compare",
    "extract",
    "heads",
    "layers",
    "metrics",
    "read_examples",
    "register_head",
    "search",
    "training",
]

_HOMES = {
    "Columns": "data",
    "Dialect": "data",
    "read_examples": "data",
    "FeatureSpec": "records",
    "Features": "records",
    "InputError": "errors",
    "Recipe": "recipe",
    "TextClassifier": "classifier",
    "compare": "comparison",
    "extract": "records",
    "register_head": "catalogue",
}
_PACKAGES = (
    "comparison",
    "data",
    "heads",
    "layers",
    "metrics",
    "records",
    "reports",
    "search",
    "training",
)
__getattr__ = lazy_names(__name__, _HOMES, _PACKAGES)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
