import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conll_ner.runtime.errors import UserError

NAMES = ["Zoë Müller", "Oslo", "Ørsted", "Москва", "Ada Lee"]
FILLERS = ["with", "😀😀 towards", "déjà", "👩‍🚒 near", "then\r\nfrom", "cafe\u0301s"]
LENGTHS = {
    "characters": len,
    "utf-16": lambda text: len(text.encode("utf-16-le")) // 2,
    "bytes": lambda text: len(text.encode()),
}
ROWS = st.lists(
    st.lists(st.tuples(st.sampled_from(FILLERS), st.sampled_from(NAMES)), min_size=1, max_size=3),
    min_size=3,
    max_size=5,
)


def build_export(rows, unit="characters", origin=0, is_inclusive=False, is_quoted=False):
    """Return JSONL in the given convention, and its entities."""
    lines, length = [], LENGTHS[unit]
    for number, pairs in enumerate(rows):
        text, spans = f"Text {number} says", []
        for filler, name in pairs:
            text += f" {filler} {name}"
            start, end = length(text) - length(name) + origin, length(text) + origin - is_inclusive
            spans.append(
                {"start": start, "end": end, "label": "X"} | ({"text": name} if is_quoted else {})
            )
        lines.append(json.dumps({"text": f"{text} yesterday evening.", "spans": spans}))
    return "\n".join(lines), [(name, "X") for pairs in rows for _, name in pairs]


@settings(max_examples=60)
@given(ROWS, st.sampled_from(sorted(LENGTHS)), st.integers(0, 1), st.booleans(), st.booleans())
def test_any_convention_is_read_or_refused_with_an_option_that_reads_it(
    reader, rows, unit, origin, is_inclusive, is_quoted
):
    content, expected = build_export(rows, unit, origin, is_inclusive, is_quoted)
    option = unit + ",from-1" * origin + ",inclusive" * is_inclusive
    assert reader.read_entities(content, "a.jsonl", offsets=option) == expected
    try:
        entities = reader.read_entities(content, "a.jsonl", skip_invalid=True)
    except UserError as error:
        assert unit == "bytes" or origin or is_inclusive
        option = str(error).partition("Convert with --offsets ")[2].split()[0].rstrip(".,")
        entities = reader.read_entities(content, "a.jsonl", offsets=option)
    assert entities == expected


@pytest.mark.parametrize(
    ("convention", "message"),
    [
        ({"origin": 1}, "count from 1.*--offsets from-1"),
        ({"is_inclusive": True}, "have inclusive ends.*--offsets inclusive"),
        ({"unit": "bytes"}, "count bytes of UTF-8.*--offsets bytes"),
        ({"origin": -4}, "shifted by -4 characters"),
        ({"origin": 12}, "spans start inside a word"),
    ],
)
def test_a_refusal_names_the_convention(reader, convention, message):
    content, _ = build_export([[("déjà", name)] for name in NAMES], **convention)
    with pytest.raises(UserError, match=rf"a\.jsonl, line 1: .*{message}"):
        reader.read(content, "a.jsonl", skip_invalid=True)


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("Today Marta Quill travels", [[9, 20, "X"]]),
        ("<b>Marta Quill lives in Oslo", [[0, 11, "X"], [21, 25, "X"]]),
    ],
)
def test_one_shifted_record_is_invalid(reader, text, spans):
    content, expected = build_export([[("with", name)] for name in NAMES * 2][:9])
    content += "\n" + json.dumps({"text": text, "label": spans})
    with pytest.raises(UserError, match=r"line 10: .*Qu.*Its spans cut words"):
        reader.read(content, "a.jsonl")
    assert reader.read_entities(content, "a.jsonl", skip_invalid=True) == expected


@pytest.mark.parametrize("span", [[4, 8, "X"], [3, 7, "X"]])
def test_one_span_that_cuts_a_word_is_unannotated(reader, span):
    content, expected = build_export([[("with", name)] for name in NAMES * 2][:9])
    content += "\n" + json.dumps({"text": "To Quito by bus", "label": [span]})
    *_, (sentence,) = articles = reader.read(content, "a.jsonl")
    assert (len(articles), sentence.entities, sentence.unknown) == (len(expected) + 1, [], (1,))
    assert reader.get_note_lines("cuts a word") == [10]
    assert len(reader.read_entities(content, "a.jsonl", offsets="exact")) == len(expected) + 1


