"""Finding rows that are copies of each other in all but a detail, in about linear time.

A row is a bag of its words and pairs of words, weighted by their rarity. Case, punctuation and
numbers play no part. Only rows that share one of their rarest terms are ever compared.
"""

import array
import collections
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import scipy

# A run of letters, or one character of a script that is written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}])[^\W\d_]|[\u0900-\u0dff])+")
_MAX_CHARACTERS = 20_000
_MIN_WORDS = 3  # In a shorter text, such as "error 404", a number may be all the meaning.

_COSINE = 0.7
# A row is also a copy if it holds nearly all of another, unless that says less than so many terms
# that no other row has.
_CONTAINED = 0.9
_MIN_TERMS = 3
_RAREST_TERMS = 4
_NEIGHBOURS = 3
# Links are cut, from the weakest, while a chain has more texts than both of these.
_MAX_CHAIN = 20
_MAX_CHAIN_SHARE = 0.1
_CHUNK = 50_000

# A model keeps nothing about a word or a phrase that fewer texts have: it would point to them.
MIN_TEXTS_TO_STORE = 3


def words_of(texts: Iterable[str]) -> list[str]:
    """What a row's text, or its two texts, have in common with their copies.

    >>> words_of(["FW: Where's my card? [#1007]"]), words_of(["Error  404"])
    (['fw', 'where', 's', 'my', 'card'], ['error', '404'])
    """
    text = " ".join(text[:_MAX_CHARACTERS] for text in texts)
    text = unicodedata.normalize("NFKC", text).casefold()
    words = _WORD.findall(text)
    return words if len(words) >= _MIN_WORDS else text.split()


def copy_groups(text_columns: Sequence[Sequence[str]]) -> np.ndarray:
    """A number for each row, which it shares with its near copies and with theirs."""
    forms: dict[str, int] = {}
    rows = (" ".join(words_of(texts)) for texts in zip(*text_columns, strict=True))
    form_of_row = np.array([forms.setdefault(row, len(forms)) for row in rows], int)
    if len(forms) < 2:
        return form_of_row
    bags = _bags(forms)
    first, second = _candidates(bags)
    return _chains(len(forms), first, second, _likeness(bags, first, second))[form_of_row]


def count_texts(copies: np.ndarray, rows: np.ndarray, terms: np.ndarray, size: int) -> np.ndarray:
    """How many texts have each of `size` terms, where `rows[n]` has `terms[n]`.

    Rows with the same value in `copies` count once.
    """
    texts = np.unique(copies, return_inverse=True)[1]
    has = scipy.sparse.csr_array(
        (np.ones(len(rows), bool), (texts[rows], terms)), (len(texts), size)
    )
    return has.sum(axis=0)


def _bags(forms: Iterable[str]) -> "scipy.sparse.csr_array":
    """Each term's squared weight, which is 1 if one row has it. The rarest terms come first."""
    numbers: dict[str, int] = collections.defaultdict(itertools.count(1).__next__)
    found = array.array("q")
    for form in forms:
        found.extend(map(numbers.__getitem__, form.split()))
        found.append(0)  # The end of a row.
    words = np.frombuffer(found, np.int64)
    owners = np.cumsum(words == 0)
    is_word = words > 0
    starts_pair = np.flatnonzero(is_word[:-1] & is_word[1:])
    pairs = words[starts_pair] * (len(numbers) + 1) + words[starts_pair + 1]
    terms = np.unique(np.concatenate([words[is_word], pairs]), return_inverse=True)[1]
    places = np.concatenate([owners[is_word], owners[starts_pair]]), terms

    shape = owners[-1], terms.max() + 1
    bags = scipy.sparse.csr_array((np.ones(len(terms), np.float32), places), shape)
    counts = np.bincount(bags.indices)
    rarity = np.log(shape[0] / counts) / np.log(shape[0])
    ranks = np.argsort(np.argsort(counts, kind="stable"))
    weights = np.square(rarity, dtype=np.float32)[bags.indices]
    bags = scipy.sparse.csr_array((weights, ranks[bags.indices], bags.indptr), shape)
    bags.sort_indices()
    return bags


def _candidates(bags: "scipy.sparse.csr_array") -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows that have a rare term in common, and a bounded number for each row."""
    shared = bags[:, np.bincount(bags.indices) > 1]
    shared.sort_indices()
    count = shared.shape[0]
    rows = np.repeat(np.arange(count), np.diff(shared.indptr))
    places = np.flatnonzero(np.arange(shared.nnz) - shared.indptr[rows] < _RAREST_TERMS)
    terms = shared.indices[places]
    # Among the many rows of one term, those with the same next term become neighbours.
    following = shared.indices[np.minimum(places + 1, shared.nnz - 1)]
    order = np.lexsort((following, terms))
    rows = rows[places][order]
    terms = terms[order]
    pairs = []
    for step in range(1, _NEIGHBOURS + 1):
        both = np.stack([rows[:-step], rows[step:]])[:, terms[:-step] == terms[step:]]
        pairs.append(both.min(axis=0) * count + both.max(axis=0))
    return np.divmod(np.unique(np.concatenate(pairs)), count)


def _likeness(bags: "scipy.sparse.csr_array", first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each pair's TF-IDF cosine, which is raised to that of a copy if one holds the other."""
    common = np.empty(len(first), np.float32)
    for start in range(0, len(first), _CHUNK):
        part = slice(start, start + _CHUNK)
        common[part] = bags[first[part]].minimum(bags[second[part]]).sum(axis=1)
    sizes = bags.sum(axis=1) + 1e-9
    cosines = common / np.sqrt(sizes[first] * sizes[second])
    is_held = common >= _CONTAINED * np.minimum(sizes[first], sizes[second])
    return np.where(is_held & (common >= _MIN_TERMS), np.maximum(cosines, _COSINE), cosines)


def _chains(count: int, first: np.ndarray, second: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """A number for each chain of copies. A shared signature or form cannot join every row."""
    is_link = likeness >= _COSINE
    for stricter in np.linspace(_COSINE, 1.01, 8)[1:]:
        chains = connected(count, first[is_link], second[is_link])
        is_long = np.bincount(chains) > max(_MAX_CHAIN, _MAX_CHAIN_SHARE * count)
        is_link &= ~is_long[chains[first]] | (likeness >= stricter)
    return connected(count, first[is_link], second[is_link])


def connected(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `count` nodes, the number of its component under the links `first`-`second`."""
    links = scipy.sparse.coo_array((np.ones(len(first)), (first, second)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]
