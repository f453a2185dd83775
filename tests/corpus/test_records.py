import gzip
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from spacy.vocab import Vocab

from conll_ner.corpus.docs import make_doc
from conll_ner.runtime.errors import UserError

TEXT = "Ada Núñez left Oslo."
SPANS = [(0, 9, "PER"), (15, 19, "LOC")]
ENTITIES = [("Ada Núñez", "PER"), ("Oslo", "LOC")]
TOKENS = ["Ada", "Núñez", "left", "Oslo", "."]
NAMES = ["O", "B-PER", "I-PER", "B-LOC"]
NUMBERED = {"tokens": TOKENS, "ner_tags": [1, 2, 0, 3, 0], "pos_tags": [4] * 5}


def to_jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def build_values(spans, text=TEXT):
    return [{"start": s, "end": e, "text": text[s:e], "labels": [x]} for s, e, x in spans]


def build_annotation(spans, **fields):
    return {
        "result": [{"type": "labels", "value": value} for value in build_values(spans)],
        **fields,
    }


RECORDS = {
    "hugging face": {"id": "0", "tokens": TOKENS, "ner_tags": [NAMES[i] for i in (1, 2, 0, 3, 0)]},
    "token spans": {"tokens": TOKENS, "spans": [[0, 2, "PER"], [3, 4, "LOC"]]},
    "prodigy": {
        "text": TEXT,
        "tokens": [{"text": "Ada", "start": 0, "end": 3, "id": 0}],
        "spans": [{"start": s, "end": e, "token_start": 0, "label": x} for s, e, x in SPANS],
        "answer": "accept",
    },
    "doccano": {"id": 1, "text": TEXT, "label": SPANS, "Comments": []},
    "through pandas": {"text": TEXT, "label": [[float(s), str(e), x] for s, e, x in SPANS]},
    "older doccano": {"id": 1, "data": TEXT, "label": SPANS},
    "doccano with relations": {
        "text": TEXT,
        "entities": [
            {"id": s, "label": x, "start_offset": s, "end_offset": e} for s, e, x in SPANS
        ],
        "relations": [],
    },
    "label studio": {
        "id": 1,
        "annotations": [build_annotation(SPANS)],
        "predictions": [build_annotation([(0, 3, "ORG")])],
        "data": {"review": TEXT},
    },
    "label studio's short form": {"text": TEXT, "id": 1, "my field": build_values(SPANS)},
    "stockmark": {
        "text": TEXT,
        "entities": [{"name": TEXT[s:e], "span": [s, e], "type": x} for s, e, x in SPANS],
    },
    "spacy 2": [TEXT, {"entities": SPANS}],
}
SERIALIZERS = {
    "lines": lambda record: to_jsonl(record, record),
    "on windows": lambda record: (
        "\ufeff" + to_jsonl(record, record).replace("\n", " \r\n\r\n").strip()
    ),
    "list": lambda record: json.dumps([record, record], ensure_ascii=False),
    "indented": lambda record: json.dumps([record, record], indent=2),
    "wrapped": lambda record: json.dumps({"classes": ["PER"], "annotations": [record, record]}),
}


@pytest.mark.parametrize("save", SERIALIZERS)
@pytest.mark.parametrize("tool", RECORDS)
def test_each_tools_export_is_read_with_no_options(reader, tool, save):
    assert reader.read_entities(SERIALIZERS[save](RECORDS[tool]), "export.json") == ENTITIES * 2


def test_json_is_detected_by_its_content_and_a_bracket_by_its_tag(reader):
    assert reader.read_entities(to_jsonl(RECORDS["doccano"]), "export.txt") == ENTITIES
    assert reader.read_entities('[ O\n{ O\n" O\nAda B-PER\n') == [("Ada", "PER")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.txt", "\r\n".join(NAMES)),
        ("label.json", json.dumps({name: NAMES.index(name) for name in sorted(NAMES)})),
        (
            "dataset_info.json",
            json.dumps({"features": {"ner_tags": {"feature": {"names": NAMES}}}}),
        ),
    ],
)
def test_numbered_tags_take_their_names_from_a_file_beside_them(reader, name, content):
    (name_file := reader.directory / name).write_text(content)
    try:
        assert reader.read_entities(to_jsonl(NUMBERED), "a.jsonl") == ENTITIES
    finally:
        name_file.unlink()


