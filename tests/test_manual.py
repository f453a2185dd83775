"""Runs the examples of the README and the manual, a page at a time.

The commands read small substitute files, and train a tiny encoder for a few steps.
Lines that start with `# ` are output, which must come as shown but for the digits of scores.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import pytest
import spacy
import srsly
from spacy.cli._util import setup_cli
from thinc.api import Config
from weasel.cli import run as weasel

import conll_ner

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("single_thread")]

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ANNOTATION_PAGE = ROOT / "docs/annotation.md"
PAGES_WITH_QA_MODEL = {"README", "cli", "deployment", "results", "zero-shot"}
SKIPPED_COMMANDS = {
    r"python scripts/quickstart|bash \.ci|uv (python|add)": "they set up and run these tests",
    r"python (-m scripts.benchmark|scripts/(ready_made|\w+_types))": "long, and on whole corpora",
    r".*--vars.sources|.*corpus/open-ner": "on whole corpora; the prompt tests have a mixture",
    r".*--vars.config curated|pip install packages/": "test_workflow.py, in clean environments",
    r"conll-ner import|hf |.*--model (bert-ner|acme/)": "tests/importing and tests/sharing",
    r"conll-ner fetch": "tests/corpus/test_sources.py",
    r".* --ray$": "tests/serving/test_cluster.py",
    r"tensorboard ": "another program's server",
}
TEXT = "The shipyard was founded in 1795 by Willm Meyer. It builds cruise ships."
RUN_CLUSTER = """
import os, sys
from conll_ner.serving.connection import LOCAL, connect_ray
with connect_ray(LOCAL) as ray:
    print(ray.get_runtime_context().gcs_address, os.environ["RAY_AUTH_TOKEN"], flush=True)
    sys.stdin.read()
