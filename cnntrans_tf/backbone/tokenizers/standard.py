"""BERT's and RoBERTa's own tokenisers, for checkpoints that bring only a list of tokens."""

from collections.abc import Mapping

from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

from cnntrans_tf.backbone.tokenizers.vocabulary import Normalization

_BERT = {"cls": "[CLS]", "sep": "[SEP]", "unk": "[UNK]", "pad": "[PAD]", "mask": "[MASK]"}
_ROBERTA = {"cls": "<s>", "sep": "</s>", "unk": "<unk>", "pad": "<pad>", "mask": "<mask>"}


def standard_tokenizer(
    ids: dict[str, int],
    normalization: Normalization | None = None,
    merges: list[tuple[str, str]] | None = None,
    specials: Mapping[str, str] | None = None,
    separators: int = 1,
) -> Tokenizer:
    """WordPiece, or with `merges` byte-level BPE, which always has two `separators` in a pair.

    `specials` renames special tokens, by roles such as `cls`.
    """
    names = {**(_BERT if merges is None else _ROBERTA), **(specials or {})}
    if absent := [names[role] for role in ("cls", "sep", "unk") if names[role] not in ids]:
        raise ValueError(f"its vocabulary lacks {', '.join(absent)}")
    if merges is None:
        tokenizer = Tokenizer(models.WordPiece(ids, unk_token=names["unk"]))
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.normalizer = normalizers.BertNormalizer()
        if normalization:
            tokenizer.normalizer.lowercase = normalization.lowercase
            tokenizer.normalizer.strip_accents = normalization.strip_accents
            tokenizer.normalizer.handle_chinese_chars = normalization.split_cjk
    else:
        if absent := [t for pair in merges for t in (*pair, "".join(pair)) if t not in ids]:
            raise ValueError(f"its merges need the token {absent[0]!r}, which its vocabulary lacks")
        tokenizer, separators = Tokenizer(models.BPE(ids, merges)), 2
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    template = processors.BertProcessing if separators == 1 else processors.RobertaProcessing
    sep, cls = ((names[role], ids[names[role]]) for role in ("sep", "cls"))
    tokenizer.post_processor = template(sep, cls)
    present = [token for token in names.values() if token in ids]
    tokenizer.add_special_tokens([AddedToken(token, lstrip=token == "<mask>") for token in present])
    return tokenizer
