"""The normalisers of Hugging Face's `tokenizers`, in graph ops that TF Serving has."""

import functools
from collections.abc import Callable

import tensorflow as tf
import tensorflow_text

from cnntrans_tf.backbone.tokenizers import characters, strings
from cnntrans_tf.backbone.tokenizers.precompiled import Precompiled
from cnntrans_tf.backbone.tokenizers.supported import UNICODE_FORMS
from cnntrans_tf.backbone.tokenizers.vocabulary import Step

Normalizer = Callable[[tf.Tensor], tf.Tensor]


def normalizers(step: Step) -> list[Normalizer]:
    """What a step of tokenizer.json does to a text, in order."""
    match step["type"]:
        case "BertNormalizer":
            return _bert(step)
        case "Lowercase":
            return [_lowercase_around_nul]
        case "Nmt":
            return _cleaning("Nmt")
        case "Precompiled":
            return [Precompiled(step["precompiled_charsmap"])]
        case "Replace":
            pattern = step["pattern"].get("Regex") or strings.literal(step["pattern"]["String"])
            return [_replacing(pattern, step["content"].replace("\\", "\\\\"))]
        case "Strip":
            spaces = f"[{characters.spaces()}]+"
            sides = {"strip_left": f"^{spaces}", "strip_right": f"{spaces}$"}
            return [_replacing(pattern, "") for side, pattern in sides.items() if step[side]]
        case "StripAccents":
            return [_replacing(f"[{characters.changed_to('', 'StripAccents')}]", "")]
    assert step["type"] in UNICODE_FORMS
    return [_in_form(step["type"])]


def _bert(step: Step) -> list[Normalizer]:
    result = _cleaning("clean_text") if step["clean_text"] else []
    if step["handle_chinese_chars"]:
        result.append(_replacing(f"[{characters.cjk()}]", r" \0 "))
    if step["strip_accents"]:
        accents = characters.changed_to("", "strip_accents")
        result += [_in_form("NFD"), _replacing(f"[{accents}]", "")]
    if step["lowercase"]:
        result.append(_lowercase if step["clean_text"] else _lowercase_around_nul)
    return result


def _cleaning(kind: str) -> list[Normalizer]:
    return [_replacing(f"[{characters.changed_to(new, kind)}]", new) for new in ("", " ")]


def _replacing(pattern: str, replacement: str) -> Normalizer:
    return functools.partial(tf.strings.regex_replace, pattern=pattern, rewrite=replacement)


def _in_form(form: str) -> Normalizer:
    return functools.partial(tensorflow_text.normalize_utf8, normalization_form=form)


def _lowercase(text: tf.Tensor) -> tf.Tensor:
    # The reference lowers each letter alone, so it never writes a final sigma.
    return tf.strings.lower(tf.strings.regex_replace(text, "\u03a3", "\u03c3"), encoding="utf-8")


def _lowercase_around_nul(text: tf.Tensor) -> tf.Tensor:
    """TensorFlow's op takes a NUL for the end of the text."""
    between, nuls, rows = strings.split_at_matches(text, r"\x00")
    return tf.strings.unsorted_segment_join(_lowercase(between) + nuls, rows, tf.size(text))
