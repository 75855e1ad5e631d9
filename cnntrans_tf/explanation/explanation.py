"""Explanations, and their highlighted forms."""

import dataclasses
import html
from collections.abc import Callable, Iterator
from typing import Any

from cnntrans_tf.data.table import Row, as_text
from cnntrans_tf.runtime.progress import escape_controls

_FAINT = 0.1  # A word with less than this share of the greatest weight is not highlighted.
# Backgrounds among a terminal's 256 colours, from weak to strong.
_BLUES = (195, 153, 111)
_REDS = (224, 217, 210)


@dataclasses.dataclass(frozen=True)
class Explanation:
    """Why one row got its `prediction`.

    Attributes:
        texts: The row's `text`, and for a pair its `text_pair`.
        label: The class that `words` are weighed for: the likeliest, even if it was withheld.
        words: Each has its `field` in `texts`, its `start` and `end` there, the `word` itself, and
            a `weight`: how much it raises the probability of `label`.
        labels: Where a row has several labels, such a list of words for each that it was given.
        neighbours: The most similar labelled rows, each with its `label`, `line` and `similarity`.
        reason: Why it has no answer, if it has none.
        columns: Each extra `column` with its `value` and its `weight`, beside a typical value.
    """

    texts: dict[str, str]
    prediction: Any
    confidence: float | None
    label: Any
    words: list[Row]
    labels: dict[str, list[Row]] = dataclasses.field(default_factory=dict)
    neighbours: list[Row] = dataclasses.field(default_factory=list)
    reason: str = ""
    columns: list[Row] = dataclasses.field(default_factory=list)

    def to_dict(self) -> Row:
        fields = dataclasses.asdict(self)
        return {**fields.pop("texts"), **fields}

    def to_html(self) -> str:
        """A fragment, in which all of the user's text is escaped."""

        def mark(word: str, strength: float) -> str:
            colour = "60 130 210" if strength > 0 else "225 70 40"
            style = f"color: inherit; background: rgb({colour} / {0.6 * abs(strength):.2f})"
            return f'<mark style="{style}">{word}</mark>'

        lines = self._lines(lambda text: f"<bdi>{html.escape(text)}</bdi>", html.escape, mark)
        heading, *rest = lines
        return f"<p><strong>{heading}</strong><br>{'<br>'.join(rest)}</p>"

    def to_text(self, colour: bool = False) -> str:
        """For a terminal. With no `colour`, the weightiest words are in brackets."""

        def mark(word: str, strength: float) -> str:
            if not colour:
                return f"[{'+' if strength > 0 else '-'}{word}]" if abs(strength) > 0.3 else word
            shade = (_BLUES if strength > 0 else _REDS)[min(2, int(3 * abs(strength)))]
            return f"\x1b[38;5;16;48;5;{shade}m{word}\x1b[0m"

        def escape(text: str) -> str:
            return escape_controls(text).replace("\n", " ")

        return "\n  ".join(self._lines(escape, escape, mark)) + "\n"

    _repr_html_ = to_html

    def _lines(
        self,
        quote: Callable[[str], str],
        escape: Callable[[str], str],
        mark: Callable[[str, float], str],
    ) -> Iterator[str]:
        is_answered = self.prediction not in (None, [])
        why = f" ({self.reason})" if self.reason else ""
        answer = self.prediction if is_answered else f"no answer{why}, and nearest to {self.label}"
        if self.confidence is None:
            yield quote(as_text(self.prediction) or f"no answer{why}")
        else:
            yield f"{quote(as_text(answer))} ({self.confidence:.0%})"
        for label, words in (self.labels or {"": self.words}).items():
            greatest = max((abs(word["weight"]) for word in words), default=0) or 1
            for field, text in self.texts.items():
                pieces = [f"{quote(label)}: " if len(self.labels) > 1 else ""]
                done = 0
                for word in words:
                    if word["field"] == field and abs(word["weight"]) >= _FAINT * greatest:
                        pieces.append(escape(text[done : word["start"]]))
                        pieces.append(mark(escape(word["word"]), word["weight"] / greatest))
                        done = word["end"]
                yield "".join(pieces) + escape(_shortened(text[done:], 2000))
        for row in self.columns:
            yield f"{quote(row['column'])} = {quote(row['value'] or 'none')}: {row['weight']:+.2g}"
        for row in self.neighbours:
            text = " | ".join(_shortened(row[field], 100) for field in self.texts)
            yield f"like line {row['line']} ({quote(as_text(row['label']))}): {quote(text)}"


class Explanations(list[Explanation]):
    """A list that a notebook shows with its words highlighted."""

    def _repr_html_(self) -> str:
        return "".join(each.to_html() for each in self)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"
