"""A tokeniser's stages, from raw texts to their ids."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from cnntrans_tf.backbone.vocabulary import AddedToken, Step, Vocabulary
from cnntrans_tf.export.graph_tokenizer import characters, strings
from cnntrans_tf.export.graph_tokenizer.byte_pairs import BytePairs
from cnntrans_tf.export.graph_tokenizer.normalizers import normalizers
from cnntrans_tf.export.graph_tokenizer.strings import MARK, Pieces, Splitter
from cnntrans_tf.export.graph_tokenizer.unigram import Unigram
from cnntrans_tf.export.graph_tokenizer.word_pieces import WordPieces

_MODELS: dict[str, Callable[[Vocabulary], Splitter]] = {
    "WordPiece": WordPieces,
    "BPE": BytePairs,
    "Unigram": Unigram,
}


def text_splitter(vocabulary: Vocabulary) -> Splitter:
    """In order: added tokens, normalisers, normalised added tokens, words, and the model."""
    rules = vocabulary.rules
    model = _MODELS[rules.model](vocabulary)
    steps = [normalizer for step in rules.normalizers for normalizer in normalizers(step)]

    def normalize(text: tf.Tensor) -> tf.Tensor:
        for step in steps:
            text = step(text)
        return text

    def by_words(text: tf.Tensor) -> Pieces:
        words, rows = split_words(text, rules.pre_tokenizers)
        return model(words).merged(rows, tf.size(text))

    late = [token for token in rules.added if token.normalized]
    if late:
        contents = normalize(tf.constant([token.content for token in late])).numpy()
        late = [t._replace(content=c.decode()) for t, c in zip(late, contents, strict=True) if c]
    split_normalized = _around(late, by_words)
    early = [token for token in rules.added if not token.normalized]
    return _around(early, lambda text: split_normalized(normalize(text)))


def _around(tokens: list[AddedToken], rest: Splitter) -> Splitter:
    return AddedTokens(tokens, rest) if tokens else rest


class AddedTokens:
    """Finds `tokens`, leftmost and then longest first, and gives what lies between to `rest`."""

    def __init__(self, tokens: Sequence[AddedToken], rest: Splitter) -> None:
        self._tokens = tokens
        self._rest = rest
        contents = [token.content for token in tokens]
        self._index = strings.StringIndex(contents)
        self._pattern = "|".join(map(strings.literal, sorted(contents, key=len, reverse=True)))

    def __call__(self, text: tf.Tensor) -> Pieces:
        between, matches, rows = strings.split_at_matches(text, self._pattern)
        found = self._index(matches)
        absent = len(self._tokens)
        spaces = f"[{characters.spaces()}]+"
        sides = {
            f"{spaces}$": ([token.lstrip for token in self._tokens], found),
            f"^{spaces}": ([t.rstrip for t in self._tokens], strings.shift(found, -1, absent)),
        }
        for pattern, (strips, neighbours) in sides.items():
            if any(strips):
                stripped = tf.strings.regex_replace(between, pattern, "")
                between = tf.where(tf.gather([*strips, False], neighbours), stripped, between)
        rest = self._rest(between)
        is_token = found < absent
        ids = tf.gather([token.id for token in self._tokens], strings.where(is_token, found)[0])
        both = Pieces(
            tf.concat([rest.ids, ids], axis=0),
            tf.concat([rest.counts, tf.cast(is_token, tf.int32)], axis=0),
        )
        in_turns = tf.reshape(tf.range(tf.size(found))[:, None] + [0, tf.size(found)], [-1])
        return both.take(in_turns).merged(tf.reshape(rows[:, None] + [0, 0], [-1]), tf.size(text))


def split_words(text: tf.Tensor, steps: Sequence[Step]) -> list[tf.Tensor]:
    """The words, none of them empty, and the number of the text that each is from."""
    words = text
    rows = tf.range(tf.size(text))
    for step in steps:
        words, sources = strings.split(_marked(words, step))
        words, rows = strings.where(tf.not_equal(words, ""), words, tf.gather(rows, sources))
    return [words, rows]


def _marked(text: tf.Tensor, step: Step) -> tf.Tensor:
    replace = tf.strings.regex_replace
    spaces = characters.spaces()
    if step["type"] == "Metaspace":
        symbol = step["replacement"]
        text = replace(text, " ", symbol)
        if step["prepend_scheme"] == "always":
            text = replace(text, f"^[^{strings.literal(symbol)}]", symbol + r"\0")
        return replace(text, strings.literal(symbol), MARK + rb"\0") if step["split"] else text
    if step["type"] == "ByteLevel":
        return _byte_level(replace(text, "^[^ ]", r" \0") if step["add_prefix_space"] else text)
    if step["type"] == "BertPreTokenizer":
        text = replace(text, f"[{characters.punctuation()}]", r" \0 ")
    if step["type"] == "Whitespace":
        text = replace(text, f"[{characters.word_characters()}]+", r" \0 ")
    return replace(text, f"[{spaces}]+", MARK)


def _byte_level(text: tf.Tensor) -> tf.Tensor:
    letters = characters.letters()
    numbers = characters.numbers()
    spaces = characters.spaces()
    # The reference looks ahead, to leave the last space before a word to that word.
    text = tf.strings.regex_replace(text, f"[{spaces}][^{spaces}]", MARK + rb"\0")
    others = f"^{spaces}{letters}{numbers}"
    word = f"'(?:s|t|re|ve|m|ll|d)| ?[{letters}]+| ?[{numbers}]+| ?[{others}]+|[{spaces}]+"
    return tf.strings.regex_replace(text, word, rb"\0" + MARK)
