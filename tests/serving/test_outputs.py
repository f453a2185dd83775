import csv
import gzip
import io
import json
import re
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spacy
import srsly
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import DocBin, Span

from conll_ner.corpus.formats import read_articles
from conll_ner.corpus.rows.row import Row, RowSource
from conll_ner.runtime.confidence import get_score
from conll_ner.serving import batches
from conll_ner.serving.batches import TaggedRow
from conll_ner.serving.outputs.highlighted import write_text
from conll_ner.serving.outputs.parquet import write_parquet
from conll_ner.serving.outputs.records import write_csv
from conll_ner.serving.results import serialize_entities

TEXTS = [
    "😀 <b>Ada Okafor</b> & Li Wei left\nNew York. They like </p><img src=x> Oslo.",
    "",
    "# Siemens  pays.",
]
SOURCE = RowSource("-a", None, None)


@pytest.fixture
def tag(cli, monkeypatch, predict_directly):
    """A function that tags TEXTS into a file, and returns the expected entities."""
    monkeypatch.setattr(batches, "BATCH_COST", 1)
    srsly.write_jsonl("in.jsonl", [{"id": i, "text": text} for i, text in enumerate(TEXTS)])

    def tag(output):
        cli("tag", "in.jsonl", "-o", output)
        assert all(map(predict_directly, TEXTS[::2]))
        return list(map(predict_directly, TEXTS))

    return tag


def write_to_bytes(writer, *batches):
    writer(batches, file := io.BytesIO())
    return file.getvalue()


def make_entity(text, start, end, label="X"):
    return {"start": start, "end": end, "label": label, "text": text[start:end], "score": None}


def test_jsonl_can_be_gzipped(tag):
    expected = tag("new/out.jsonl.gz")
    lines = gzip.decompress(Path("new/out.jsonl.gz").read_bytes()).splitlines()
    assert [json.loads(line)["ents"] for line in lines] == expected


def test_spacy_reads_the_docbin(tag):
    expected = tag("out.spacy")
    docs = list(DocBin(store_user_data=True).from_disk("out.spacy").get_docs(spacy.vocab.Vocab()))
    assert [(doc.text, serialize_entities(doc)) for doc in docs] == list(
        zip(TEXTS, expected, strict=True)
    )
    assert get_score(docs[0].ents[0]) > 0
    assert docs[2][-2].pos_ == "VERB"
    assert json.loads(docs[2].user_data["fields"]) == {"id": 2}


def test_convert_reads_the_columns(tag):
    expected = [[(e["text"].split(), e["label"]) for e in spans] for spans in tag("out.conll")[::2]]
    articles = read_articles(Path("out.conll"))
    predicted = [[(s.words[a:b], x) for s in spans for a, b, x in s.entities] for spans in articles]
    assert [[("".join(w), x) for w, x in spans] for spans in predicted] == [
        [("".join(w), x) for w, x in spans] for spans in expected
    ]
    assert articles[1][0].words == ["#", "Siemens", "pays", "."]


