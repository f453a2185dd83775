import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import spacy
import srsly
from spacy.language import Language
from spacy.tokens import DocBin

from conll_ner import __version__
from conll_ner.cli.main import main
from conll_ner.serving import annotator, batches
from conll_ner.serving.annotator import Annotator, PipelineOptions, Query

TEXT = "😀 Ada Okafor left Siemens for New York."
COMMAND = [sys.executable, "-m", "conll_ner", "tag"]


def parse_jsonl(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture
def texts(articles, cli, monkeypatch):
    """Texts in in.jsonl that make many batches, most of them inside a memory zone."""
    monkeypatch.setattr(batches, "BATCH_COST", 1000)
    monkeypatch.setattr(annotator, "CACHE_WARMUP_CHARACTERS", 1000)
    texts = [*articles[:4], "", " ", TEXT]
    srsly.write_jsonl("in.jsonl", [{"id": i, "text": text} for i, text in enumerate(texts)])
    return texts


@pytest.mark.parametrize(
    ("options", "query"),
    [
        ([], {}),
        (["--threshold", 0.99], {"threshold": 0.99}),
        (["--labels", "drug, city", "--labels", "job"], {"labels": ["drug", "city", "job"]}),
        (["--labels", "PER,LOC"], {"labels": ["PER", "LOC"]}),
        (["--labels", "drug,ORG"], {"labels": ["drug", "ORG"]}),
        (["--labels", "drug", "--threshold", 0.02], {"labels": ["drug"], "threshold": 0.02}),
    ],
)
def test_tag_matches_the_python_api(cli, texts, full_model, predict_directly, options, query):
    rows = parse_jsonl(cli("tag", "in.jsonl", "--model", full_model, *options))
    assert rows == [
        {"id": i, "text": t, "ents": predict_directly(t, **query)} for i, t in enumerate(texts)
    ]
    assert any(row["ents"] for row in rows)


def test_ask_matches_the_python_api(cli, texts, full_model, qa_models, predict_directly):
    rows = parse_jsonl(cli("ask", "Who?", "in.jsonl", "--model", full_model, "--json", "-k", 2))
    assert [row["answers"] for row in rows] == [
        predict_directly(t, question="Who?", k=2) for t in texts
    ]
    text, (best, _) = next((row["text"], row["answers"]) for row in rows if row["answers"])
    Path("a.txt").write_text(text, "utf-8")
    Path("b.txt").touch()
    line = f"  (score {best['score']:.2f}, characters {best['start']} to {best['end']})\n"
    line = " ".join(best["text"].split()) + line
    assert cli("ask", "Who?", "a.txt", "--model", full_model) == line
    assert cli("ask", "Who?", "b.txt", "b.txt", "--model", qa_models["bert"]).endswith(
        "\nb.txt: No answer.\n"
    )
    assert "Use .jsonl or .txt" in cli("ask", "Who?", "a.txt", "-o", "a.csv", fails=True)
    assert "question is empty" in cli("ask", " ", "a.txt", "--model", full_model, fails=True)


def test_input_fields_are_copied_verbatim(cli):
    fields = '{"n": 1.10, "big": 1e999, "half": "\\ud83d", "text": "a\u2028b"'
    Path("in.jsonl").write_text(f'{fields}}}\n{{"ents": 1, "text": "", "x": "\\ud83d"}}', "utf-8")
    first, second = cli("tag", "in.jsonl").splitlines()
    assert first == fields.replace("\u2028", "\\u2028") + ', "ents": []}'
    assert json.loads(second) == {"ents": 1, "text": "", "x": "\ud83d", "predicted_ents": []}


@Language.component("fail_on_lima")
def fail_on_lima(doc):
    assert "Lima" not in doc.text, "test failure"
    return doc


@pytest.fixture
def rules(cli):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "CITY", "pattern": "Oslo"}])
    nlp.add_pipe("fail_on_lima")
    nlp.to_disk("rules")
    return "rules"


