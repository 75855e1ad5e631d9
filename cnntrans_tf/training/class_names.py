"""What the classes are called, as texts that a backbone can compare rows with."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from cnntrans_tf.data.column_guesses import simple
from cnntrans_tf.data.dialect import Dialect
from cnntrans_tf.data.labels import Label, as_labels, class_numbers, folded
from cnntrans_tf.data.opening import Source, is_frame, open_table
from cnntrans_tf.data.table import as_text
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks.task import UNSEEN

# A table of `label` and `description`, a list of labels, or a description for each label.
ClassList: TypeAlias = Source | Iterable[Label] | Mapping[Label, str]
Descriptions: TypeAlias = dict[Label, str]
_LABELS = ("label", "labels", "class", "classes", "name", "category", "intent")
_PLACEHOLDER = re.compile(r"(label|class|category|cluster|topic|group|type)? ?[a-z]?[\d .,-]*")
_YES_OR_NO = {"yes", "no", "true", "false"}


def read_classes(given: ClassList, exact: bool = False) -> Descriptions:
    """Each label with its description, which may be empty."""
    if is_frame(given) or isinstance(given, str | os.PathLike):
        pairs = _read_table(given)
    elif isinstance(given, Mapping):
        pairs = list(
            zip(as_labels(list(given)).tolist(), map(as_text, given.values()), strict=True)
        )
    else:
        pairs = [(label, "") for label in as_labels(given).tolist()]
    seen = set()
    spelling = str if exact else folded
    for label, _ in pairs:
        if spelling(label) in seen:
            raise InputError(
                f"The class {label!r} is listed twice. Keep one row for each class, or use "
                f"{option('exact_labels')} if its spellings are different classes."
            )
        seen.add(spelling(label))
    if not pairs:
        raise InputError("The list of classes is empty. Give one row for each class.")
    return dict(pairs)


def with_listed(classes: Sequence[Label], listed: Descriptions, exact: bool) -> Descriptions:
    """The rows' `classes` and the `listed` ones together, in order, under the rows' spelling."""
    if _are_encoded(classes, listed):
        return _encoded(classes, listed)
    described = dict.fromkeys(classes, "")
    numbers = class_numbers(list(listed), classes, exact)
    for (label, description), number in zip(listed.items(), numbers, strict=True):
        described[label if number == UNSEEN else classes[number]] = description
    if classes and (numbers == UNSEEN).all():
        raise InputError(
            f"None of the listed classes, such as {next(iter(listed))!r}, is a label of the rows, "
            f"such as {classes[0]!r}. List the rows' own labels, and put words under description."
        )
    if rowless := [label for label in described if classes and label not in classes]:
        names = ", ".join(map(repr, rowless[:10]))
        log.warning(f"{len(rowless)} class(es) have no rows, and rest on their names: {names}.")
    as_labels(list(described))  # It refuses a mix of strings and numbers.
    return described if len(described) == len(classes) else dict(sorted(described.items()))


def _are_encoded(classes: Sequence[Label], listed: Descriptions) -> bool:
    """Whether the rows have places in the sorted list, as `cross_val_predict` gives to `fit`."""
    are_places = all(type(label) is int and label in range(len(listed)) for label in classes)
    return are_places and UNSEEN in class_numbers(list(classes), list(listed))


def _encoded(classes: Sequence[Label], listed: Descriptions) -> Descriptions:
    if len(listed) - 1 not in classes:
        log.warning("The labels are numbers for only some of the listed classes, so none is named.")
        return dict.fromkeys(classes, "")
    log.info("Taking the labels as places in the sorted list of classes.")
    phrases = (f"{as_words(label)} {listed[label]}".strip() for label in sorted(listed))
    return dict(enumerate(phrases))


def class_phrases(descriptions: Mapping[Label, str]) -> list[str]:
    """Each class's name as a phrase, or '' for a code.

    Among classes that mostly have words, a name such as `no` or `w2` is a word too.

    >>> class_phrases({"pay_bill": "", "timer": "", "no": ""}), class_phrases({"no": "", "yes": ""})
    (['pay bill', 'timer', 'no'], ['', ''])
    """
    worded = [bool(as_words(label) or text) for label, text in descriptions.items()]
    are_words = 2 * sum(worded) > len(worded)
    return [
        str(label) if are_words and not has_words else as_words(label)
        for label, has_words in zip(descriptions, worded, strict=True)
    ]


def as_words(label: Label) -> str:
    """A label as a phrase, or '' if it is a number or a code.

    >>> [as_words(name) for name in ("card_arrival", "NaturalPlace", "体育", "LABEL_3", 7)]
    ['card arrival', 'Natural Place', '体育', '', '']
    """
    words = " ".join(re.sub(r"[_/|:]|(?<=[a-z])(?=[A-Z][a-z])", " ", str(label)).split())
    is_code = _PLACEHOLDER.fullmatch(words.casefold()) or words.casefold() in _YES_OR_NO
    return "" if is_code or not any(map(str.isalpha, words)) else words


def _read_table(source: Source) -> list[tuple[Label, str]]:
    expected = {*_LABELS, "description"}
    try:
        table = open_table(source, None, expected, "predict")
    except InputError as error:
        if f"{option('no_header')}" not in str(error):
            raise
        table = open_table(source, Dialect(header=False), expected, "predict")
    if table.format == "json" and len(table.sample) == 1 and "label" not in table.columns:
        return [(label, as_text(text)) for label, text in table.sample[0].items()]
    names = {simple(name): name for name in table.columns}
    described = names.get("description")
    others = [name for name in table.columns if name != described]
    label = next((names[name] for name in _LABELS if name in names), None)
    if label is None and (len(others) == 1 or (not table.named and len(others) == 2)):
        label = others[0]
        described = described or next(iter(others[1:]), None)
    if label is None or (described is None and table.named and len(others) > 1):
        raise InputError(
            f"{table.source} needs the column 'label' and, if wanted, 'description'. It has "
            f"{', '.join(map(repr, table.columns[:10]))}."
        )
    pairs = []
    for number, row in table.stream():
        name = as_text(row.get(label)).strip()
        text = as_text(row.get(described or label)).strip()
        if name:
            pairs.append((row[label] if table.typed else name, text if described else ""))
        elif text:
            raise InputError(f"{table.place(number)}: the label is empty.")
    if table.format == "lines" and pairs and simple(pairs[0][0]) in _LABELS:
        return pairs[1:]
    return pairs