def test_csv_has_a_row_for_each_entity(tag):
    expected = [
        (str(i), e["text"], e["start"]) for i, spans in enumerate(tag("o.csv")) for e in spans
    ]
    with Path("o.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [(r["id"], r["text"], int(r["start"])) for r in csv.DictReader(file)] == expected


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", "\r=1", "a;=1", 'a;"=1'])
def test_csv_cells_are_not_formulas(text):
    row = Row(SOURCE, 1, text, {"ID": text})
    content = write_to_bytes(
        write_csv, [TaggedRow(row, [make_entity(text, 0, 9, text)], None)]
    ).decode()
    for separator in ",;":
        cells = [c for r in csv.reader(io.StringIO(content, ""), delimiter=separator) for c in r]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert content.count("1") >= 4


def test_html_escapes_the_text(tag, browser):
    expected, page = tag("out.html"), browser.new_page()
    page.goto(Path("out.html").resolve().as_uri())
    assert page.locator("mark small").count() == sum(map(len, expected))
    assert page.locator("b, img").count() == 0
    page.evaluate("document.querySelectorAll('small').forEach(badge => badge.remove())")
    assert page.locator("p").all_text_contents() == TEXTS
    assert page.locator("mark").all_text_contents() == [
        e["text"] for spans in expected for e in spans
    ]


def test_terminal_output_has_colors_and_no_control_characters(monkeypatch):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    monkeypatch.delenv("NO_COLOR", raising=False)
    text = "\x1b[2JOslo\x07"
    write_text(
        [[TaggedRow(Row(SOURCE, 1, text, {}), [make_entity(text, 4, 8)], None)]], file := Terminal()
    )
    assert file.getvalue().decode() == "\ufffd[2J\x1b[1;36m[Oslo\x1b[22m X]\x1b[0m\ufffd\n"


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(1, 4)), max_size=5))
def test_marks_preserve_the_text_and_cover_only_entities(offsets):
    text = "abcdefghijkl"
    predicted = [
        make_entity(text, a, a + n) for a, n in sorted(offsets, key=lambda p: (p[0], -p[1]))
    ]
    output = write_to_bytes(
        write_text, [TaggedRow(Row(SOURCE, 1, text, {}), predicted, None)]
    ).decode()
    marked = []
    while inner := re.search(r"\[(\w+) X\]", output):
        marked.append(inner[1])
        output = output.replace(inner[0], inner[1])
    assert output == text + "\n"
    # A crossing entity is marked in parts, so count the marks over each character.
    assert sorted("".join(marked)) == sorted("".join(e["text"] for e in predicted))


def test_json_includes_nested_entities():
    doc = spacy.blank("en")("Bank of Lima")
    doc.ents = [Span(doc, 0, 3, "ORG")]
    doc.spans["entities"] = [Span(doc, 2, 3, "LOC"), *doc.ents]
    assert serialize_entities(doc) == [
        make_entity(doc.text, 0, 12, "ORG"),
        make_entity(doc.text, 8, 12, "LOC"),
    ]


def test_parquet_column_types_are_preserved(cli, predict_directly):
    table = pa.table(
        {
            "text": [TEXTS[0], TEXTS[2]],
            "at": pa.array([1, None], pa.timestamp("ns", "UTC")),
            "price": [Decimal("1.10"), None],
            "small": pa.array([1, 2], pa.int8()),
            "kind": pa.array(["a", "a"]).dictionary_encode(),
            "tags": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int32())),
        }
    )
    pq.write_table(table, "in.parquet")
    cli("tag", "in.parquet", "-o", "out.parquet")
    result = pq.read_table("out.parquet")
    assert result.drop_columns("ents").equals(pq.read_table("in.parquet"))
    assert result["ents"].to_pylist() == list(map(predict_directly, TEXTS[::2]))


@pytest.mark.parametrize("in_one_batch", [True, False])
@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([None, 1, 2.5], [None, 1, 2.5]),
        ([1, "a", None], ["1", "a", None]),
        ([True, 1.5], ["true", "1.5"]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([10**30, 1], [str(10**30), "1"]),
        ([{"a": 1}, {"b": "x"}], [{"a": 1, "b": None}, {"a": None, "b": "x"}]),
        ([{}, {}], ["{}", "{}"]),
        ([[], [1], "x"], ["[]", "[1]", "x"]),
        (["\ud83d"], ["\\ud83d"]),
    ],
)
def test_parquet_preserves_fields_of_mixed_types(values, stored, in_one_batch):
    rows = [TaggedRow(Row(SOURCE, 1, "", {"x": value}), [], None) for value in values]
    rows.append(TaggedRow(Row(SOURCE, 1, "", {"late": 1}), [], None))
    content = write_to_bytes(write_parquet, *([rows] if in_one_batch else ([row] for row in rows)))
    table = pq.read_table(io.BytesIO(content)).to_pydict()
    assert (table["x"], table["late"]) == ([*stored, None], [*[None] * len(values), 1])