def test_bad_rows_are_reported_and_the_rest_is_written(rules, capsys, monkeypatch):
    texts = ["Oslo", "\ud83d", "Lima", "a " * 500_001, "Oslo"]
    Path("in.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts) + "{")
    monkeypatch.setattr(sys, "argv", ["", "tag", "in.jsonl", "-o", "o.jsonl", "--model", rules])
    with pytest.raises(SystemExit, match="3"):
        main()
    *errors, progress, summary = capsys.readouterr().err.splitlines()
    causes = ["half an emoji", "test failure", "the limit is", "not JSON"]
    for error, line, cause in zip(errors, (2, 3, 4, 6), causes, strict=True):
        assert error.startswith(f"in.jsonl, line {line}: ")
        assert cause in error
    assert progress.startswith("2 text(s)")
    assert summary.startswith("Skipped 4 ")
    entity = {"start": 0, "end": 4, "label": "CITY", "text": "Oslo", "score": None}
    assert list(srsly.read_jsonl("o.jsonl")) == [{"text": "Oslo", "ents": [entity]}] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.txt", "-o", "./a.txt"], "also an input"),
        (["a.txt", "-o", "link.txt"], "also an input"),
        ([".", "-o", "old.jsonl"], "also an input"),
        (["a.txt", "-o", "rules", "--format", "csv"], "is a directory"),
        (["a.txt", "-o", "out.xlsx"], "Cannot infer the format"),
        (["a.txt", "-o", "out.spacy.gz"], "binary and compressed"),
        (["a.txt", "b.txt"], "no file or directory b.txt"),
        (["rules/vocab"], "There is no text in rules"),
        (["a.txt", "--encoding", "base64"], "no encoding"),
        (["a.txt", "--threshold", 2], "from 0 to 1"),
        (["a.txt", "--threshold", 0.5], "predicts no scores"),
        (["a.txt", "--labels", ","], "labels are empty"),
        (["a.txt", "--model", "open_ner"], "unless it is given labels"),
        (["a.txt", "--input-format", "csv", "-o", "old.jsonl"], "nothing was written"),
        (["a.txt", "--workers", 2], "Add --ray"),
        (["a.txt", "--ray", "--format", "conll"], "Write jsonl or parquet"),
    ],
)
def test_invalid_command_is_rejected_and_changes_no_file(cli, rules, arguments, message):
    for name in ("a.txt", "old.jsonl"):
        Path(name).write_text("Oslo")
    os.link("a.txt", "link.txt")
    before = {path: path.is_dir() or path.read_bytes() for path in Path().iterdir()}
    assert message in cli("tag", "--model", rules, *arguments, fails=True)
    assert {path: path.is_dir() or path.read_bytes() for path in Path().iterdir()} == before