def test_parts_of_words_are_read_where_they_are_normal_or_declared(reader):
    korean = {"text": "서울에 갔다 부산에 갔다", "label": [[0, 2, "LOC"], [7, 9, "LOC"]]}
    assert reader.read_entities(json.dumps(korean), "a.jsonl") == [("서울", "LOC"), ("부산", "LOC")]
    german = json.dumps({"text": "Oslos und Roms Museen", "label": [[0, 4, "X"], [10, 13, "X"]]})
    with pytest.raises(UserError, match="--offsets exact"):
        reader.read(german, "a.jsonl")
    assert reader.read_entities(german, "a.jsonl", offsets="exact") == [("Oslo", "X"), ("Rom", "X")]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([{"text": "😀今天李明在家", "label": [[4, 6, "X"]], "Comments": []}], ["李明"]),
        ([{"text": "😀今天李明在家", "label": [[3, 5, "X"]]}], ["李明"]),
        ([{"text": "😀 in Oslo now", "label": [[5, 9, "X"]], "Comments": []}], ["Oslo"]),
        ([{"text": "👩‍🚒 in Oslo now", "label": [[5, 9, "X"]], "Comments": []}], ["Oslo"]),
        (
            [
                {"text": "😀今天李明在家", "label": [[4, 6, "X"]]},
                {"text": "😀去北京", "label": [[3, 5, "X"]]},
            ],
            ["李明", "北京"],
        ),
    ],
)
def test_the_unit_follows_the_text_then_the_file_then_the_format(reader, records, expected):
    entities = reader.read_entities(json.dumps(records), "a.json")
    assert [text for text, _ in entities] == expected


@settings(max_examples=60)
@given(ROWS, st.booleans())
def test_utf16_offsets_survive_a_later_conversion_of_accents_and_line_endings(
    reader, rows, is_quoted
):
    def compose(text):
        return unicodedata.normalize("NFC", text).replace("\r\n", "\n")

    rows = [[(compose(filler), name) for filler, name in pairs] for pairs in rows]
    content, expected = build_export(rows, "utf-16", is_quoted=is_quoted)
    records = [json.loads(line) | {"Comments": []} for line in content.splitlines()]
    for record in records:
        record["text"] = unicodedata.normalize("NFD", record["text"]).replace("\n", "\r\n")
    entities = reader.read_entities(json.dumps(records), "a.json")
    assert [(compose(text), label) for text, label in entities] == expected


def test_inclusive_token_offsets_are_never_skipped_as_invalid(reader):
    records = [{"tokens": ["Ada", "Lee"], "spans": [[0, end, "X"]]} for end in (1, 0)]
    with pytest.raises(UserError, match=r"record 2: .*--offsets inclusive"):
        reader.read(json.dumps(records), "a.json", skip_invalid=True)
    entities = reader.read_entities(json.dumps(records), "a.json", offsets="inclusive")
    assert entities == [("Ada Lee", "X"), ("Ada", "X")]


def test_exclusive_ends_in_gliners_schema_are_never_skipped_as_invalid(reader):
    records = [{"tokenized_text": ["Ada", "saw", "Kim"], "ner": [[i, i + 1, "X"]]} for i in (0, 2)]
    with pytest.raises(UserError, match=r"record 2: .*exclusive ends.*--offsets exact"):
        reader.read(json.dumps(records), "a.json", skip_invalid=True)
    entities = reader.read_entities(json.dumps(records), "a.json", offsets="exact")
    assert entities == [("Ada", "X"), ("Kim", "X")]


def test_an_unknown_convention_is_refused(reader):
    with pytest.raises(UserError, match=r"--offsets is 'words'. Give at most one of characters"):
        reader.read("Ada B-PER\n", offsets="words")
