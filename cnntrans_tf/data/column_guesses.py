"""The plausible choices of a table's text and label. A name counts only if the values agree."""

import re
import statistics
from collections.abc import Collection, Hashable, Sequence

from cnntrans_tf.data.label_cells import NO, YES
from cnntrans_tf.data.labels import folded
from cnntrans_tf.data.table import Table, as_text
from cnntrans_tf.errors import option

PAIRS = [
    ("text", "textpair"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("1string", "2string"),
]
TEXTS = ["text", "sentence", "review", "content", "message", "comment", "body", "tweet"]
TEXTS += ["document", "question", "utterance", "query", "texts", "reviewtext", "commenttext"]
TITLES = ["title", "subject", "headline", "summary", "reviewtitle"]
PLAIN_LABELS = ["label", "labels", "goldlabel"]
# These may also name what a text is about, so they beat no other column that could be the label.
WEAK_LABELS = ["target", "topic", "y"]
LABELS = [*PLAIN_LABELS, *WEAK_LABELS, "class", "category", "sentiment", "intent", "stance"]
LABELS += ["rating", "stars", "isduplicate", "annotation"]
KNOWN = {*TEXTS, *LABELS, *TITLES, *(name for pair in PAIRS for name in pair), "id", "idx", "index"}
MODELS_OUTPUT = re.compile(r"^pred$|predict|suggest|confidence")
SPLITS = dict.fromkeys(["train", "training"], "train") | dict.fromkeys(["test", "testing"], "test")
SPLITS |= dict.fromkeys(["validation", "valid", "val", "dev", "eval"], "validation")

_NO_TEXT = re.compile(r'\{"|\[["{]|\w+://\S+$|(\S+ ){0,4}\S*\w\.[a-z]\w{1,3}$')

Choice = dict[str, tuple[str, ...]]  # The columns for each role, such as `text`.


def simple(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:200].casefold())


def stem(name: str) -> str:
    """A simple name without its number, so that `label`, `Label 2` and their like are equal."""
    return re.sub(r"(column)?\d+$", "", simple(name))


def repeats(values: Sequence[str]) -> bool:
    return len(set(values)) <= len(values) / 2


def are_references(values: Sequence[str]) -> bool:
    """Whether most are files' names, addresses or JSON."""
    return sum(bool(_NO_TEXT.match(value[:200])) for value in values) > len(values) / 2


def has_words(values: Sequence[str]) -> bool:
    worded = (not value.isascii() or any(map(str.isalpha, value[:200])) for value in values)
    return sum(worded) > len(values) / 2


def is_prose(values: Sequence[str]) -> bool:
    """Whether most values have several words, or are in a script that has no spaces."""
    starts = [value[:200] for value in values]
    wordy = (len(value.split()) > 1 or not value.isascii() for value in starts)
    lettered = (2 * sum(map(str.isalpha, value)) >= len(value) for value in starts)
    return sum(map(bool.__and__, wordy, lettered)) > len(values) / 2


def could_be_labels(values: Sequence[str], rows: int) -> bool:
    """Whether most of the rows have one, and they repeat without being all the same."""
    return len(values) > rows / 2 and repeats(values) and len(set(values)) > 1


def say_the_same(first: Sequence[Hashable], second: Sequence[Hashable]) -> bool:
    """Whether two columns sort their rows into the same groups, under whatever names."""
    groups = len(set(zip(first, second, strict=False)))
    return groups == len(set(first)) == len(set(second)) < len(first)


