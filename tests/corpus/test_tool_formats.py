import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conll_ner.runtime.errors import UserError

TEXT = 'Ada Núñez left\r\n"Oslo".'
SPANS = [{"start": 0, "end": 9, "label": "PER"}, {"start": 17, "end": 21, "label": "LOC"}]
REGIONS = [
    {
        "start": s["start"],
        "end": s["end"],
        "text": TEXT[s["start"] : s["end"]],
        "labels": [s["label"]],
    }
    for s in SPANS
]
RESULT = [{"from_name": "label", "to_name": "body", "value": region} for region in REGIONS]
TRIPLES = [list(span.values()) for span in SPANS]
WRONG = [{"start": 10, "end": 14, "label": "MISC"}]
ENTITIES = [("Ada Núñez", "PER"), ("Oslo", "LOC")]
TOKENS = ["Ada", "Núñez", "left", "Oslo"]
FLAT_TASK = {"id": 1, "annotator": 2, "annotation_id": 3, "lead_time": 1.5, "updated_at": "2026"}


def transpose(items):
    return {key: [item[key] for item in items] for key in items[0]}


ANNOTATED = {
    "argilla 1": {"text": TEXT, "tokens": TOKENS, "annotation": SPANS, "prediction": WRONG},
    "argilla 1 through pandas": {
        "text": TEXT,
        "annotation": [[label, start, end] for start, end, label in TRIPLES],
        "prediction": None,
        "status": "Validated",
    },
    "argilla 1 feedback": {
        "text": TEXT,
        "ents": [{"user_id": "a", "value": transpose(SPANS), "status": "submitted"}],
        "ents-suggestion": transpose(WRONG),
    },
    "argilla 2 flat": {
        "id": "7",
        "status": "completed",
        "review": TEXT,
        "topic.responses": ["travel"],
        "ents.responses": [WRONG, SPANS, WRONG],
        "ents.responses.users": ["a", "b", "c"],
        "ents.responses.status": ["draft", "submitted", "discarded"],
        "ents.suggestion": WRONG,
        "ents.suggestion.agent": "model",
    },
    "argilla 2 nested": {
        "fields": {"review": TEXT},
        "status": "completed",
        "responses": {"ents": [{"value": SPANS, "user_id": "a"}]},
        "suggestions": {"ents": {"value": WRONG, "score": None}},
    },
    "dataturks": {
        "content": TEXT,
        "annotation": [
            {"label": r["labels"], "points": [r | {"end": r["end"] - 1}]} for r in REGIONS
        ],
    },
    "gliner": {"tokenized_text": TOKENS, "ner": [[0, 1, "PER"], [3, 3, "LOC"]]},
    "hugging face's columns": {"text": TEXT, "entities": transpose(SPANS), "prediction": WRONG},
    "label studio with several fields": {
        "data": {"text": "A title that is longer than the text", "article": TEXT},
        "annotations": [{"result": RESULT}, {"result": [], "last_action": "rejected"}],
    },
    "label studio's storage": {"result": RESULT, "task": {"data": {"text": TEXT}}},
    "label studio's taxonomy": {
        "data": {"text": TEXT},
        "annotations": [
            {
                "result": [
                    {"value": {"start": s, "end": e, "taxonomy": [["Name", x]]}}
                    for s, e, x in TRIPLES
                ]
            }
        ],
    },
    "label studio's two controls": FLAT_TASK
    | {"body": TEXT, "people": REGIONS[:1], "places": REGIONS[1:], "tokens": ["a"], "tags": ["O"]},
    "prodigy with a rejected span": {
        "text": TEXT,
        "spans": [*SPANS, WRONG[0] | {"answer": "reject"}],
        "answer": "accept",
        "meta": {"predicted_by": "model"},
    },
    "doccano with imported spans": {"text": TEXT, "label": TRIPLES, "spans": WRONG, "Comments": []},
    "argilla 2 with string metadata": {
        "tokens": TEXT,
        "document_id": "a-1",
        "ents.responses": [SPANS],
    },
    "prodigy through pandas": {"text": TEXT, "spans": repr(SPANS), "answer": "accept"},
    "labels before offsets": {"text": TEXT, "spans": [[x, s, e] for s, e, x in TRIPLES]},
    "offsets in a pair": {"text": TEXT, "spans": [{"type": x, "pos": p} for *p, x in TRIPLES]},
    "label studio's inclusive completions": {
        "data": {"text": TEXT},
        "completions": [{"result": [{"value": r | {"end": r["end"] - 1}} for r in REGIONS]}],
    },
    "label studio's UTF-16 beside a longer field": FLAT_TASK
    | {
        "body": f"😀 {TEXT}",
        "summary": "A summary that is longer than the text",
        "label": [r | {"start": r["start"] + 3, "end": r["end"] + 3} for r in REGIONS],
    },
    "label studio's partial quotes": FLAT_TASK
    | {"text": TEXT, "label": [r | {"text": r["text"][1:-1]} for r in REGIONS]},
    "doccano after a review": {"text": TEXT, "label": TRIPLES, "predicted_by": "m", "Comments": []},
}
PREDICTED = {
    "label studio": {"data": {"text": TEXT}, "predictions": [{"result": RESULT}]},
    "prodigy": {"text": TEXT, "spans": SPANS, "meta": {"predicted_by": "model"}},
    "doccano": {"text": TEXT, "label": TRIPLES, "predicted_by": "model"},
    "prodigy's choice": {"text": TEXT, "spans": SPANS, "_view_id": "choice", "answer": "accept"},
    "dataturks": ANNOTATED["dataturks"] | {"metadata": {"status": "preTagged"}},
    "argilla 1": {"text": TEXT, "annotation": None, "prediction": SPANS},
    "argilla 2": {"text": TEXT, "ents.responses": None, "ents.suggestion": SPANS},
}