@pytest.mark.parametrize("tool", ["hugging face", "token spans"])
def test_sentences_with_one_document_id_form_an_article(reader, tool):
    records = [RECORDS[tool] | {"document_id": number} for number in (0, 1, 0)]
    assert list(map(len, reader.read(to_jsonl(*records), "a.jsonl"))) == [2, 1]


@given(
    st.text("ab-. \n'é😀\u00a0", min_size=1, max_size=30), st.sets(st.integers(0, 30), min_size=2)
)
def test_any_offsets_keep_the_text_and_every_span(reader, text, boundaries):
    edges = sorted(border for border in boundaries if border <= len(text))
    spans = [(s, e, "X") for s, e in pairwise(edges) if text[s:e].strip()]
    record = {
        "text": f"{text} z",
        "spans": build_values([*spans, (len(text) + 1, len(text) + 2, "X")], f"{text} z"),
    }
    (article,) = reader.read(to_jsonl(record), "a.jsonl")
    doc = make_doc(Vocab(), article)
    assert doc.text == record["text"]
    assert [entity.text for entity in doc.ents] == [
        item["text"].strip() for item in record["spans"]
    ]


def test_an_offset_inside_a_token_splits_it_and_is_noted(reader):
    ((sentence,),) = reader.read(
        "\n" + to_jsonl({"text": "the Oslofjord", "label": [[4, 8, "LOC"]]}), "a.jsonl"
    )
    assert (sentence.words, reader.get_note_lines("Split a token")) == (
        ["the", "Oslo", "fjord"],
        [2],
    )


@pytest.mark.parametrize("quoted", [True, False])
@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("😀😀 in Oslo now", 8),
        ("😀😀 in Oslo now", 6),
        ("Nu\u0301n\u0303ez: Oslo now", 7),
        ("a\r\nb\r\nin Oslo now", 7),
    ],
)
def test_offsets_as_a_browser_counts_them_are_read(reader, text, start, quoted):
    span = {"start": start, "end": start + 4, "label": "LOC"} | ({"text": "Oslo"} if quoted else {})
    assert reader.read_entities(to_jsonl({"text": text, "spans": [span]}), "a.jsonl") == [
        ("Oslo", "LOC")
    ]
    assert reader.get_note_lines("Repaired") == [1] * (start != 6)


def test_unaccepted_records_are_skipped_and_noted(reader):
    good, task = RECORDS["prodigy"], RECORDS["label studio"]
    assert (
        len(
            reader.read(
                to_jsonl(good, good | {"answer": "reject"}, good | {"answer": "ignore"}), "a.jsonl"
            )
        )
        == 1
    )
    assert reader.get_note_lines("not accepted") == [2, 3]
    tasks = [
        task | {"annotations": [], "predictions": []},
        task | {"annotations": [build_annotation(SPANS, was_cancelled=True)], "predictions": []},
        task
        | {
            "annotations": [build_annotation(SPANS[:1], ground_truth=True), build_annotation(SPANS)]
        },
        task | {"annotations": [build_annotation([])], "data": {"review": "It rains."}},
    ]
    assert [len(article[0].entities) for article in reader.read(json.dumps(tasks), "a.json")] == [
        1,
        0,
    ]
    assert reader.get_note_lines("no annotation") == ["1, record 1", "1, record 2"]
    assert reader.get_note_lines("several annotations") == ["1, record 3"]


def test_a_binary_annotation_leaves_other_tokens_unannotated(reader):
    (article,) = reader.read(
        to_jsonl({"text": TEXT, "spans": build_values(SPANS[1:]), "_view_id": "ner"}), "a.jsonl"
    )
    assert [token.ent_iob_ for token in make_doc(Vocab(), article)] == ["", "", "", "B", ""]


