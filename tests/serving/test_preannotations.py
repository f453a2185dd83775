import json
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import pytest
import spacy
from spacy.tokens import DocBin

FORMATS = ["label-studio", "doccano", "prodigy"]
ODD_LABEL = 'R&D <"site">'
ROWS = [
    {"id": 2**70, "label": "x", "text": "😀😀 Ada Okafor left\r\nNew York for 𠮷田\u2028Oslo."},
    {"id": 1, "text": " \n"},
    {"id": 2, "answer": "accept", "text": "Nothing happened."},
]
ENTITIES = [("Ada Okafor", "PER"), ("New York", "LOC"), ("𠮷田", "PER"), ("Oslo", ODD_LABEL)]


@pytest.fixture(scope="module")
def ruler(tmp_path_factory):
    nlp = spacy.blank("en")
    patterns = [{"pattern": text, "label": label} for text, label in [*ENTITIES, ("UN", "ORG")]]
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    nlp.to_disk(directory := tmp_path_factory.mktemp("private") / "rules")
    return directory


@pytest.fixture
def tag(cli, ruler):
    """A function that writes the pre-annotations of ROWS, and returns the file's records."""
    Path("in.jsonl").write_text("\n".join(map(json.dumps, ROWS)))

    def tag(name, *options, model=ruler):
        cli("tag", "in.jsonl", "--model", model, "--format", name, "-o", "tasks.json", *options)
        content = Path("tasks.json").read_text("utf-8")
        assert "private" not in content
        lines = [content] if name == "label-studio" else content.splitlines()
        records = list(map(json.loads, lines))
        return records[0] if name == "label-studio" else records

    return tag


def load_label_interface():
    from label_studio_sdk.label_interface import LabelInterface

    (interface := LabelInterface(Path("tasks.config.xml").read_text("utf-8"))).validate()
    return interface


def test_label_studio_accepts_the_tasks_and_the_config(tag):
    first, second = tasks = tag("label-studio")
    interface = load_label_interface()
    assert set(interface.get_control("label").labels) == {"PER", "LOC", "ORG", ODD_LABEL}
    assert all(interface.validate_task({"data": task["data"]}) for task in tasks)
    assert all(interface.validate_prediction(task["predictions"][0]) for task in tasks)
    text, values = first["data"]["text"], [r["value"] for r in first["predictions"][0]["result"]]
    assert [(text[v["start"] : v["end"]], *v["labels"]) for v in values] == ENTITIES
    assert first["data"]["fields"] == {"id": 2**70, "label": "x"}
    assert second["predictions"][0]["result"] == []
    values[0]["labels"] = ["unknown"]
    assert not interface.validate_prediction(first["predictions"][0])


def test_open_types_are_written_with_scores_and_without_overlaps(tag, full_model):
    tasks = tag("label-studio", "--labels", "drug,dose,LOC", model=full_model)
    interface, (prediction,) = load_label_interface(), tasks[0]["predictions"]
    assert interface.get_control("label").labels == ["LOC", "drug", "dose"]
    assert interface.validate_prediction(prediction)
    offsets = [result["value"][key] for result in prediction["result"] for key in ("start", "end")]
    assert len(offsets) > 4 and offsets == sorted(offsets)
    assert 0 < prediction["score"] == min(result["score"] for result in prediction["result"])


def test_doccano_offsets_count_utf16_code_units(tag):
    first, second = tag("doccano")
    units = first["text"].encode("utf-16-le")
    spans = [(units[2 * a : 2 * b].decode("utf-16-le"), label) for a, b, label in first["label"]]
    assert spans == ENTITIES
    assert Path("tasks.json").read_bytes().isascii()
    assert (second["label"], second["predicted_by"]) == ([], "rules")


def test_prodigy_spans_refer_to_the_tokens(tag):
    first, second = tag("prodigy")
    tokens, text = first["tokens"], first["text"]
    assert "".join(token["text"] + " " * token["ws"] for token in tokens) == text
    for span, entity in zip(first["spans"], ENTITIES, strict=True):
        start, end = tokens[span["token_start"]]["start"], tokens[span["token_end"]]["end"]
        assert (span["start"], span["end"]) == (start, end)
        assert (text[start:end], span["label"]) == entity
    assert "answer" not in second


@pytest.mark.parametrize("name", FORMATS)
def test_convert_reads_preannotations_back_only_on_request(name, tag, cli):
    tag(name)
    assert "--accept-predictions" in cli("convert", "tasks.json", "back.spacy", fails=True)
    cli("convert", "tasks.json", "back.spacy", "--accept-predictions")
    docs = list(DocBin().from_disk("back.spacy").get_docs(spacy.vocab.Vocab()))
    assert [[(e.text, e.label_) for e in doc.ents] for doc in docs] == [ENTITIES, []]


def test_without_an_output_file_the_config_goes_to_standard_error(tag, cli, ruler):
    expected = tag("label-studio")
    with redirect_stderr(StringIO()) as stderr:
        output = cli("tag", "in.jsonl", "--model", ruler, "--format", "label-studio")
    assert json.loads(output) == expected
    assert Path("tasks.config.xml").read_text("utf-8") in stderr.getvalue()


def test_unusable_outputs_are_refused(tag, cli, ruler):
    arguments = "tag", "in.jsonl", "--model", ruler, "--format", "label-studio", "-o"
    assert "End its name in .json" in cli(*arguments, "tasks.jsonl", fails=True)
    Path("tasks.config.xml").symlink_to("in.jsonl")
    assert "also an input" in cli(*arguments, "tasks.json", fails=True)
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"pattern": "Oslo", "label": "$text"}])
    nlp.to_disk("dollar")
    assert "'$text'" in cli(*arguments, "other.json", "--model", "dollar", fails=True)
    assert not [*Path().glob("*.json"), *Path().glob("other*")]
