"""Prodigy's `db-out`: a `label` or an `accept` list, which holds only if the `answer` is accept."""

from cnntrans_tf.data.label_lists import listed_labels, opposite
from cnntrans_tf.data.table import Row, Table, as_text
from cnntrans_tf.errors import InputError

_ANSWERS = {"accept", "reject", "ignore"}


def matches(table: Table) -> bool:
    if "answer" not in table.columns or not _label_columns(table):
        return False
    answers = {as_text(row.get("answer")) for row in table.sample} - {""}
    return bool(answers) and answers <= _ANSWERS


def convert(table: Table, labelled: bool) -> Table:
    if not labelled:
        return table
    if not (columns := _label_columns(table)):
        raise InputError(
            f"{table.source} has no 'label' and no 'accept', so it is not Prodigy's text "
            "classification. Check --format."
        )
    asked, several = set(), False
    for _, row in table.scan():
        asked.add(as_text(row.get("label")))
        config = row.get("config")
        several |= isinstance(config, dict) and config.get("choice_style") == "multiple"
        several |= len(listed_labels(row.get("accept")) or []) > 1
    # Only where every row asks about the same label does a no say what the text is.
    is_binary = "accept" not in columns and len(asked - {""}) == 1
    if is_binary:
        table.guesses.report(f"rejected rows are the class {opposite(max(asked))!r}.")
    else:
        table.guesses.report("only rows whose 'answer' is accept have a label.")

    def answered(row: Row) -> Row:
        answer, label = as_text(row.get("answer")) or "accept", row.get("label")
        if (chosen := listed_labels(row.get("accept"))) is not None:
            label = chosen if chosen or several else None
        if answer == "reject" and is_binary and label:
            label = opposite(as_text(label))
        elif answer != "accept":
            label = None
        verdict = {"answer": None if answer == "ignore" else answer}  # For `--label answer`.
        return row | dict.fromkeys(columns, label) | verdict

    return table.mapped(answered, roles={"label": columns[:1]})


def _label_columns(table: Table) -> list[str]:
    return [name for name in ("accept", "label") if name in table.columns]
