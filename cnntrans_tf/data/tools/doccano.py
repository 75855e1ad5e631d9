"""doccano's text classification: `a#b` in CSV, and lists in JSON."""

from cnntrans_tf.data.table import Row, Table


def matches(table: Table) -> bool:
    return {"id", "label", "Comments"} <= set(table.columns)


def convert(table: Table, labelled: bool) -> Table:
    def unless_empty(row: Row) -> Row:
        """doccano exports the texts that nobody has labelled yet, too."""
        return row | {"label": None} if labelled and row.get("label") == [] else row

    texts = [name for name in ("text", "data") if name in table.columns]
    return table.mapped(unless_empty, roles={"text": texts[:1]}, label_separator="#")