@pytest.mark.parametrize("tool", ANNOTATED)
def test_only_the_submitted_spans_are_read(reader, tool):
    assert reader.read_entities(json.dumps([ANNOTATED[tool]]), "a.json") == ENTITIES


@pytest.mark.parametrize("tool", PREDICTED)
def test_predictions_are_read_only_on_request(reader, tool):
    content = json.dumps(PREDICTED[tool])
    with pytest.raises(UserError, match=r"only predictions.*--accept-predictions"):
        reader.read(content, "a.jsonl")
    assert reader.read_entities(content, "a.jsonl", accept_predictions=True) == ENTITIES
    assert reader.get_note_lines("Model-labelled") == [1]
    content += "\n" + json.dumps({"text": TEXT, "spans": SPANS[1:]})
    assert reader.read_entities(content, "a.jsonl", accept_predictions=True) == ENTITIES[1:]


def list_paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from list_paths(value[key], (*path, key))


@settings(max_examples=200)
@given(st.sampled_from([*ANNOTATED.values(), *PREDICTED.values()]), st.data())
def test_a_damaged_value_at_any_depth_never_crashes(reader, record, data):
    parent = record = json.loads(json.dumps(record))
    *path, key = data.draw(st.sampled_from(list(list_paths(record))[1:]))
    for step in path:
        parent = parent[step]
    parent[key] = data.draw(
        st.sampled_from([None, -1, 99, "", "x", [], [[]], {}, {"a": [1]}, [None]])
    )
    try:
        reader.read(json.dumps(record), "a.jsonl", accept_predictions=True)
    except UserError as error:
        assert "a.jsonl" in str(error)


def test_a_response_that_may_be_a_draft_is_not_read(reader):
    with pytest.raises(UserError, match="not known to be submitted"):
        reader.read(
            json.dumps(ANNOTATED["argilla 2 nested"] | {"status": "pending", "suggestions": {}}),
            "a.json",
        )


@pytest.mark.parametrize("metadata", [{"status": "deleted"}, {"evaluation": "INCORRECT"}])
def test_a_discarded_dataturks_record_is_not_read(reader, metadata):
    with pytest.raises(UserError, match="not accepted"):
        reader.read(json.dumps(ANNOTATED["dataturks"] | {"metadata": metadata}), "a.json")


@pytest.mark.parametrize("prefix", ["", "# Two records\n\nTRAIN_DATA = "])
def test_a_python_list_is_parsed_and_never_run(reader, prefix):
    record = repr((TEXT, {"entities": list(map(tuple, TRIPLES))}))
    assert reader.read_entities(f"{prefix}[\n{record},\n]\n", "a.txt") == ENTITIES
    with pytest.raises(UserError, match="record 2: this record is not a Python literal"):
        reader.read(f"{prefix}[{record}, print(1)]", "a.py")
    with pytest.raises(UserError, match="more than one list"):
        reader.read(f"{prefix}[{record}]\nDEV_DATA = []", "a.py")
    with pytest.raises(UserError, match="not valid Python"):
        reader.read(f"{prefix}[{record}", "a.py")