"""


def find_examples(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def mask_scores(text):
    return re.sub(r"\b[01]\.\d+", "SCORE", text).strip()


def get_expected_output(code):
    return mask_scores("\n".join(re.findall(r"^# (.*)", code, re.MULTILINE)))


@pytest.fixture(scope="module")
def example_files(tmp_path_factory, japanese):
    """Files, by the names that the examples use."""
    directory = tmp_path_factory.mktemp("example-files")
    sample = (ROOT / "assets/sample/train.conll").read_text("utf-8")
    columns = "-DOCSTART-".join(sample.split("-DOCSTART-")[:11])
    news = [{"id": i, "text": f"{TEXT} It has built {i}."} for i in range(3)]
    squad = {"id": "1", "question": "Who founded it?", "answers": [{"text": "Willm Meyer"}]}
    squad = json.dumps({"data": [{"paragraphs": [{"context": TEXT, "qas": [squad]}]}]})
    files = {
        "my-data/all.conll wnut17/all.conll test.conll eng.testb uner-ewt/dev.iob2": columns,
        "wikineural/val.conllu": columns,
        "history.txt letters/a.txt my-text/a.txt": TEXT,
        "news.jsonl my-news.jsonl": "\n".join(map(json.dumps, news)),
        "reviews.csv": "id,body\n1,The ramen in Osaka was fine.",
        "xquad.en.json dev-v2.0.json": squad,
        "predictions.txt": "Oslo B-LOC B-LOC",
        "glove.6B.300d.txt": "the 0.1 0.2\nof 0.3 0.1\nin 0.2 0.2\n",
        "ner.json": json.dumps(srsly.read_json(japanese)[::5]),
    }
    for name, content in (
        (name, value) for names, value in files.items() for name in names.split()
    ):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(content, "utf-8")
    for name in ("en_conll_ner", "en_other"):
        shutil.copytree(conll_ner.READY_MADE, directory / name)
    (other := spacy.blank("en")).add_pipe("entity_ruler", "ner")
    other.get_pipe("ner").add_patterns([{"label": "GPE", "pattern": "Oslo"}])
    other.to_disk(directory / "en_core_web_sm")
    return directory


class ExampleRunner:
    """Runs the examples of a page, in a project whose workflow defaults to the example files."""

    def __init__(self, cli, capsys, monkeypatch, stack, encoders):
        self.cli, self.capsys, self.monkeypatch, self.stack = cli, capsys, monkeypatch, stack
        self.encoders, self.port = encoders, None
        self.names = {"spacy": spacy, "conll_ner": conll_ner, "text": TEXT}
        monkeypatch.setattr(weasel, "run_commands", self.run_steps)
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def shorten_training(self):
        project = Path("project.yml")
        project.write_text(project.read_text().replace('corpus: "conll2003"', 'corpus: "my-data"'))
        for file in Path("configs").glob("*.cfg"):
            encoder = json.dumps(str(self.encoders.get(file.stem, self.encoders["roberta"])))
            text = re.sub(
                r'(?m)^encoder = ".*', lambda _, e=encoder: f"encoder = {e}", file.read_text()
            )
            file.write_text(re.sub(r"(?m)^(epochs|least_steps) = \d+", r"\1 = 1", text))

    def run_steps(self, commands, **options):
        for command in commands:
            self.cli(*shlex.split(command.removeprefix("python -m conll_ner ")))

    def run_python(self, code):
        self.capsys.readouterr()
        exec(code, self.names)
        if "print(" in code:
            assert mask_scores(self.capsys.readouterr().out) == get_expected_output(code)

    def run_json(self, code):
        row = {name: value for name, value in json.loads(code).items() if name != "ents"}
        Path("row.jsonl").write_text(json.dumps(row))
        assert mask_scores(self.cli("tag", "row.jsonl")) == mask_scores(code)

    def run_ini(self, code):
        """A part of a config, which must build."""
        config = Config().from_str(f"[components]\n{code}")
        if config["components"]:
            config["nlp"] = spacy.blank("en").config["nlp"] | {"pipeline": [*config["components"]]}
            assert spacy.util.load_model_from_config(config, auto_fill=True)(TEXT).ents
        else:
            assert all(map(callable, spacy.registry.resolve(config["training"]).values()))

    def run_sh(self, code):
        for command, output in re.findall(
            r"(?m)^([^#\n].*)\n((?:# .*\n)*)", code.replace("\\\n", "")
        ):
            if not any(re.match(pattern, command) for pattern in SKIPPED_COMMANDS):
                output_text = self.run_command(command)
                assert not output or mask_scores(output_text) == get_expected_output(output)
            elif script := re.match(r"python (scripts\S+)", command):
                assert (ROOT / script[1]).is_file()

    def run_command(self, line):
        match words := shlex.split(line, comments=True):
            case ["pip", "install", *_, requirement]:
                extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
                assert {*re.findall(r"\w+", requirement)} <= extras["optional-dependencies"].keys()
            case ["cd", directory]:
                for name in ("my-data", "eng.testb", "train.spacy", "dev.spacy"):
                    shutil.move(name, directory)
                self.monkeypatch.chdir(directory)
                self.shorten_training()
            case ["conll-ner", "serve", *_]:
                self.port = self.start_process([*words[:-1], "0"]).rpartition(":")[2].strip()
            case ["conll-ner", *_, "--address", "auto"]:
                self.monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 1}')  # one actor
                address, token = self.start_process([sys.executable, "-c", RUN_CLUSTER]).split()
                cluster = {
                    "RAY_ADDRESS": address,
                    "RAY_AUTH_MODE": "token",
                    "RAY_AUTH_TOKEN": token,
                }
                return self.run_shell(line, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", **cluster)
            case ["conll-ner", *arguments]:
                return self.cli(*arguments)
            case ["spacy", *_]:
                self.monkeypatch.setattr(sys, "argv", words)
                with pytest.raises(SystemExit) as exit_info:
                    setup_cli()
                assert not exit_info.value.code
            case _:
                line = line.replace("my-tagger", "cat predictions.txt").replace("1000000", "1000")
                line = line.replace("scripts/", f"{shlex.quote(str(ROOT))}/scripts/")
                return self.run_shell(line.replace("localhost:8000", f"127.0.0.1:{self.port}"))
        return ""

    def run_shell(self, line, **variables):
        command = ["bash", "-o", "pipefail", "-c", line]
        return subprocess.check_output(command, env=os.environ | variables, encoding="utf-8")

    def start_process(self, command):
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.stack.enter_context(process)
        if "serve" in command:
            self.stack.callback(process.terminate)
        return process.stdout.readline()


@pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_examples(p) and p != ANNOTATION_PAGE], ids=lambda p: p.stem
)
def test_the_examples_run(page, example_files, encoders, luke, cli, capsys, monkeypatch, request):
    if page.stem in PAGES_WITH_QA_MODEL:
        request.getfixturevalue("real_qa_model")
    if page.stem == "migration":
        request.getfixturevalue("presidio")
    cli("init", ".")
    shutil.copytree(example_files, ".", dirs_exist_ok=True)
    cli("convert", "my-data", "corpus", "--split")
    for name in ("train", "dev", "test", "new", "new-dev"):
        shutil.copy("corpus/train.spacy", f"{name}.spacy")
    with ExitStack() as stack:
        runner = ExampleRunner(cli, capsys, monkeypatch, stack, encoders | {"luke": luke})
        runner.shorten_training()
        for language, code in find_examples(page):
            getattr(runner, f"run_{language}")(code)


def generate_notes():
    """Return 1,000 texts, each with its gold entities as Label Studio's values."""
    drugs = ["aspirin", "ibuprofen", "insulin", "codeine", "warfarin"]
    doses = [f"{amount} mg" for amount in (5, 10, 20, 50, 100)]
    symptoms = ["fever", "nausea", "back pain", "a cough", "cramps"]
    templates = ["{} took {} at {} for {}.", "😀 {} got {}, {}, against {}."]
    notes = {}
    for template, person, *names in product(
        templates, ["She", "He", "Ada", "Li"], drugs, doses, symptoms
    ):
        text = template.format(person, *names)
        notes[text] = [
            {
                "start": (i := text.index(name)),
                "end": i + len(name),
                "text": name,
                "labels": [label],
            }
            for name, label in zip(names, ("drug", "dose", "symptom"), strict=True)
        ]
    return notes