def test_overlaps_are_refused_unless_the_longest_is_asked_for(reader):
    content = to_jsonl({"text": TEXT, "label": [*SPANS, SPANS[1], (0, 3, "FIRST")]})
    with pytest.raises(
        UserError, match=r"'Ada' \(FIRST\) overlaps 'Ada Núñez'.*--overlaps longest"
    ):
        reader.read(content, "a.jsonl")
    assert reader.read_entities(content, "a.jsonl", overlaps="longest") == ENTITIES
    assert reader.get_note_lines("overlaps a longer") == reader.get_note_lines("duplicate") == [1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (to_jsonl(RECORDS["doccano"]) + '{"text": "cut', "line 2: this is not JSON"),
        (json.dumps([RECORDS["doccano"]])[:-1], "line 1: this is not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "no records"),
        ("[1]", "record 1: 1 is not a record"),
        (to_jsonl(NUMBERED), "line 1: the tags are numbers.*--tag-names"),
        (to_jsonl(RECORDS["hugging face"] | {"tokens": ["Ada"]}), "1 tokens, but 5 ner_tags"),
        (to_jsonl(RECORDS["hugging face"], {"id": 2}), "line 2: 'tokens' is None"),
        (to_jsonl({"tokens": TOKENS, "spans": [[1, 1, "X"]]}), "does not fit 5 tokens"),
        (to_jsonl({"text": TEXT}), "no record has an entity"),
        (
            to_jsonl({"text": TEXT, "label": [[15, 99, "LOC"]]}),
            "runs past the text's 20 characters",
        ),
        (to_jsonl({"text": TEXT, "label": [[0, 2.5, "PER"]]}), "is not a span"),
        (
            to_jsonl({"text": f"So {TEXT}", "spans": build_values(SPANS)}),
            "cover 'So Ada Nú', and not",
        ),
        (to_jsonl({"text": TEXT, "label": [[15, 18, "LOC"]]}) * 3, "add 1 to each"),
        (to_jsonl({"text": TEXT, "label": SPANS, "entities": SPANS}), "each hold spans"),
        (to_jsonl({"text": "Ada \ud83d", "label": [[0, 3, "PER"]]}), "half an emoji"),
        (to_jsonl({"text": "a " * 500_001, "label": [[0, 1, "X"]]}), "limit is 1,000,000"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_its_file_and_line(reader, content, message):
    with pytest.raises(UserError, match=rf"a\.jsonl.*{message}"):
        reader.read(content, "a.jsonl")


JSON = st.recursive(
    st.none() | st.integers(-1, 9) | st.sampled_from(["Ada Lee", "O", "B-X", ""]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                [
                    "text",
                    "tokens",
                    "ner_tags",
                    "pos_tags",
                    "spans",
                    "data",
                    "annotations",
                    "result",
                    "value",
                    "labels",
                    "start",
                    "end",
                ]
            ),
            inner,
        )
    ),
)


@given(st.sampled_from([item for item in RECORDS.values() if isinstance(item, dict)]), st.data())
def test_a_damaged_record_is_read_or_refused_but_never_crashes(reader, record, data):
    damaged = record | {data.draw(st.sampled_from(sorted(record))): data.draw(JSON)}
    try:
        articles = reader.read(to_jsonl(*data.draw(st.permutations([record, damaged]))), "a.jsonl")
    except UserError as error:
        assert "a.jsonl" in str(error)
    else:
        assert all(len(make_doc(Vocab(), article)) for article in articles)


def test_japanese_keeps_every_entity(reader, shared_data):
    assert (
        len(reader.read_entities((shared_data / "stockmark/ner.json").read_bytes(), "a.json"))
        == 13_185
    )
    assert any("--lang" in note for note in reader.notes)


def test_a_gzip_suffix_may_have_any_letter_case(reader):
    content = to_jsonl(RECORDS["doccano"])
    assert reader.read(gzip.compress(content.encode()), "a.JSONL.GZ") == reader.read(
        content, "a.jsonl"
    )
