import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, strategies as st

from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.backbone.tokenizers.tokenizer import Tokenizer

import tiny_bert
from helpers import AWKWARD


def ours(tokenizer, *columns):
    tokens = tokenizer.traced(*map(tf.constant, columns))
    ends = np.cumsum(tokens.lengths)[:-1]
    parts = zip(np.split(tokens.ids, ends), np.split(tokens.segments, ends), strict=True)
    return [(ids.tolist(), segments.tolist()) for ids, segments in parts]


def theirs(reference, rows):
    return [(row.ids, row.type_ids) for row in reference.encode_batch(rows)]


@pytest.fixture(scope="module")
def real(minilm):
    tokenizer = Tokenizer(minilm.vocabulary, 512)
    return tokenizer, tiny_bert.reference_tokenizer(minilm.folder, 512)


def test_awkward_texts_with_a_real_vocabulary(real):
    assert ours(real[0], AWKWARD) == theirs(real[1], AWKWARD)


def test_every_character_of_the_first_two_planes(real):
    words = [f"a{chr(point)}b" for point in range(0x20000) if not 0xD800 <= point < 0xE000]
    texts = [" ".join(words[start : start + 64]) for start in range(0, len(words), 64)]
    assert ours(real[0], texts) == theirs(real[1], texts)


@given(st.lists(st.text(), min_size=1, max_size=4))
def test_random_texts(real, texts):
    assert ours(real[0], texts) == theirs(real[1], texts)


def test_a_cased_checkpoint(tmp_path):
    checkpoint = find_checkpoint(tiny_bert.write(tmp_path, lowercase=False))
    tokenizer = Tokenizer(checkpoint.vocabulary, 64)
    reference = tiny_bert.reference_tokenizer(tmp_path, lowercase=False)
    assert ours(tokenizer, AWKWARD) == theirs(reference, AWKWARD)


@pytest.mark.slow
@pytest.mark.parametrize("max_length", [5, 10, 11])
def test_truncation(bert, max_length):
    tokenizer = Tokenizer(find_checkpoint(bert).vocabulary, max_length)
    reference = tiny_bert.reference_tokenizer(bert, max_length)
    texts = [" ".join("abcdefghijklm"[:count]) for count in range(13)]
    pairs = [(first, second) for first in texts for second in texts]
    assert ours(tokenizer, texts) == theirs(reference, texts)
    assert ours(tokenizer, *zip(*pairs, strict=True)) == theirs(reference, pairs)
    assert tokenizer(tf.constant(texts)).full_lengths.numpy().tolist() == list(range(2, 15))


def test_bytes_that_are_not_utf8_are_dropped(bert):
    tokenizer = Tokenizer(find_checkpoint(bert).vocabulary, 16)
    assert ours(tokenizer, [b"ap\xffple"]) == ours(tokenizer, ["apple"])
