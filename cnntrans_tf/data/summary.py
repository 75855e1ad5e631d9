"""What was understood of a data set."""

import collections
from typing import Any

import numpy as np

from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.labels import every_label, required_labels


def summarize(examples: Examples) -> dict[str, Any]:
    labels, keys = required_labels(examples).tolist(), examples.keys.tolist()
    words = np.array([len(text.split()) for text in examples.texts])
    if examples.pairs is not None:
        words += [len(text.split()) for text in examples.pairs]
    labels_per_text = collections.Counter(key for key, _ in set(zip(keys, labels, strict=True)))
    return {
        **examples.facts,
        "rows": len(examples),
        "classes": dict(
            collections.Counter(map(str, every_label(required_labels(examples)))).most_common()
        ),
        "skipped": len(examples.skipped),
        "skipped_lines": list(examples.skipped),
        "text_columns": examples.columns.texts,
        "paired": examples.pairs is not None,
        "label_column": examples.columns.label,
        "multi_label": examples.multi_label,
        "groups": None if examples.groups is None else len(np.unique(examples.units)),
        "words": {
            "shortest": int(words.min()),
            "median": int(np.median(words)),
            "longest": int(words.max()),
        },
        "repeats": len(keys) - len(labels_per_text),
        "conflicts": sum(count > 1 for count in labels_per_text.values()),
    }
