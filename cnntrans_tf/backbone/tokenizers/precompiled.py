"""SentencePiece's table of replacements, applied as `tokenizers` applies it.

That is not as SentencePiece does. A grapheme of under six bytes is replaced whole, by the entry for
its shortest start that has one. Any other is replaced a character at a time.
"""

import base64

import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone.tokenizers import characters, strings

_MAX_BYTES = 5


class Precompiled:
    def __init__(self, charsmap: str | None) -> None:
        table = read_table(base64.b64decode(charsmap)) if charsmap else {}
        self._index, self._absent = strings.StringIndex(list(table)), len(table)
        self._replacements = tf.constant([*table.values(), b""])
        singles = [ord(text) for key in table if len(text := key.decode()) == 1]
        self._single = f"[{characters.ranges(singles)}]" if singles else r"\r\n"

    def __call__(self, text: tf.Tensor) -> tf.Tensor:
        bases, marks = characters.grapheme_bases(), characters.grapheme_marks()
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
    replacements, labels = charsmap[4 + size :], np.arange(1, 256)
    children = np.arange(len(units)) ^ ((units >> 10) << ((units & 512) >> 6))
    table, keys, nodes = {}, [b""], np.zeros(1, int)
    for _ in range(_MAX_BYTES):
        places = children[nodes, None] ^ labels
        parents, columns = np.nonzero(units[places] & (1 << 31 | 255) == labels)
        keys = [keys[p] + bytes([labels[c]]) for p, c in zip(parents, columns, strict=True)]
        nodes = places[parents, columns]
        for leaf in np.flatnonzero(units[nodes] & 256):
            start = units[children[nodes[leaf]]] & (1 << 31) - 1
            table[keys[leaf]] = replacements[start : replacements.index(0, start)]
    return table
