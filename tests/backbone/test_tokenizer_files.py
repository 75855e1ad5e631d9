"""Whatever a checkpoint's files say is followed, or refused by name."""

import json
from pathlib import Path

import huggingface_hub
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st
from tokenizers import AddedToken, Regex, Tokenizer as Reference, normalizers, pre_tokenizers

import cnntrans_tf as ct
from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.backbone.config import MULTILINGUAL_BACKBONE
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.backbone.tokenizer_files import read_vocabulary
from cnntrans_tf.export.graph_tokenizer.tokenizer import GraphTokenizer

import tiny_bert
import tiny_families
from helpers import ALLOWED_OPS, AWKWARD, downloaded, token_rows

PIECES = st.sampled_from([*tiny_families.PIECES, "New York", "<URL>", "[MASK]", "É", "▁", "ﬁ"])
TEXTS = st.lists(PIECES | st.characters(codec="utf-8"), max_size=25).map("".join)


def ids(tokenizer, *columns):
    return [row for row, _ in token_rows(tokenizer, *columns)]


def with_added_tokens(reference):
    spaced = AddedToken("<URL>", lstrip=True, rstrip=True, normalized=False)
    reference.add_tokens(["New York", "New", "É", spaced])
    return reference


def with_other_steps(reference):
    steps = [normalizers.Nmt(), normalizers.NFKD(), normalizers.StripAccents()]
    steps += [normalizers.Replace("’", "'"), normalizers.Replace(Regex(" {2,}"), " ")]
    reference.normalizer = normalizers.Sequence(
        [*steps, normalizers.Lowercase(), normalizers.Strip()]
    )
    splits = [pre_tokenizers.Whitespace(), pre_tokenizers.Metaspace()]
    reference.pre_tokenizer = pre_tokenizers.Sequence(splits)
    return reference


def with_prefix_space(reference):
    reference.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    return reference


REFERENCES = {
    "cased word pieces": lambda: tiny_families.word_pieces(lowercase=False),
    "word pieces and added tokens": lambda: with_added_tokens(tiny_families.word_pieces()),
    "byte pairs": tiny_families.byte_pairs,
    "byte pairs after a space": lambda: with_added_tokens(
        with_prefix_space(tiny_families.byte_pairs())
    ),
    "unigram and added tokens": lambda: with_added_tokens(tiny_families.unigram()),
    "unigram and other steps": lambda: with_other_steps(tiny_families.unigram()),
}


@pytest.fixture(scope="module", params=REFERENCES)
def both(request, tmp_path_factory):
    """From a lone tokenizer.json."""
    folder, reference = tmp_path_factory.mktemp("tokenizer"), REFERENCES[request.param]()
    reference.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text("{}")
    reference.enable_truncation(30)
    return Tokenizer(read_vocabulary(folder, "bert"), 30), reference


@pytest.mark.slow
@settings(max_examples=30)
@given(st.lists(TEXTS, min_size=10, max_size=10))
def test_the_ids_are_the_references(both, texts):
    tokenizer, reference = both
    assert ids(tokenizer, texts) == [reference.encode(text).ids for text in texts]


@pytest.mark.slow
def test_a_real_sentencepiece_model():
    for name in ("config.json", "tokenizer.json"):
        file = downloaded(huggingface_hub.hf_hub_download, MULTILINGUAL_BACKBONE, name)
    reference = Reference.from_file(file)
    reference.no_padding()
    reference.enable_truncation(512)
    tokenizer = Tokenizer(read_vocabulary(Path(file).parent, "bert"), 512)
    words = [f"a{chr(point)}b" for point in range(0x20000) if not 0xD800 <= point < 0xE000]
    texts = [" ".join(words[start : start + 64]) for start in range(0, len(words), 64)]
    texts += [
        *AWKWARD,
        "ｶﾞｷﾞ ﾊﾟ",
        "Vie\u0323\u0302t Nam",
        "wait.......",
        "a\r\nb <mask> ▁c",
        "สวัสดีครับ",
    ]
    assert ids(tokenizer, texts) == [row.ids for row in reference.encode_batch(texts)]
    graph = (
        tf.function(GraphTokenizer(tokenizer))
        .get_concrete_function(tf.TensorSpec([None], tf.string))
        .graph
    )
    assert {op.type for op in graph.get_operations()} <= ALLOWED_OPS


def test_tokens_that_only_the_older_files_list(tmp_path):
    size = len(tiny_bert.VOCABULARY)
    tiny_bert.write(tmp_path, vocab_size=size + 2)
    (tmp_path / "added_tokens.json").write_text(json.dumps({"pearl": size, "[URL]": size + 1}))
    (tmp_path / "special_tokens_map.json").write_text('{"additional_special_tokens": ["[URL]"]}')
    tokenizer = Tokenizer(find_checkpoint(tmp_path).vocabulary, 16)
    assert ids(tokenizer, ["Pearl[URL]"]) == [[2, size, size + 1, 3]]


def test_a_vocabulary_and_merges_with_no_tokenizer_json(tmp_path):
    tiny = tiny_families.write(tmp_path, "roberta", "byte pairs")
    whole = find_checkpoint(tmp_path)
    tiny.tokenizer.model.save(str(tmp_path))
    (tmp_path / "tokenizer.json").unlink()
    assert find_checkpoint(tmp_path).vocabulary == whole.vocabulary


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("tokenizer_config", {"tokenizer_class": "BertJapaneseTokenizer"}, "BertJapaneseTokenizer"),
        ("config", {"tokenizer_class": "BertweetTokenizer"}, "BertweetTokenizer"),
        ("config", {"model_type": "modernbert"}, "architecture 'modernbert'"),
        ("tokenizer", {"normalizer": {"type": "Prepend", "prepend": "x"}}, "normaliser Prepend"),
        ("tokenizer", {"pre_tokenizer": {"type": "UnicodeScripts"}}, "UnicodeScripts"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(file, change, named, tmp_path):
    path = tiny_families.write(tmp_path, "bert").folder / f"{file}.json"
    path.write_text(json.dumps((json.loads(path.read_bytes()) if path.exists() else {}) | change))
    with pytest.raises(ct.InputError, match=f"{named}.* not supported"):
        find_checkpoint(tmp_path)