def correct_tasks(tasks_path, export_path, notes):
    """Add the tasks to a project's export with their gold entities, as Label Studio 1.23 does."""
    export = json.loads(export_path.read_bytes()) if export_path.exists() else []
    for task in json.loads(tasks_path.read_bytes()):
        region = {"from_name": "label", "to_name": "text", "type": "labels", "origin": "manual"}
        result = [region | {"value": value} for value in notes[task["data"]["text"]]]
        annotation = {"completed_by": 1, "result": result, "prediction": task["predictions"][0]}
        task_id = len(export) + 1
        export.append(task | {"id": task_id, "annotations": [annotation], "predictions": [task_id]})
    export_path.parent.mkdir(exist_ok=True)
    export_path.write_text(json.dumps(export))


@pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")
def test_the_annotation_page_leads_from_raw_texts_to_a_wheel(
    encoders, qa_models, cli, capsys, monkeypatch
):
    notes, corrected = generate_notes(), set()
    srsly.write_jsonl("notes.jsonl", [{"text": text} for text in notes])
    config = {"model": str(qa_models["roberta"]), "threshold": 0.03}
    (tiny := spacy.blank("en")).add_pipe("open_ner", config=config).initialize(lambda: [])
    tiny.to_disk("open_ner")  # a directory of this name replaces the real model
    fast = "--training.optimizer.encoder_rate 0.005 --training.max_steps 40"
    monkeypatch.setenv("SPACY_CONFIG_OVERRIDES", fast)
    with ExitStack() as stack:
        runner = ExampleRunner(cli, capsys, monkeypatch, stack, encoders)
        for language, code in find_examples(ANNOTATION_PAGE):
            assert language == "sh"
            for line in code.splitlines(keepends=True):
                runner.run_sh(line)
                if line.startswith("conll-ner init"):
                    runner.shorten_training()
            for path in set(Path().glob("tasks-*.json")) - corrected:
                export_name = "test.json" if "test" in path.name else "train.json"
                correct_tasks(path, Path("annotations", export_name), notes)
                corrected.add(path)

    first, second = (srsly.read_json(f"tasks-{number}.json") for number in (1, 2))
    for tasks in (first, second):
        results = [result for task in tasks for result in task["predictions"][0]["result"]]
        assert {"drug", "dose", "symptom"} >= {r["value"]["labels"][0] for r in results} != set()
    tasks = [*first, *second, *srsly.read_json("tasks-test.json")]
    annotated = {task["data"]["text"] for task in tasks}
    assert (len(notes), len(annotated)) == (1000, 300)
    splits = [spacy.tokens.DocBin().from_disk(path) for path in Path("corpus").glob("*.spacy")]
    assert sum(map(len, splits)) == 300
    (wheel,) = Path("packages/en_notes").glob("*.whl")
    zipfile.ZipFile(wheel).extractall("unpacked")
    nlp = spacy.load(next(Path("unpacked").rglob("config.cfg")).parent)
    text = next(text for text in notes if text not in annotated)
    expected = [(value["text"], *value["labels"]) for value in notes[text]]
    assert [(entity.text, entity.label_) for entity in nlp(text).ents] == expected


def test_each_link_target_exists():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            anchors = [
                re.sub(r"[^\w -]", "", value.lower()).replace(" ", "-") for value in headings
            ]
            assert anchor in anchors, (page, path, anchor)
