import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, strategies as st

from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.data.examples import as_examples
from cnntrans_tf.export.graph_tokenizer.tokenizer import GraphTokenizer

import tiny_bert
from helpers import AWKWARD, token_rows


def theirs(reference, rows):
    return [(row.ids, row.type_ids) for row in reference.encode_batch(rows)]


@pytest.fixture(scope="module")
def real(minilm):
    tokenizer = Tokenizer(minilm.vocabulary, 512)
    return tokenizer, tiny_bert.reference_tokenizer(minilm.folder, 512)


def test_awkward_texts_with_a_real_vocabulary(real):
    assert token_rows(real[0], AWKWARD) == theirs(real[1], AWKWARD)


def test_every_character_of_the_first_two_planes(real):
    words = [f"a{chr(point)}b" for point in range(0x20000) if not 0xD800 <= point < 0xE000]
    texts = [" ".join(words[start : start + 64]) for start in range(0, len(words), 64)]
    assert token_rows(real[0], texts) == theirs(real[1], texts)


@given(st.lists(st.text(), min_size=1, max_size=4))
def test_random_texts(real, texts):
    assert token_rows(real[0], texts) == theirs(real[1], texts)


def test_a_cased_checkpoint(tmp_path):
    checkpoint = find_checkpoint(tiny_bert.write(tmp_path, lowercase=False))
    tokenizer = Tokenizer(checkpoint.vocabulary, 64)
    reference = tiny_bert.reference_tokenizer(tmp_path, lowercase=False)
    assert token_rows(tokenizer, AWKWARD) == theirs(reference, AWKWARD)


@pytest.mark.slow
@pytest.mark.parametrize("max_length", [5, 10, 11])
def test_truncation(bert, max_length):
    tokenizer = Tokenizer(find_checkpoint(bert).vocabulary, max_length)
    reference = tiny_bert.reference_tokenizer(bert, max_length)
    texts = [" ".join("abcdefghijklm"[:count]) for count in range(13)]
    pairs = [(first, second) for first in texts for second in texts]
    assert token_rows(tokenizer, texts) == theirs(reference, texts)
    assert token_rows(tokenizer, *zip(*pairs, strict=True)) == theirs(reference, pairs)
    assert tokenizer.count_tokens(as_examples(texts)).tolist() == list(range(2, 15))


def test_bytes_that_are_not_utf8_are_dropped(bert):
    tokenizer = Tokenizer(find_checkpoint(bert).vocabulary, 16)
    ((expected, _),) = token_rows(tokenizer, ["apple"])
    assert GraphTokenizer(tokenizer)(tf.constant([b"ap\xffple"])).ids.numpy().tolist() == expected
    assert next(tokenizer.chunks(as_examples(["ap\ud800ple"]))).ids.tolist() == expected


def test_only_the_start_of_a_huge_text_is_read(bert, corpus, monkeypatch):
    tokenizer = Tokenizer(find_checkpoint(bert).vocabulary, 64)
    expected = tokenizer.token_ids(as_examples(corpus[0]))
    monkeypatch.setattr("cnntrans_tf.backbone.tokenizer.CHUNK_CHARACTERS", 200)
    np.testing.assert_equal(tokenizer.token_ids(as_examples(corpus[0])), expected)
    assert tokenizer.count_tokens(as_examples(["saw " * 999])).tolist() == [52]