def test_a_region_without_a_label_is_unannotated(reader):
    task = FLAT_TASK | {"text": TEXT, "label": [REGIONS[0], REGIONS[1] | {"labels": []}]}
    ((sentence,),) = reader.read(json.dumps(task), "a.json")
    assert [sentence.words[i] for i in sentence.unknown] == ["Oslo"]


@pytest.mark.parametrize(
    ("data", "value", "message"),
    [
        ({"text": "/data/upload/1/a.txt"}, REGIONS[0], "a link instead of its text"),
        ({"html": TEXT}, {"start": "/p[1]", "startOffset": 0}, "refer to HTML"),
    ],
)
def test_a_task_without_a_plain_text_is_refused(reader, data, value, message):
    with pytest.raises(UserError, match=message):
        reader.read(
            json.dumps({"data": data, "annotations": [{"result": [{"value": value}]}]}), "a.json"
        )


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "rows",
    [
        [
            FLAT_TASK | {"review": TEXT, "label": json.dumps(REGIONS)},
            {"id": 2, "review": "Nobody opened this."},
        ],
        [
            FLAT_TASK | {"review": TEXT, "label": json.dumps(REGIONS), "Label": "travel"},
            {"id": 2, "review": "Nobody opened this."},
        ],
        [{"Text": TEXT, "spans": repr(list(map(tuple, TRIPLES)))}, {"Text": "Nobody opened this."}],
    ],
)
def test_csv_with_spans_in_a_cell(reader, rows, delimiter):
    writer = csv.DictWriter(file := io.StringIO(), list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    assert len(reader.read(file.getvalue(), "a.csv", format="csv")) == 1
    assert reader.read_entities(file.getvalue(), "a.csv") == ENTITIES


@pytest.mark.parametrize(
    ("names", "expected"), [("O,PER,LOC", ENTITIES), ("2=LOC,1=PER", ENTITIES), (None, None)]
)
def test_numbered_labels_take_their_names(reader, names, expected):
    content = json.dumps({"text": TEXT, "label": [[0, 9, 1], [17, 21, 2]]})
    entities = reader.read_entities(content, "a.jsonl", tag_names=names)
    assert entities == (expected or [("Ada Núñez", "1"), ("Oslo", "2")])
    with pytest.raises(UserError, match="label 2 has no name"):
        reader.read(content, "a.jsonl", tag_names="PER,LOC")


def write_table(record, features, suffix):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table, sink = pa.Table.from_pylist([record], metadata=metadata), io.BytesIO()
    if suffix == ".parquet":
        pq.write_table(table, sink)
    else:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    return sink.getvalue()


TAG_FEATURE = {"_type": "ClassLabel", "names": ["B-LOC", "O", "B-PER", "I-PER"]}
LABEL_FEATURE = {"label": {"_type": "ClassLabel", "names": ["PER", "LOC"]}}
NUMBERED_SPANS = [span | {"label": number} for number, span in enumerate(SPANS)]


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize(
    ("record", "features"),
    [
        (
            {"tokens": TOKENS, "ner_tags": [2, 3, -1, 0]},
            {"ner_tags": {"_type": "List", "feature": TAG_FEATURE}},
        ),
        ({"text": TEXT, "spans": NUMBERED_SPANS}, {"spans": [LABEL_FEATURE]}),
        (
            {"text": TEXT, "spans": transpose(NUMBERED_SPANS)},
            {"spans": {"_type": "Sequence", "feature": LABEL_FEATURE}},
        ),
    ],
)
def test_label_names_come_from_the_metadata(reader, record, features, suffix):
    content = write_table(record, features, suffix)
    assert reader.read_entities(content, f"a{suffix}") == ENTITIES
    with pytest.raises(UserError, match="not valid Parquet or Arrow"):
        reader.read(content[:-40], f"a{suffix}")


BRAT_TEXT = "Ada\nNúñez left Oslo and Rome banks.\n"
BRAT = (
    "T1\tPER 0 3;4 9\tAda Núñez\nR1\tLeft Arg1:T1 Arg2:T2\nT2\tLOC 15 19\tOslo\n"
    "T3\tORG 15 19;29 34\tOslo banks\n#1\tAnnotatorNotes T1\tchecked\n"
)


@pytest.mark.parametrize(
    ("text", "annotations"),
    [
        (BRAT_TEXT, BRAT),
        ("\ufeff" + BRAT_TEXT.replace("\n", "\r\n"), "\ufeff" + BRAT.replace("\n", "\r\n")),
        ("\ufeff" + BRAT_TEXT, "T1\tPER 1 10\tAda Núñez\nT2\tLOC 16 20\tOslo\n"),
        (BRAT_TEXT, "T1\tPER 0 3;5 10\tAda Núñez\nT2\tLOC 16 20\tOslo\n"),  # annotated with CR LF
        (BRAT_TEXT, "T1\tPER 0 3;4 9\tAdaNúñez\nT2\tLOC 15 19\tOslo\n"),
    ],
)
def test_brat(reader, text, annotations):
    (reader.directory / "news.txt").write_bytes(text.encode())
    ((sentence,),) = reader.read(annotations, "news.ann")
    entities = ["".join(sentence.words[start:end]).split() for start, end, _ in sentence.entities]
    assert sorted(entities) == [["Ada", "Núñez"], ["Oslo"]]
    assert [sentence.words[i] for i in sentence.unknown] == ["banks"] * ("T3" in annotations)


def test_a_text_after_a_skipped_one_is_read(reader):
    content = json.dumps({"annotations": [None, [TEXT, {"entities": TRIPLES}]]})
    assert reader.read_entities(content, "a.json") == ENTITIES


def test_brats_errors_name_their_lines(reader):
    (reader.directory / "news.txt").write_text(BRAT_TEXT)
    files = {"news.ann": BRAT.replace("\tOslo\n", "\tLima\n"), "lost.ann": BRAT}
    with pytest.raises(UserError, match=r"line 3: .*not 'Lima'.*\n.*lost\.txt, is missing"):
        reader.read_files(files)


WEBANNO = """\
#FORMAT=WebAnno TSV 3.3
#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue
#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value


#Text=😀 Ada
#Text=Lee, Oslo's
1-1\t0-2\t😀\tSYM\t_\t_\t
1-2\t3-6\tAda\tNNP\tQ1[1]\tFULL\\_NAME[1]\t
1-3\t7-10\tLee\tNNP\tQ1[1]\tFULL\\_NAME[1]\t
1-4\t10-11\t,\t,\t_\t_\t
1-5\t12-18\tOslo's\tNNP\t_\t_\t
1-5.1\t12-16\tOslo\t_\t*\tLOC\t

#Sentence.id=b
#Text=Rome Bank\\tthen
2-1\t20-24\tRome\tNNP\t*[2]|*[3]\tORG[2]|LOC[3]\t
2-2\t25-29\tBank\tNNP\t*[2]\tORG[2]\t
2-3\t30-34\tthen\tRB\t*\t*\t
"""


def test_webanno(reader):
    (first,), (second,) = reader.read(WEBANNO, "a.tsv", nested=True)
    assert first.words == ["😀", "Ada", "\n", "Lee", ",", "Oslo", "'s"]
    assert first.entities == [(1, 4, "FULL_NAME"), (5, 6, "LOC")]
    assert (second.entities, second.unknown) == ([(0, 2, "ORG"), (0, 1, "LOC")], (3,))
    assert len(reader.read(WEBANNO, "a.tsv", nested=True, documents="marks")) == 1
    with pytest.raises(UserError, match=r"line 11: '1-4 10-11.* is not a token"):
        reader.read(WEBANNO.replace("1-4\t", "1-4 "), "a.tsv", nested=True)


def test_webannos_curation_outranks_its_annotators(reader):
    files = {"kim.tsv": WEBANNO, "CURATION_USER.tsv": WEBANNO.replace("\tLOC\t", "\tCITY\t")}
    ((sentence,),) = reader.read_files(files, nested=True)
    assert (5, 6, "CITY") in sentence.entities and (5, 6, "LOC") not in sentence.entities


def test_webannos_custom_features_need_a_choice(reader):
    content = WEBANNO.replace("de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity", "my.Name")
    assert reader.read(content, "a.tsv", nested=True) == reader.read(WEBANNO, "a.tsv", nested=True)
    content = content.replace("|value", "|kind")
    with pytest.raises(UserError, match=r"Name\.identifier and Name\.kind.*--tag-column"):
        reader.read(content, "a.tsv")
    assert ("Oslo", "LOC") in reader.read_entities(content, "a.tsv", tag_column="kind", nested=True)
