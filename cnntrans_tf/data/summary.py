"""What was understood of a data set."""

import collections
from typing import Any

import numpy as np

from cnntrans_tf.data.examples import Examples


def summarize(examples: Examples) -> dict[str, Any]:
    labels, keys = examples.required_labels.tolist(), examples.keys.tolist()
    words = np.sum([[len(text.split()) for text in texts] for texts in examples.text_columns], 0)
    labels_per_text = collections.Counter(key for key, _ in set(zip(keys, labels, strict=True)))
    return {
        **examples.facts,
        "rows": len(examples),
        "classes": dict(collections.Counter(map(str, examples.every_label())).most_common()),
        "skipped": len(examples.skipped),
        "skipped_lines": list(examples.skipped),
        "text_columns": examples.columns.texts,
        "paired": examples.pairs is not None,
        "label_column": examples.columns.label,
        "multi_label": examples.multi_label,
        "groups": None if examples.groups is None else len(np.unique(examples.split_groups)),
        "words": {
            "shortest": int(words.min()),
            "median": int(np.median(words)),
            "longest": int(words.max()),
        },
        "repeats": len(keys) - len(labels_per_text),
        "conflicts": sum(count > 1 for count in labels_per_text.values()),
    }
