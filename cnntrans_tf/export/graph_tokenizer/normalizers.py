"""The normalisers of Hugging Face's `tokenizers`, in graph ops that TF Serving has."""

import base64
import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tensorflow_text

from cnntrans_tf.backbone.vocabulary import UNICODE_FORMS, Step
from cnntrans_tf.export.graph_tokenizer import characters, strings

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


_MAX_BYTES = 5


class Precompiled:
    def __init__(self, charsmap: str | None) -> None:
        table = read_table(base64.b64decode(charsmap)) if charsmap else {}
        self._index = strings.StringIndex(list(table))
        self._absent = len(table)
        self._replacements = tf.constant([*table.values(), b""])
        singles = [ord(text) for key in table if len(text := key.decode()) == 1]
        self._single = f"[{characters.ranges(singles)}]" if singles else r"\r\n"

    def __call__(self, text: tf.Tensor) -> tf.Tensor:
        bases = characters.grapheme_bases()
        marks = characters.grapheme_marks()
        pattern = rf"\r\n|[{bases}][{marks}]+|{self._single}"
        between, graphemes, rows = strings.split_at_matches(text, pattern)
        replaced = self._by_character(graphemes)
        is_short = tf.strings.length(graphemes) <= _MAX_BYTES
        for size in range(_MAX_BYTES, 0, -1):
            found = self._index(tf.strings.substr(graphemes, 0, size))
            whole = is_short & (found < self._absent)
            replaced = tf.where(whole, tf.gather(self._replacements, found), replaced)
        return tf.strings.unsorted_segment_join(between + replaced, rows, tf.size(text))

    def _by_character(self, text: tf.Tensor) -> tf.Tensor:
        between, matches, rows = strings.split_at_matches(text, self._single)
        replaced = tf.gather(self._replacements, self._index(matches))
        return tf.strings.unsorted_segment_join(between + replaced, rows, tf.size(text))


def read_table(charsmap: bytes) -> dict[bytes, bytes]:
    """The entries that can apply, from a size, a double-array trie and the replacements."""
    size = int.from_bytes(charsmap[:4], "little")
    units = np.frombuffer(charsmap, "<u4", size // 4, offset=4).astype(np.int64)
    replacements = charsmap[4 + size :]
    labels = np.arange(1, 256)
    children = np.arange(len(units)) ^ ((units >> 10) << ((units & 512) >> 6))
    table = {}
    keys = [b""]
    nodes = np.zeros(1, int)
    for _ in range(_MAX_BYTES):
        places = children[nodes, None] ^ labels
        parents, columns = np.nonzero(units[places] & (1 << 31 | 255) == labels)
        keys = [keys[p] + bytes([labels[c]]) for p, c in zip(parents, columns, strict=True)]
        nodes = places[parents, columns]
        for leaf in np.flatnonzero(units[nodes] & 256):
            start = units[children[nodes[leaf]]] & (1 << 31) - 1
            table[keys[leaf]] = replacements[start : replacements.index(0, start)]
    return table