def test_interrupted_run_keeps_the_existing_output(cli, texts, monkeypatch):
    functions = iter([batches.attach_outcomes])

    def interrupt_second_batch(*arguments):
        for function in functions:
            return function(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(batches, "attach_outcomes", interrupt_second_batch)
    Path("out.jsonl").write_text("old")
    cli("tag", "in.jsonl", "-o", "out.jsonl", fails=True)
    assert sorted(path.name for path in Path().iterdir()) == ["in.jsonl", "out.jsonl"]
    assert Path("out.jsonl").read_text() == "old"


def test_no_output_format_replaces_a_field_or_rounds_a_number(cli, rules):
    fields = '"id": -12345678901234567.89, "ents": [1.10], "big": 1e400, "x": 0.10000000000000001'
    Path("in.json").write_text(f'[\r\n{{{fields},\r\n  "text": "Oslo"}}]', newline="")
    for suffix in ("jsonl", "parquet", "csv", "spacy"):
        cli("tag", "in.json", "--model", rules, "-o", f"out.{suffix}")
    entity = {"start": 0, "end": 4, "label": "CITY", "text": "Oslo", "score": None}
    results = f'"predicted_ents": {json.dumps([entity])}'
    assert Path("out.jsonl").read_text() == f'{{{fields}, "text": "Oslo", {results}}}\n'
    assert pq.read_table("out.parquet").to_pylist() == [
        {"id": "-12345678901234567.89", "ents": [1.1], "big": "1e400", "x": 0.1}
        | {"text": "Oslo", "predicted_ents": [entity]}
    ]
    assert ",-12345678901234567.89," in Path("out.csv").read_text("utf-8")
    (doc,) = DocBin(store_user_data=True).from_disk("out.spacy").get_docs(spacy.vocab.Vocab())
    assert doc.user_data["fields"] == f"{{{fields}}}"
    (row,) = parse_jsonl(cli("tag", "out.jsonl", "--model", rules, "--output-field", "cities"))
    assert (row["ents"], row["cities"]) == ([1.1], [entity])


def test_a_docbin_keeps_a_field_that_equals_the_text(cli, rules):
    Path("in.csv").write_text("id,Text\n1,1\n")
    cli("tag", "in.csv", "--model", rules, "-o", "out.spacy")
    (doc,) = DocBin(store_user_data=True).from_disk("out.spacy").get_docs(spacy.vocab.Vocab())
    assert doc.user_data["fields"] == '{"id": "1"}'


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_offsets_and_lines_refer_to_the_file_as_written(cli, rules, ending):
    text = ending.join(["Oslo", "", "to Oslo", ""])
    Path("a.txt").write_text(text, "utf-8-sig", newline="")
    for name in ("out.jsonl", "out.csv", "out.txt"):
        cli("tag", "a.txt", "--model", rules, "-o", name)
    (row,) = srsly.read_jsonl("out.jsonl")
    assert (row["text"], row["ents"][1]["start"]) == (text, text.rindex("Oslo"))
    entities = csv.DictReader(Path("out.csv").read_text("utf-8").splitlines())
    assert [entity["line"] for entity in entities] == ["1", "3"]
    assert text.replace("Oslo", "[Oslo CITY]").encode() in Path("out.txt").read_bytes()


def test_links_and_earlier_outputs_in_a_directory_are_reported(rules, capsys, monkeypatch):
    for name in ("in/a.txt", "elsewhere/b.txt"):
        Path(name).parent.mkdir()
        Path(name).write_text("Oslo")
    Path("in/link").symlink_to("../elsewhere")
    Path("in/broken.txt").symlink_to("missing")
    for output in ("in/first.jsonl", "second.jsonl"):
        monkeypatch.setattr(sys, "argv", ["", "tag", "in", "-o", output, "--model", rules])
        with pytest.raises(SystemExit, match="0"):
            main()
    messages = capsys.readouterr().err
    assert [row["file"] for row in srsly.read_jsonl("in/first.jsonl")] == [
        "in/a.txt",
        "in/link/b.txt",
    ]
    assert "symbolic link in/link" in messages
    assert "such as in/broken.txt" in messages
    assert "in/first.jsonl is in the input directory" in messages
    assert messages.count("the row has a field 'ents' already") == 1


def test_output_keeps_its_permissions(cli, rules):
    Path("a.txt").write_text("Oslo")
    (output := Path("out.jsonl")).touch(0o600)
    mode = output.stat().st_mode
    cli("tag", "a.txt", "--model", rules, "-o", output)
    assert ("CITY" in output.read_text(), output.stat().st_mode) == (True, mode)


def test_string_store_stops_growing(monkeypatch):
    monkeypatch.setattr(annotator, "CACHE_WARMUP_CHARACTERS", 300)
    worker, sizes = Annotator(PipelineOptions("conll_ner", "cpu"), Query()), []
    for number in range(20):
        with worker.annotate(
            [f"Mr Zq{number} met Ada Okafor{number}x in Oslo."], Query()
        ) as predictions:
            assert predictions[0].spans[-1]["label"] == "LOC"
        sizes.append(len(worker.nlp.vocab.strings))
    assert sizes[0] < sizes[5] == sizes[-1]


def test_results_are_streamed_until_the_pipe_closes(predict_directly):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(COMMAND, **pipes, bufsize=0) as process:
        for text in (TEXT, "Oslo is cold."):
            process.stdin.write(json.dumps({"text": text}).encode() + b"\n")
            assert json.loads(process.stdout.readline())["ents"] == predict_directly(text)
        process.stdout.close()
        process.stdin.write(b'{"text": "One more."}\n')
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_redirected_output_cannot_be_the_input(tmp_path):
    (file := tmp_path / "a.txt").write_text(TEXT, "utf-8")
    with file.open("ab") as output, file.open("rb") as source:
        process = subprocess.run(COMMAND, stdin=source, stdout=output, stderr=subprocess.PIPE)
    assert (process.returncode, file.read_text("utf-8")) == (1, TEXT)
    assert b"also an input" in process.stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["tag", "--help"], "Input"), (["--help"], "Inference"), (["--version"], __version__)],
)
def test_help_and_version_import_no_heavy_library(arguments, expected):
    command = [sys.executable, "-X", "importtime", "-m", "conll_ner", *arguments]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    assert (process.returncode, expected in process.stdout) == (0, True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"spacy", "thinc", "torch", "numpy", "pyarrow", "ray", "fastapi"}
