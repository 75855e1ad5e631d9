from .columns import Columns as Columns
from .dialect import Dialect as Dialect
from .examples import Examples as Examples, as_examples as as_examples
from .reading import load_examples as load_examples, read_examples as read_examples
from .summary import summarize as summarize
