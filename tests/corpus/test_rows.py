import csv
import gzip
import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conll_ner.corpus.formats import read_documents
from conll_ner.corpus.input_file import InputFile, ReadOptions
from conll_ner.corpus.rows import readers
from conll_ner.corpus.rows.row import Row, RowFormat
from conll_ner.corpus.rows.sources import find_sources, read_rows

TEXTS = ['Zoë said "no", twice;\nthen left', "Oslo"]
CSV = 'id,text\n1,"Zoë said ""no"", twice;\nthen left"\n2,Oslo\n'
JSONL = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in TEXTS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Return a function that gives the valid rows of a file, and the errors about the others."""
    directory = tmp_path_factory.mktemp("rows")

    def read(name, content, **options):
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        rows = list(read_rows(find_sources([directory / name], **options)[0]))
        errors = [str(row).rpartition(name)[2] for row in rows if not isinstance(row, Row)]
        return [row for row in rows if isinstance(row, Row)], errors

    return read


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", CSV, {}),
        ("a.CSV", "\ufeff" + CSV.replace("\n", "\r\n").replace(";\r", ";"), {}),
        ("a.csv", 'sep=;\nid;Text;\n1;"Zoë said ""no"", twice;\nthen left";\n;;\n2;Oslo;', {}),
        ("a.csv", f"Export of 3 May,\n\n{CSV}id,text\n", {}),
        ("a.csv", 'text\n"Zoë said ""no"", twice;\nthen left"\n\nOslo', {}),
        ("a.tsv", 'text\tid\n"Zoë said ""no"", twice;\nthen left"\t1\nOslo\n', {}),
        ("a.csv", CSV.replace("text", "Body "), {"column": "body"}),
        ("a.csv", CSV.encode("cp1252"), {"encoding": "cp1252"}),
        ("a.txt", CSV.encode("utf-16"), {"encoding": "utf-16", "row_format": RowFormat.CSV}),
        ("a.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n\ufeff"), {}),
        ("a.jsonl.gz", gzip.compress(JSONL.encode()), {}),
        ("a.JSONL.GZ", gzip.compress(JSONL.encode()), {}),
        ("a.jsonl", JSONL.replace("\n", "\r"), {}),
        ("a.json", json.dumps([{"text": text} for text in TEXTS], indent=2), {}),
        ("a.csv", CSV.replace("id,", "id, ").replace("1,", "1, ").replace("2,", "2, "), {}),
        ("a.csv", CSV.replace("id,", '"row\nid",'), {}),
        ("export", "\n" + JSONL, {}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_a_file_gives_the_same_texts_however_it_was_saved(read, name, content, options):
    rows, errors = read(name, content, **options)
    assert ([row.text for row in rows], errors) == (TEXTS, [])


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("a.jsonl", b'{"text": "cut', "this is not JSON"),
        ("a.jsonl", b'"text"', "this is not an object"),
        ("a.jsonl", b'{"body": "a"}', "there is no 'text' among ['body']"),
        ("a.jsonl", b'{"text": 5}', "'text' is 5"),
        ("a.jsonl", b'{"text": "a", "name": "Zo\xeb"}', "this is not UTF-8"),
        ("a.jsonl", b"[" * 100_000, "this JSON is nested too deeply"),
        ("a.csv", b"2,Oslo, Norway", "3 cell(s), where the header has 2"),
        ("a.csv", b"2,a\0", "it has a zero byte"),
        ("a.csv", b"2", "1 cell(s)"),
        ("a.csv", b'2,"never closed', "its quotation marks do not pair up"),
        ("a.csv", b"2,Zo\xeb", "this is not UTF-8"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_bad_row_is_reported_and_affects_no_other(read, name, line, message):
    head, good = (b"id,text", b"1,ok") if name == "a.csv" else (b"", b'{"text": "ok"}')
    rows, (error,) = read(name, b"\n".join([head, good, line, good, good]))
    assert [(row.line, row.text) for row in rows] == [(2, "ok"), (4, "ok"), (5, "ok")]
    assert error.startswith(f", line 3: {message}")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,body\n1,text\n2,a", "there is no 'text' among ['id', 'body']"),
        ("a.csv", CSV.encode("utf-16"), "--encoding"),
        ("a.json", '[\n  {"text": a}\n]', "line 2: this is not JSON"),
        ("a.txt", b"One\ntwo\nZo\xeb", ", line 3: this is not UTF-8"),
        ("a.parquet", b"PAR1", "not valid Parquet"),
        ("a.jsonl.gz", b"not gzip", "cannot read it"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_bad_file_gets_one_message(read, name, content, message):
    rows, (error,) = read(name, content)
    assert not rows
    assert message in error


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("title", ["", "Export of 3 May\n\n", "sep=;\n"])
@pytest.mark.parametrize(
    ("suffix", "encoding", "newline"),
    [(".csv", "utf-8-sig", "\r\n"), (".CSV.GZ", "utf-16", "\n"), (".tsv", "cp1252", "\r")],
)
def test_tag_and_convert_read_the_same_cells(tmp_path, separator, title, suffix, encoding, newline):
    tokens = [("Zoë", "B-PER"), ('a,;|"b', "O"), ("text", "O"), ("New York", "B-LOC")]
    csv.writer(table := io.StringIO(), delimiter=separator).writerows([("Text", "Tag"), *tokens])
    content = newline.join((title + table.getvalue()).splitlines()).encode(encoding)
    path = tmp_path / f"a{suffix}"
    path.write_bytes(gzip.compress(content) if suffix.endswith("GZ") else content)
    rows = read_rows(find_sources([path], encoding=encoding)[0])
    ((sentence,),) = read_documents(InputFile(path, ReadOptions(encoding=encoding)))
    assert [row.text for row in rows] == sentence.words == [word for word, _ in tokens]


def test_where_no_comma_needs_them_quotes_are_text(read):
    assert read("a.csv", 'text\n"No," she said, twice')[0][0].text == '"No," she said, twice'
    assert read("a.tsv", 'id\ttext\n1\t"No," she said')[0][0].text == '"No," she said'


@given(st.lists(st.lists(st.text('a "', max_size=5), min_size=2, max_size=2), max_size=6))
def test_unquoted_tsv_keeps_every_row(read, table):
    lines = (f"{index}\t{text}\t{note}\n" for index, (text, note) in enumerate(table))
    rows, errors = read("a.tsv", "id\ttext\tnote\n" + "".join(lines))
    assert ([row.fields["id"] for row in rows], errors) == (list(map(str, range(len(table)))), [])


@pytest.mark.parametrize("template", ["{id}\t{text}\n", "{text}\t{id}\r\n\r\n"])
def test_quotation_marks_in_unquoted_tsv_are_text(read, template):
    texts = ['"Go, said Ada.', "Li left.", 'Bo said no"', '"Yes"', ' "a" and "b"']
    lines = [template.format(id=index, text=text) for index, text in enumerate(["text", *texts])]
    rows, errors = read("a.tsv", "".join(lines))
    assert ([row.text for row in rows], errors) == (texts, [])


def test_cells_keep_spaces_line_endings_and_inner_byte_order_marks(read):
    (row,), _ = read("a.csv", 'text,code\r\n" a\r\nb\r\ufeffc\n",  007 \r\n')
    assert row.fields == {"text": " a\r\nb\r\ufeffc\n", "code": "  007 "}
    assert [row.text for row in read("a.csv", 'text\n""\n\n Oslo')[0]] == ["", " Oslo"]


def test_every_line_ending_ends_a_line(read):
    rows, _ = read("a.txt", " a\r\nb\r\rc\n", row_format=RowFormat.LINES)
    assert [(row.line, row.text) for row in rows] == [(1, " a"), (2, "b"), (3, ""), (4, "c")]


def test_parquet_columns_with_one_name_are_all_kept(read):
    pq.write_table(pa.table([["a"], [1], [2]], ["text", "n", "n"]), content := io.BytesIO())
    assert read("a.parquet", content.getvalue())[0][0].fields == {"text": "a", "n": 1, "n 3": 2}


def test_columns_with_one_name_or_none_are_all_kept(read):
    (row,), _ = read("a.csv", ",text,a,a\n0,Oslo,1,2")
    assert row.fields == {"column 1": "0", "text": "Oslo", "a": "1", "a 4": "2"}


def test_an_overlong_line_is_skipped_whole(read, monkeypatch):
    monkeypatch.setattr("conll_ner.corpus.records.text.MAX_ROW_LENGTH", 20)
    rows, errors = read(
        "a.txt", f"{'x' * 70}\nOslo\n\n{'y' * 20}\nLima", row_format=RowFormat.LINES
    )
    assert [(row.line, row.text) for row in rows] == [(2, "Oslo"), (3, ""), (5, "Lima")]
    assert [message[:8] for message in errors] == [", line 1", ", line 4"]


CELLS = st.text('ab ,;"\t\r\né😀', max_size=8).map(lambda text: f"{text}x")


@given(st.lists(st.tuples(CELLS, CELLS), max_size=5), st.sampled_from(",;\t|"), st.booleans())
def test_csv_writer_output_round_trips(read, table, separator, quote_all):
    if separator == "\t" and not quote_all:  # a cell with tabs and line breaks can look like rows
        table = [tuple(cell.replace("\t", " ") for cell in row) for row in table]
    writer = csv.writer(content := io.StringIO(), delimiter=separator, quoting=int(quote_all))
    writer.writerows([("note", "text"), *table])
    rows, errors = read("a.csv", content.getvalue())
    assert ([tuple(row.fields.values()) for row in rows], errors) == (table, [])


@given(st.text("ab \r\n", max_size=200))
def test_a_long_text_is_split_into_rows_with_offsets_and_lines(read, text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(readers, "MAX_DOCUMENT_LENGTH", 30)
        rows, _ = read("a.txt", text)
    assert "".join(row.text for row in rows) == text
    for row in rows:
        assert len(row.text) <= 30
        assert text.startswith(row.text, row.offset)
        assert row.line == 1 + len(re.findall("\r\n?|\n", text[: row.offset]))


def test_parquet_rows_are_counted_and_their_values_fit_json(read):
    times = pa.array([1, 2, 3], pa.timestamp("ns"))
    table = {"text": ["a", None, "c"], "at": times, "x": [float("nan")] * 3, "raw": [b"\xff"] * 3}
    pq.write_table(pa.table(table), content := io.BytesIO())
    rows, errors = read("a.parquet", content.getvalue())
    assert errors == [", row 2: 'text' is null. Give a string."]
    assert rows[1].fields["at"] == "1970-01-01 00:00:00.000000003"
    assert json.loads(json.dumps(rows[1].fields, allow_nan=False))["x"] is None
    assert "holds bytes" in read("a.parquet", content.getvalue(), column="raw")[1][0]


def test_a_directory_gives_its_files_in_order_and_names_what_it_skips(tmp_path):
    for name in ("b/c.md", "a.txt", ".git/d.txt", "._a.txt", "e.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    sources, skipped = find_sources([tmp_path])
    assert [source.path.name for source in sources] == ["a.txt", "c.md"]
    assert skipped == [tmp_path / "e.png"]
