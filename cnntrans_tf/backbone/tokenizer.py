"""Texts to token ids, with Hugging Face's `tokenizers`."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tokenizers

from cnntrans_tf.backbone.vocabulary import Template, Vocabulary
from cnntrans_tf.data.examples import Examples, encode_text
from cnntrans_tf.errors import InputError, option

MAX_WINDOWS = 64
# Rows are tokenised, and sorted by length, so many at a time. That bounds memory.
CHUNK_ROWS = 4096
# The library takes some 100 bytes for each character. It gets no more at once, even of one text.
CHUNK_CHARACTERS = 1_000_000


class Tokens(NamedTuple):
    """Packed rows: `ids` and `segments` hold all rows end to end, with no padding."""

    ids: np.ndarray
    segments: np.ndarray
    lengths: np.ndarray
    full_lengths: np.ndarray  # Before truncation.

    def take(self, rows: np.ndarray) -> "Tokens":
        lengths = self.lengths[rows]
        places = np.repeat(np.cumsum(self.lengths)[rows] - np.cumsum(lengths), lengths)
        places += np.arange(len(places))
        return Tokens(self.ids[places], self.segments[places], lengths, self.full_lengths[rows])

    def apart(self, template: Template) -> "Tokens":
        """Pairs as single texts: all the first ones, and then all the second ones."""
        starts = np.cumsum(self.lengths) - self.lengths
        firsts = self.lengths - np.add.reduceat(self.segments, starts)
        skipped = firsts + template.separators - 2  # The last separator becomes [CLS].
        lengths = np.concatenate([firsts, self.lengths - skipped]).astype(np.int32)
        new_starts = np.cumsum(lengths) - lengths
        places = np.repeat(np.concatenate([starts, starts + skipped]) - new_starts, lengths)
        ids = self.ids[places + np.arange(len(places))]
        ids[new_starts] = template.cls
        return Tokens(ids, np.zeros_like(ids), lengths, lengths)

    def padded(self) -> np.ndarray:
        """The feature `ids`: each token's id and segment, and -1 after a row's last."""
        result = np.full((len(self.lengths), self.lengths.max(initial=1), 2), -1, np.int32)
        is_token = np.arange(result.shape[1]) < self.lengths[:, None]
        result[is_token] = np.stack([self.ids, self.segments], axis=1)
        return result


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """Gives the ids of a checkpoint's own tokeniser, truncated longest first.

    With `long_texts` set to `windows`, a single text goes on in up to `MAX_WINDOWS` parts. Each
    has its own special tokens, and all but the last are `max_length` long.
    """

    vocabulary: Vocabulary
    max_length: int
    long_texts: str = "truncate"
    prompt: str = ""

    @property
    def windows(self) -> int:
        return MAX_WINDOWS if self.long_texts == "windows" else 1

    @property
    def max_tokens(self) -> int:
        """In one row, over all its windows."""
        return self.max_length * self.windows

    def chunks(self, examples: Examples) -> Iterator[Tokens]:
        """One chunk of rows after another."""
        if self.windows > 1 and examples.pairs is not None:
            raise InputError(
                f"Windows are for single texts. For pairs, use {option('long_texts', 'truncate')}."
            )
        join = self._single if examples.pairs is None else self._pair
        for start in range(0, len(examples), CHUNK_ROWS):
            columns = [texts[start : start + CHUNK_ROWS] for texts in examples.text_columns]
            ids, firsts, full_lengths = zip(*map(join, *map(self._pieces, columns)), strict=True)
            lengths = np.array([len(row) for row in ids], np.int32)
            halves = np.stack([firsts, lengths - firsts], axis=1).ravel()
            segments = np.repeat(np.arange(len(halves), dtype=np.int32) % 2, halves)
            packed = np.fromiter(itertools.chain.from_iterable(ids), np.int32, lengths.sum())
            yield Tokens(packed, segments, lengths, np.array(full_lengths, np.int32))

    def count_tokens(self, examples: Examples) -> np.ndarray:
        """Each row's token count before truncation."""
        return np.concatenate([tokens.full_lengths for tokens in self.chunks(examples)])

    def token_ids(self, examples: Examples) -> list[np.ndarray]:
        """The `ids` feature of each row, without padding."""
        return [
            row
            for ids, segments, lengths, _ in self.chunks(examples)
            for row in np.split(np.stack([ids, segments], axis=1), np.cumsum(lengths)[:-1])
        ]

    @functools.cached_property
    def _library(self) -> tokenizers.Tokenizer:
        return tokenizers.Tokenizer.from_str(json.dumps(self.vocabulary.to_json()))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_library"}

    def _pieces(self, texts: Sequence[str]) -> Iterator[list[int]]:
        """Each text's ids, with no special tokens. Half of a surrogate pair becomes U+FFFD."""
        starts = (self.prompt + text[:CHUNK_CHARACTERS] for text in texts)
        valid = [encode_text(text).decode("utf-8", "replace") for text in starts]
        if len(valid) == 1:  # Handing a lone text to the library's threads takes longer.
            yield self._library.encode(valid[0], add_special_tokens=False).ids
            return
        sizes = np.array([len(text) for text in valid])
        groups = (np.cumsum(sizes) - sizes) // CHUNK_CHARACTERS
        for first, end in itertools.pairwise([0, *np.flatnonzero(np.diff(groups)) + 1, len(valid)]):
            for row in self._library.encode_batch_fast(valid[first:end], add_special_tokens=False):
                yield row.ids

    def _single(self, pieces: list[int]) -> tuple[list[int], int, int]:
        """A row's ids, how many of them are in segment 0, and its length before truncation."""
        template = self.vocabulary.rules.template
        room = self.max_length - 2
        starts = range(0, max(len(pieces), 1), room)[: self.windows]
        ids = []
        for start in starts:
            ids += [template.cls, *pieces[start : start + room], template.sep]
        return ids, len(ids), len(pieces) + 2 * len(starts)

    def _pair(self, first: list[int], second: list[int]) -> tuple[list[int], int, int]:
        cls, sep, separators, _ = self.vocabulary.rules.template
        room = self.max_length - 2 - separators
        # An odd token goes to the longer text, and to the second of two equal ones.
        share = room - room // 2 if len(first) > len(second) else room // 2
        kept = min(len(first), max(room - len(second), share))
        ids = [cls, *first[:kept], *[sep] * separators, *second[: room - kept], sep]
        return ids, kept + 2, len(first) + len(second) + 2 + separators


def length_batches(lengths: np.ndarray, budget: int = 2048) -> list[np.ndarray]:
    """Row numbers for each batch, longest rows first.

    A batch's rows times its longest length fits `budget`, unless it is a single row.
    """
    order = np.argsort(-lengths, kind="stable")
    batches = []
    start = 0
    while start < len(order):
        rows = max(1, budget // int(lengths[order[start]]))
        batches.append(order[start : start + rows])
        start += rows
    return batches
