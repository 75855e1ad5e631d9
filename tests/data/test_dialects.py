"""Tables written by other libraries, in every format and dialect, must read back the same."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings, strategies as st
from pyarrow import parquet

from cnntrans_tf import Columns, Dialect, InputError, read_examples
from cnntrans_tf.data import content, limits
from cnntrans_tf.data.checks import training_classes
from cnntrans_tf.data.opening import open_table
from cnntrans_tf.data.table import Table
from cnntrans_tf.reports.tables import save_table
from cnntrans_tf.storage.outputs import OutputFile

LABELS = ["NA", "None", "007", "1.10", "=SUM", "no way"]
TEXTS = ["Où est mon café, s’il vous plaît ?", "The box was crushed", "Très déçu du résultat"]
TEXTS += ["My card was charged twice", "Please close the account", "Größe ändern bitte"]
ROWS = list(zip(TEXTS, "ababab", strict=True))
_odd = st.text(st.sampled_from("ab é中\"',;|=\t\r\n\\\u2028\x85{["), max_size=8)
_rows = st.lists(st.tuples(_odd.map("{}z".format), st.sampled_from(LABELS)), min_size=1, max_size=6)


def rows_of(path, **options):
    examples = read_examples(path, **options)
    return list(zip(examples.texts, examples.labels.tolist(), strict=True))


def quoted_rows_of(path):
    """With tabs and line breaks, a quoted text can pass for plain rows. That is never silent."""
    try:
        if not any("--quotes standard" in guess for guess in open_table(path).guesses):
            return rows_of(path)
    except InputError as error:
        assert "--quotes standard" in str(error)
    return rows_of(path, dialect=Dialect(quotes="standard"))


def delimited(rows, **options):
    stream = io.StringIO()
    csv.writer(stream, **options).writerows(rows)
    return stream.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@settings(max_examples=200)
@given(
    rows=_rows,
    separator=st.sampled_from(",;|\t"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
    header=st.sampled_from([("text", "label"), (" Text", "LABEL "), ("Review", "Rating")]),
    title=st.sampled_from([[], [["Tickets of May"], []], [["Export", "", ""]]]),
    flags=st.tuples(*[st.booleans()] * 3),
    pack=st.sampled_from([bytes, bytes, gzip.compress, bz2.compress, lzma.compress]),
)
def test_delimited(folder, rows, separator, end, quoting, encoding, header, title, flags, pack):
    indexed, swapped, gaps = flags
    lines = [list(row)[:: 1 - 2 * swapped] for row in [header, *rows]]
    if indexed:
        lines = [[number or "", *line] for number, line in enumerate(lines)]
    if gaps:
        lines[2:2] = [[], [""] * len(lines[0])]
    # With this terminator, the writer quotes both kinds of line break.
    written = [delimited([line], delimiter=separator, quoting=quoting) for line in title + lines]
    (folder / "a.csv").write_bytes(pack("".join(x[:-2] + end for x in written).encode(encoding)))
    assert quoted_rows_of(folder / "a.csv") == rows


_JSON_SHAPES = {
    "lines": lambda frame: frame.to_json(orient="records", lines=True),
    "indented": lambda frame: json.dumps(frame.to_dict("records"), indent=2, ensure_ascii=False),
    "wrapped": lambda frame: json.dumps({"version": 1, "rows": frame.to_dict("records")}),
    "lists": lambda frame: json.dumps(frame.to_dict("list")),
    "grid": lambda frame: json.dumps([list(frame), *frame.to_numpy().tolist()]),
    **{
        orient: lambda frame, orient=orient: frame.to_json(orient=orient)
        for orient in ("records", "columns", "index", "split", "table")
    },
}


@given(_rows, st.sampled_from(list(_JSON_SHAPES)), st.sampled_from(["a.json", "a"]), st.booleans())
def test_json(folder, rows, shape, name, in_small_blocks):
    text = _JSON_SHAPES[shape](pd.DataFrame(rows, columns=["text", "label"]))
    (folder / name).write_bytes(text.encode())
    with pytest.MonkeyPatch.context() as patch:
        if in_small_blocks and name == "a.json":
            patch.setattr(content, "_BLOCK", 5)
        assert rows_of(folder / name) == rows


@settings(max_examples=25)
@given(_rows)
def test_parquet_workbooks_fasttext_and_folders(tmp_path_factory, rows):
    folder, frame = tmp_path_factory.mktemp("a"), pd.DataFrame(rows, columns=["text", "label"])
    frame.to_parquet(folder / "a.parquet")
    assert rows_of(folder / "a.parquet") == rows == rows_of(frame)

    book = openpyxl.Workbook()
    book.active["B1"] = "A title"
    for number, row in enumerate([("text", "label"), *rows], 3):
        for column, value in enumerate(row, 2):
            book.active.cell(number, column, value.replace("\r", "_x000D_")).data_type = "s"
    book.save(folder / "a.xlsx")
    assert rows_of(folder / "a.xlsx") == rows

    flat = [(" ".join(["a", *text.split()]), label.replace(" ", "_")) for text, label in rows]
    (folder / "a.txt").write_bytes("".join(f"__label__{y} {x}\n" for x, y in flat).encode())
    assert rows_of(folder / "a.txt") == flat

    for number, (text, label) in enumerate(rows):
        (folder / "classes" / label).mkdir(parents=True, exist_ok=True)
        (folder / "classes" / label / f"{number}.txt").write_bytes(f"{text}\n".encode())
    (folder / "classes" / ".DS_Store").write_bytes(b"\0\1")
    assert sorted(rows_of(folder / "classes")) == sorted(rows)


@pytest.mark.slow
@settings(max_examples=60)
@example([("\t\nz", "NA")], "tsv.gz")
@given(_rows, st.sampled_from(["csv", "tsv.gz", "json", "jsonl.xz", "parquet", "xlsx"]))
def test_what_we_write_reads_back_in_pandas_and_here(folder, rows, ending):
    path, records = folder / f"out.{ending}", [{"text": x, "label": y} for x, y in rows]
    save_table(Table.of("rows", "csv", ["text", "label"], records), OutputFile(path), False)
    assert quoted_rows_of(path) == rows
    as_written = {"dtype": str, "keep_default_na": False}
    theirs = {
        "csv": lambda: pd.read_csv(path, **as_written),
        "tsv.gz": lambda: pd.read_csv(path, sep="\t", **as_written),
        "json": lambda: pd.read_json(path, dtype=False),
        "jsonl.xz": lambda: pd.read_json(path, dtype=False, lines=True),
        "parquet": lambda: pd.read_parquet(path),
        "xlsx": lambda: pd.read_excel(path, **as_written).replace("_x000D_", "\r", regex=True),
    }[ending]()
    if ending == "xlsx":  # It is a number there, and pandas ignores the format that shows its 0.
        records = pd.DataFrame(records).replace("1.10", "1.1").to_dict("records")
    assert theirs.to_dict("records") == records


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman"])
def test_a_legacy_encoding_is_guessed_and_reported(file, encoding, caplog):
    path = file(delimited([("text", "label"), *ROWS]).encode(encoding))
    assert rows_of(path) == ROWS == rows_of(path, dialect=Dialect(encoding=encoding))
    assert caplog.text.count(f"read as {encoding}") == 1


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Где моя посылка", "cp1251"),
        ("荷物はどこですか。二重に請求されました。返金をお願いします", "cp932"),
        ("It costs £5", "cp1252"),
    ],
)
def test_one_legacy_line_far_down(file, text, encoding):
    path = file(("text,label\n" + "plain words,a\n" * 25_000 + f"{text},b\n").encode(encoding))
    assert rows_of(path)[-1] == (text, "b")


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("header", [[], [("Anfrage", "Team")], [("0", "1")]])
@pytest.mark.parametrize("labels", ["ababab", "121212", "aaabbb", ["question", "comment"] * 3])
def test_a_header_is_told_from_a_row(file, separator, header, labels):
    rows = list(zip(TEXTS, labels, strict=True))
    assert rows_of(file(delimited(header + rows, delimiter=separator))) == rows


@pytest.mark.parametrize("text", ['"Never closed', '"Best" buy ever', 'a 5" nail'])
def test_a_csv_that_never_quotes(file, text):
    assert rows_of(file(f"text,label\n{text},a\nplain,b\n")) == [(text, "a"), ("plain", "b")]


@pytest.mark.parametrize("line", ['"Never closed,a', '"She said "no", twice",a', 'a,""b,"c"'])
@pytest.mark.parametrize("rest", ['plain,b\n"one, two",a\n', '"plain","b"\n' * 4])
def test_a_broken_line_among_quoted_ones_is_named(file, line, rest):
    with pytest.raises(InputError, match=r"line 2: its quotes are broken.*double each quote"):
        read_examples(file(f"text,label\n{line}\n{rest}"))


def test_backslashed_quotes(file):
    lines = ["label,text", 'a,"Two', r'lines, \"so\""', r'b,"C:\new, D:\\"', r"a,x\y"]
    expected = [('Two\nlines, "so"', "a"), ("C:\\new, D:\\", "b"), ("x\\y", "a")]
    assert rows_of(file("\n".join(lines))) == expected


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize(
    ("form", "labels"),
    [
        ("__label__{}\t{}", ["card fees", "late, lost"]),
        ("{1}\t__label__{0}", ["card fees", "post"]),
        ('__label__{},"{}"', ["a", "b"]),
        ('"__label__{}","{}"', ["a", "b"]),
        ("__label__{} , {}", ["1", "2"]),
        ('"__label__{} {} "', ["a", "b"]),
        ('__label__"{}" {}', ["card fees", "post"]),
        ("__label__{} {} __comment__check this", ["food,drink", "post"]),
    ],
)
def test_fasttext_as_it_is_written(file, form, labels, name):
    rows = list(zip(TEXTS, labels * 3, strict=True))
    assert rows_of(file("".join(form.format(y, x) + "\n" for x, y in rows), name)) == rows


@pytest.mark.parametrize(
    "more",
    [
        [("Start Date", "What went wrong?", "Which area?"), ['{"ImportId":"QID1"}'] * 3],
        [("", "Open-Ended Response", "Response")],
    ],
)
def test_a_surveys_further_headers(file, more):
    rows = [("StartDate", "Q1", "Q2"), *more, *((n, *row) for n, row in enumerate(ROWS))]
    assert rows_of(file(delimited(rows))) == ROWS


def test_options_settle_what_is_ambiguous(file):
    path = file('text,label\nw,a\nx,b\ny,a\nz,b\n"odd,a\n5",b\n')
    assert rows_of(path, dialect=Dialect(quotes="literal"))[4:] == [('"odd', "a"), ('5"', "b")]
    assert rows_of(path, dialect=Dialect(quotes="standard"))[4:] == [("odd,a\n5", "b")]
    path = file("text~label\none~a\n")
    dialect = Dialect(separator="~", header=False)
    assert rows_of(path, columns=Columns(1, label=2), dialect=dialect) == [
        ("text", "label"),
        ("one", "a"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        'label, text\na, one\nb, "two"\n',
        '"text","label"\n"1","one","a"\n"2","two","b"\n',
        "sep=;\ntext;label;;\none;a\ntwo;b;;;\n\x1a",
        "text,label\r\r\none,a\r\r\n\ufefftext,label\r\r\ntwo,b",
        "# made by hand, in May, 2024\n\ntext,label\none,a\ntwo,b\n",
    ],
)
def test_files_as_they_are_typed(file, text):
    assert rows_of(file(text)) == [("one", "a"), ("two", "b")]


def test_a_title_and_its_body_are_joined(file):
    rows = [(n % 2, f"Title {n}", f"A body that is a good deal longer, {n}") for n in range(6)]
    assert rows_of(file(delimited(rows)))[1] == (f"Title 1 {rows[1][2]}", "1")


def test_lines_that_start_with_their_label(file):
    rows = [(text, f"kind:{label}") for text, label in ROWS]
    assert rows_of(file("".join(f"{y} {x}\n" for x, y in rows), "a.txt")) == rows
    several = file("__label__a __label__b one\ntwo __label__a\nno label\n", "b.txt")
    assert rows_of(several) == [("one", ("a", "b")), ("two", ("a",))]


@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, world", "", '"Quoted" at first', "[urgent] yes, no", "Well, fine"],
        ["Help", "message, please", "yes, do"],
    ],
)
def test_plain_lines_are_not_split(file, lines):
    table = open_table(file("\n".join(lines), "a.txt"), use="predict")
    assert [row["text"] for _, row in table.read()] == lines


def test_workbook_cells_read_as_they_show_and_sheets_are_chosen(tmp_path):
    book = openpyxl.Workbook()
    for row in [("text", "label"), *(("a b", value) for value in (7, 1.1, 2.0, True, 2.5))]:
        book.active.append(row)
    for cell, form in [("B2", "000"), ("B3", "0.00"), ("B6", "0")]:
        book.active[cell].number_format = form
    book.create_sheet("Notes").append(["Made in May"])
    book.save(path := tmp_path / "a.xlsx")
    assert [label for _, label in rows_of(path)] == ["007", "1.10", "2", "TRUE", "2.5"]
    for row in [("text", "label"), ("c", "d")]:
        book["Notes"].append(row)
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        read_examples(path)
    assert rows_of(path, dialect=Dialect(sheet=2)) == [("c", "d")]


@given(st.lists(st.text("'=@+-1. a", min_size=1).filter(str.strip), min_size=1, max_size=5))
def test_escaped_cells_read_back_unchanged(folder, texts):
    rows = [{"text": text, "prediction": "a"} for text in texts]
    save_table(Table.of("rows", "csv", ["text", "prediction"], rows), OutputFile(folder / "e.csv"))
    assert read_examples(folder / "e.csv", Columns(label="prediction")).texts == texts


def test_formulas_stay_text_in_a_workbook_and_in_csv(tmp_path):
    workbook = OutputFile(tmp_path / "a.xlsx")
    texts = ["=1+1", "@SUM(A1)", "#N/A", "007", "-5"]
    table = Table.of("rows", "csv", ["=text"], [{"=text": text} for text in texts])
    save_table(table, workbook)
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert [(c.value, c.data_type) for c in cells] == [
        *((text, "s") for text in ["=text", *texts[:-1]]),
        (-5, "n"),
    ]
    save_table(table, OutputFile(tmp_path / "a.csv"))
    assert (tmp_path / "a.csv").read_text().split() == ["'=text", "'=1+1", "'@SUM(A1)", *texts[2:]]
    with pytest.raises(InputError, match="32,767"):
        save_table(Table.of("rows", "csv", ["a"], [{"a": "x" * 40_000}]), workbook)
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"].value == "=1+1"


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.json"])
def test_a_very_long_text(tmp_path, name):
    rows = [{"text": "word, and more\n" * 100_000, "label": "a"}, {"text": "short", "label": "b"}]
    save_table(Table.of("rows", "csv", ["text", "label"], rows), OutputFile(tmp_path / name))
    assert rows_of(tmp_path / name) == [tuple(row.values()) for row in rows]


def test_limits(file, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FIELD", 300_000)
    monkeypatch.setattr(limits, "FREE_BYTES", 2_000_000)
    long = "x" * 600_000
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(5_000_000))
    shared = pa.DictionaryArray.from_arrays([0] * 3000, ["x" * 1000])
    parquet.write_table(pa.table({"text": shared, "label": shared}), tmp_path / "a.parquet")
    cases = [
        (file(f"text,label\n{long},a\n"), "line 2: a field or line is longer"),
        (file('text,label\n"' + "a line\n" * 90_000 + '",a', "b.csv"), "line 2: .*field .*limit"),
        (file(f'{{"text": "{long}", "label": 1}}', "a.json"), "field or line is longer"),
        (file('{"text": "a", "more": ' + "[" * 65 + "]" * 65 + "}", "b.json"), "nested deeper"),
        (file("text," * 30_000, "wide.csv"), "columns"),
        (file(gzip.compress(b"a b,c\n" * 10**6), "a.csv.gz"), "expands to more"),
        (tmp_path / "a.xlsx", "expands to more"),
        (tmp_path / "a.parquet", "expands to more"),
    ]
    for path, message in cases:
        with pytest.raises(InputError, match=message):
            read_examples(path)


def test_labels_that_look_like_ids_or_prose(file, caplog):
    ids = read_examples(file("text,label\n" + "".join(f"a b,{n}\n" for n in range(10_001))))
    assert "looks like an id" in caplog.text
    with pytest.raises(InputError, match="the limit is 10,000"):
        training_classes(ids)
    read_examples(file("text,label\n" + "".join(f"a,it broke on day {n}\n" for n in range(30))))
    assert "looks like free text" in caplog.text


def seeds(folder):
    """A sound file of each format, by name."""
    frame = pd.DataFrame([*ROWS, ('a "b"\nc', "a")], columns=["text", "label"])
    frame.to_parquet(folder / "seed.parquet", compression=None)
    frame.to_excel(folder / "seed.xlsx")
    texts = {"csv": frame.to_csv(), "tsv": frame.to_csv(sep="\t", header=False, index=False)}
    texts |= {f"{shape}.json": write(frame) for shape, write in _JSON_SHAPES.items()}
    texts["txt"] = "".join(f"__label__{y} {x}\n" for x, y in ROWS)
    found = {f"a.{ending}": text.encode() for ending, text in texts.items()}
    found |= {
        "a.csv.gz": gzip.compress(found["a.csv"], mtime=0),
        "a": texts["csv"].encode("utf-16"),
    }
    return found | {f"a.{e}": (folder / f"seed.{e}").read_bytes() for e in ("parquet", "xlsx")}


def mutated(data, draw):
    data = bytearray(data)
    pieces = [
        *(bytes([byte]) for byte in b'",\t\n\r{}[]:;\\\0\xff1 '),
        b"null",
        b"text",
        b"[]",
        b"{}",
    ]
    for _ in range(draw.choice([1, 1, 2, 5, 20])):
        start = draw.randrange(len(data) + 1)
        other = draw.randrange(len(data) + 1)
        new = draw.choice([draw.choice(pieces), draw.randbytes(1), b"", data[other : other + 30]])
        data[start : start + draw.choice([0, 1, 1, len(new), 9, 400])] = new
    return bytes(data)


def fuzz(folder, rounds, seed=0):
    """Returns how many damaged files were read, and how many refused."""
    draw, outcomes = random.Random(seed), [0, 0]
    for name, data in [*seeds(folder).items()] * rounds:
        path = folder / draw.choice([name, name, "a.txt"])
        path.write_bytes(mutated(data, draw))
        try:
            outcomes[0] += len(read_examples(path)) > 0
        except InputError as error:
            assert path.name in str(error)
            outcomes[1] += 1
    return outcomes


@pytest.mark.slow
def test_damaged_files_give_rows_or_our_own_error(tmp_path):
    read, refused = fuzz(tmp_path, 100)
    assert min(read, refused) > 100
