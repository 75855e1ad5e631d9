"""Telling the user where a backbone does not suit the texts, or is not used as intended."""

import weakref

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import MULTILINGUAL_BACKBONE
from cnntrans_tf.backbone.declared import declared_by
from cnntrans_tf.backbone.languages import is_english_only, is_foreign
from cnntrans_tf.data import Examples
from cnntrans_tf.runtime.progress import log

_MAX_UNKNOWN = 0.05
_UNKNOWN_ROWS, _UNKNOWN_CHARACTERS = 100, 200
_reported: weakref.WeakSet[Backbone] = weakref.WeakSet()


def report_coverage(examples: Examples, backbone: Backbone) -> None:
    name, other = backbone.checkpoint.name, MULTILINGUAL_BACKBONE
    advice = "" if name == other else f" Try --backbone auto, or --backbone {other}."
    if (share := _unknown_share(examples, backbone)) > _MAX_UNKNOWN:
        log.warning(
            f"{share:.0%} of the tokens of {examples.source} become [UNK], which {name} cannot "
            f"tell apart.{advice}"
        )
    elif _is_uncovered(examples, backbone):
        log.warning(
            f"Many rows of {examples.source} seem to be in a language other than English, and "
            f"{name} covers only English.{advice}"
        )


def report_declared_length(backbone: Backbone, longest: int) -> None:
    """Once for a job. `longest` is the most tokens in a row."""
    most = declared_by(backbone.checkpoint).max_length
    if most and most < min(longest, backbone.max_length) and backbone not in _reported:
        _reported.add(backbone)
        log.warning(
            f"{backbone.checkpoint.name} declares a maximum length of {most} tokens, and "
            f"{backbone.max_length} is in use (see --max-length). The longest row has {longest}."
        )


def _is_uncovered(examples: Examples, backbone: Backbone) -> bool:
    try:
        is_other = any(map(is_foreign, examples.text_columns))
    except OSError:  # The language model is unpacked on disk. No job should fail for a warning.
        return False
    return is_other and is_english_only(backbone.checkpoint.vocabulary)


def _unknown_share(examples: Examples, backbone: Backbone) -> float:
    step = max(1, len(examples) // _UNKNOWN_ROWS)
    texts = (text for column in examples.text_columns for text in column[::step])
    sample = Examples([text[:_UNKNOWN_CHARACTERS] for text in texts])
    ids = np.concatenate(backbone.engine.token_ids(sample))[:, 0]
    rules = backbone.checkpoint.vocabulary.rules
    words = ids[(ids != rules.template.cls) & (ids != rules.template.sep)]
    return np.sum(words == rules.unknown) / max(1, len(words))
