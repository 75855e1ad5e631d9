import numpy as np
import pandas as pd
import pytest

from cnntrans_tf import InputError
from cnntrans_tf.data import as_examples, load_examples
from cnntrans_tf.data.labels import class_numbers


@pytest.mark.parametrize(
    "wrap",
    [list, tuple, iter, np.array, lambda x: pd.Series(x, [7, 3]), lambda x: pd.DataFrame({"t": x})],
)
def test_containers(wrap):
    examples = as_examples(wrap(["a b", "c"]), wrap([5, 2]))
    assert (examples.texts, examples.pairs) == (["a b", "c"], None)
    assert examples.labels.tolist() == [5, 2]


@pytest.mark.parametrize("wrap", [list, np.array, pd.DataFrame])
def test_pairs(wrap):
    examples = as_examples(wrap([("a", "b"), ("c", "d")]))
    assert (examples.texts, examples.pairs) == (["a", "c"], ["b", "d"])


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("ab", ["x", "y"], "single string"),
        ("a bare text", None, "put it in a list"),
        (["a", "b"], "xy", "single string"),
        ({"a", "b"}, None, "in order"),
        (["a", None], None, "Row 1 holds None"),
        (["a", ("b", "c")], None, "row 1 has 2"),
        (["a", "b"], ["x"], "2 texts and 1 labels"),
        (["a", "b"], [1, float("nan")], "row 1 is nan"),
        (["a", "b"], [1, "1"], "mix strings and numbers"),
    ],
)
def test_bad_values(texts, labels, message):
    with pytest.raises(InputError, match=message):
        load_examples(texts, labels)


def test_keys_tell_pairs_apart():
    keys = as_examples([("ab", "c"), ("a", "bc"), ("abc", ""), ("ab", "c")]).keys
    assert len(set(keys)) == 3
    # The SHA-256 of "abc", from FIPS 180-2.
    assert as_examples(["abc"]).keys[0] == b"ba7816bf8f01cfea414140de5dae2223"


def test_labels_from_a_file_find_numeric_classes():
    assert class_numbers(["10", "2", "3"], [2, 10]).tolist() == [1, 0, -1]