def is_number(value: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d{1,30}([.,]\d+)?", value))


def match(columns: Collection[str], name: str) -> list[str]:
    """The one column of that name, if there is one. Case, spaces and underscores do not matter."""
    alike = [column for column in columns if simple(column) == simple(name) != ""]
    return [name] if name in columns else alike if len(alike) == 1 else []


def text_choices(table: Table, free: list[str]) -> list[Choice]:
    if marked := [name for name in table.roles.get("text", ()) if name in free]:
        return [{"text": (name,)} for name in marked]
    for names in PAIRS:
        first, second = (tuple(match(free, name)) for name in names)
        if first and second:
            return [{"text": first, "text_pair": second}]
    values = {name: table.values(name) for name in free if simple(name) not in LABELS}
    values = {name: cells for name, cells in values.items() if not are_references(cells)}
    worded = [name for name in values if has_words(values[name])]
    # A few canned values are no texts, but texts may come once for each annotator.
    varied = [name for name in worded if len(set(values[name])) ** 2 >= len(values[name])]
    distinct = [name for name in varied if not repeats(values[name])]
    titles = _named(distinct, TITLES)
    prose = [name for name in worded if is_prose(values[name]) and name not in titles]
    bodies = [n for n in prose if n in distinct and len(values[n]) > len(table.sample) / 4]

    named = _named(varied, ["text"]) or _named(varied, TEXTS)
    if any(name not in bodies or len(values[name]) <= len(table.sample) / 2 for name in named):
        named += [name for name in bodies if name not in named]
    found = named or bodies
    if len(found) == 2 and not table.named:
        first_size, second_size = (statistics.median(map(len, values[name])) for name in found)
        if second_size > 2 * first_size:
            titles = found[:1]
            found = found[1:]
    if found:
        title = titles if len(titles) == 1 else []
        return [{"text": (*title, name)} for name in found]
    last = list(values) if len(table.columns) == 1 else _named(list(values), ["text"])
    return [{"text": (name,)} for name in titles or _named(worded, TEXTS) or prose or last]


def label_choices(table: Table, free: list[str]) -> list[Choice]:
    if marked := [name for name in table.roles.get("label", ()) if name in free]:
        return [{"label": (name,)} for name in marked]
    free = [name for name in free if not MODELS_OUTPUT.search(simple(name))]
    values = {name: table.values(name) for name in free}
    likely = [name for name in free if could_be_labels(values[name], len(table.sample))]
    named = [name for name in free if stem(name) in LABELS]
    strong = [name for name in named if stem(name) not in WEAK_LABELS]
    if plain := _named(free, PLAIN_LABELS):
        found = plain
        rivals = [name for name in named if stem(name) == stem(plain[0])]
    elif any(1 < len(set(values[name])) < len(values[name]) for name in strong):
        found = named
        rivals = likely
    else:
        filled = [name for name in free if len(values[name]) > len(table.sample) / 2]
        repeated = [name for name in filled if len(set(values[name])) < len(values[name])]
        found = list(dict.fromkeys([*named, *likely])) or repeated
        rivals = []
        marks = [name for name in free if is_indicator(table, name)]
        if len(marks) > 1 and not named and set(found) <= set(marks):
            return [{"label": tuple(marks)}]
    choices = list(dict.fromkeys(_with_numbered(table, name, free) for name in found))
    others = [name for name in rivals if not any(name in choice for choice in choices)]
    if len(choices) == 1 and others:
        table.guesses.report(
            f"not reading {others!r:.200}, which could hold labels. See {option('label')}."
        )
    return [{"label": names} for names in choices]


def is_indicator(table: Table, column: str) -> bool:
    """Whether it says yes in some rows, and no or nothing in the others."""
    values = table.values(column)
    seen = set(map(folded, set(values))) | ({""} if len(values) < len(table.sample) else set())
    return bool(seen <= YES | NO and seen & YES and seen & NO)


def _named(columns: list[str], names: list[str]) -> list[str]:
    return [column for column in columns if simple(column) in names]


def _with_numbered(table: Table, column: str, free: list[str]) -> tuple[str, ...]:
    """`label`, `label2` and so on, if they draw on one set, and not as votes that may agree."""
    first, *later = family = [name for name in free if stem(name) == stem(column)]
    more = {value for name in later for value in table.values(name)}
    if not more or len(more.intersection(table.values(first))) < len(more) / 2:
        return (column,)
    rows = ([text for name in family if (text := as_text(row.get(name)))] for row in table.sample)
    agreeing = sum(len(set(row)) < len(row) for row in rows)
    return tuple(family) if agreeing < len(table.sample) / 20 else (column,)
