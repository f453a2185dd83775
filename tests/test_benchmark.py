"""The cheap commands of scripts/benchmark, on tiny inputs. No assertion depends on a time."""

import io
import re
import runpy
import subprocess
import sys
from contextlib import redirect_stdout
from importlib import import_module
from types import SimpleNamespace

import pytest
import spacy
import srsly
from spacy.tokens import Doc, DocBin

from conll_ner.corpus.articles import Sentence

ARTICLE = [
    Sentence(["Ada", "Okafor", "'s", "bakery", "opened", "."], [(0, 2, "PER")]),
    Sentence(["It", "is", "in", "Oslo", "."], [(3, 4, "LOC")]),
]


@pytest.fixture(autouse=True)
def importable_scripts(root, monkeypatch):
    monkeypatch.syspath_prepend(root)


@pytest.fixture
def run_benchmark(monkeypatch, capsys):
    def run_benchmark(*arguments):
        monkeypatch.setattr(sys, "argv", ["benchmark", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            runpy.run_module("scripts.benchmark", run_name="__main__")
        assert not stop.value.code
        return capsys.readouterr().out

    return run_benchmark


def parse_rows(output):
    rows = (line.strip("| ").split(" | ") for line in output.splitlines())
    return {name: cells for name, *cells in rows}


def test_every_command_imports_and_has_help(run_benchmark):
    output = run_benchmark("--help")
    names = "peers corpus answers open-types zero-shot command server soak ray real-text long-text"
    for name in [*names.split(), "accuracy", "web", "pipelines", "open-ner"]:
        assert re.search(rf" {name} +[A-Z]", output), name
    for worker in ("tag", "train", "models"):
        import_module(f"scripts.benchmark.peers.{worker}")


def test_markup_is_outside_the_gold_offsets():
    real_text = import_module("scripts.benchmark.real_text")
    markup = real_text.mark_entities(ARTICLE, "<b>", "</b>")
    text, entities = real_text.render_article(ARTICLE, markup=markup)
    assert text == "<b>Ada Okafor</b>'s bakery opened.\nIt is in <b>Oslo</b>."
    assert {text[start:end] for start, end, _ in entities} == {"Ada Okafor", "Oslo"}


def test_random_markup_is_seeded_and_covers_a_tenth_of_the_words():
    mark_random_words = import_module("scripts.benchmark.real_text").mark_random_words
    article = [Sentence(["word", ","] * 1000, [])]
    affixes = list(mark_random_words(article, "[[", "]]"))
    assert affixes == list(mark_random_words(article, "[[", "]]"))
    assert affixes[::2].count(("[[", "]]")) == pytest.approx(100, abs=30)
    assert set(affixes[1::2]) == {("", "")}


def test_real_text_scores_each_form_and_markup(run_benchmark, root):
    sample = root / "assets/sample/test.conll"
    output = run_benchmark("real-text", "conll_ner", sample, "--size", 0.06)
    for table, row_count in zip(output.strip().split("\n\n"), (7, 11), strict=True):
        header, _, *rows = parse_rows(table).values()
        assert (header[:2], len(rows)) == (["Recall", "F1"], row_count)
        assert all(50 < float(f1) <= 100 for _, f1, _ in rows)


def test_suspects_are_checked_against_the_corrected_corpus(run_benchmark, tmp_path):
    for name, tags in (("a", ("PER", "PER")), ("b", ("LOC", "PER"))):
        sentences = [
            f"He O\nlives O\nin O\n{w} B-{t}\n"
            for w, t in zip(("Spain", "Italy"), tags, strict=True)
        ]
        (tmp_path / name).write_text("\n".join([*sentences, "Peter B-PER\nleft O\nOslo B-LOC\n"]))
    rows = parse_rows(run_benchmark("suspects", "conll_ner", tmp_path / "a", tmp_path / "b"))
    assert rows["Suspects"] == ["2", "1", "1"]


def test_savings_interpolate_the_random_curve_and_never_extrapolate():
    format_saving = import_module("scripts.benchmark.suggestions").format_saving
    baseline = [{"texts": 100, "f1": 40}, {"texts": 400, "f1": 60}]
    savings = [format_saving({"texts": 100, "f1": f1}, baseline, "texts") for f1 in (30, 50, 70)]
    assert savings == ["under 0%", "50%", "over 75%"]


@pytest.mark.parametrize("recipe", ["small --training.max_steps 1 --model.encoder", "frozen"])
def test_the_simulation_reports_both_strategies(
    recipe, run_benchmark, root, encoders, tmp_path, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # restored afterwards, because the command sets it
    recipe = f"{recipe} '{encoders['bert']}'"
    lines = (root / "assets/sample/test.conll").read_text("utf-8").splitlines(keepends=True)
    for split in ("train", "test"):
        (tmp_path / f"{split}.conll").write_text("".join(lines[:200]), "utf-8")
    options = "--sizes", "3,5", "--random-sizes", "5", "--seeds", 1, "--output", tmp_path / ".out"
    rows = parse_rows(run_benchmark("suggestions", tmp_path, "--recipe", recipe, *options))
    assert list(rows)[2:4] == ["random, 5 texts", "suggest, 5 texts"]
    assert rows["suggest, 5 texts"][3].endswith("0%")


def test_long_text_repeats_the_articles(run_benchmark, tmp_path):
    (tmp_path / "a.conll").write_text("She O\nlives O\nin O\nOslo B-LOC\n. O\n")
    rows = parse_rows(run_benchmark("long-text", "conll_ner", tmp_path / "a.conll", 100))
    cells = dict(zip(rows["Characters"], rows["100"], strict=True))
    assert (cells["Tokens"], cells["F1"]) == ("30", "100.00")


def test_pipelines_are_compared_with_the_first(run_benchmark, tmp_path):
    srsly.write_gzip_jsonl(tmp_path / "news.gz", [{"text": "She lives in Oslo " * 5}] * 20)
    spacy.blank("en").to_disk(blank := tmp_path / "blank")
    output = run_benchmark("pipelines", tmp_path / "news.gz", blank, "conll", "--size", 0.001)
    rows = parse_rows(output)
    assert [cell.split()[1] for cell in rows[str(blank)]] == ["(1.00x)"] * 3
    assert len(rows["conll"]) == 3


def test_peers_table_has_medians_factors_and_failures():
    runs = [
        *({"contender": "wheel", "case": "articles", "value": v} for v in (100, 900, 600)),
        {"contender": "wheel", "case": "cold", "value": 1.5},
        {"contender": "stock recipe", "case": "articles", "value": 200},
        {"contender": "stock recipe", "case": "cold", "value": 3},
        {"contender": "curated", "case": "articles", "failed": 1},
    ]
    rows = parse_rows(str(import_module("scripts.benchmark.peers.report").build_table(runs)))
    assert rows["wheel"] == ["600 (3.0x)", "1.50 (2.0x)"]
    assert (rows["stock recipe"], rows["curated"][0]) == (["200", "3.00"], "failed")


@pytest.fixture
def run_web(run_benchmark, monkeypatch, tmp_path):
    """Run `web` on a rule-based pipeline. Its workers run in this process, to import spaCy once."""
    nlp = spacy.blank("en")
    nlp.meta["name"] = "rules"
    nlp.add_pipe("sentencizer")
    names = {"Ada Okafor's": "PERSON", "the Acme": "ORG", "Oslo": "GPE", "Monday": "DATE"}
    nlp.add_pipe("entity_ruler").add_patterns(
        [{"label": v, "pattern": k} for k, v in names.items()]
    )
    nlp.to_disk(tmp_path / "rules")

    def run_worker(command, input, **options):
        monkeypatch.setattr(sys, "argv", command[2:])
        monkeypatch.setattr(sys, "stdin", io.StringIO(input.decode()))
        with redirect_stdout(io.StringIO()) as output:
            runpy.run_module(command[2], run_name="__main__")
        return subprocess.CompletedProcess(command, 0, output.getvalue())

    def run_web(*arguments):
        module = SimpleNamespace(run=run_worker, PIPE=subprocess.PIPE)
        monkeypatch.setattr("scripts.benchmark.web.contender.subprocess", module)
        output = run_benchmark("web", tmp_path / "rules", *arguments)
        header, _, row = parse_rows(output.strip().rpartition("\n\n")[2]).values()
        return dict(zip(header, row, strict=True))

    return run_web


def test_web_maps_labels_and_ignores_articles_and_possessives(run_web, tmp_path):
    rows = "Ada B-person,Okafor I-person,'s O,firm O,the O,Acme B-corporation,left O"
    rows += ",Oslo B-location,for O,Lima B-location,on O,Monday O"
    (tmp_path / "a.conll").write_text(rows.replace(",", "\n"))
    expected = {"People": "100.0", "Organizations": "100.0", "Locations": "66.7", "All": "85.7"}
    assert run_web("--gold", tmp_path / "a.conll") == expected


def test_web_scores_what_the_teacher_has_by_character_offsets(run_web, tmp_path):
    words = ["Go", ".", "\n", "Oslo-born", "Ada", "left"]
    annotations = {"sent_starts": [1, -1, 1, -1, 1, -1], "tags": ["X"] * 6}
    doc = Doc(spacy.blank("en").vocab, words, [0, 0, 0, 1, 1, 0], **annotations)
    DocBin(docs=[doc]).to_disk(tmp_path / "teacher.spacy")
    expected = {"Tags": "0.0", "Sentence starts": "66.7"}
    assert run_web("--teacher", tmp_path / "teacher.spacy") == expected


def test_web_times_each_case(run_web, tmp_path):
    srsly.write_gzip_jsonl(tmp_path / "news.jsonl.gz", [{"text": "word " * 20}] * 20)
    cells = run_web("--text", tmp_path / "news.jsonl.gz", "--size", 0.001, "--rounds", 1)
    assert {"Articles, words/s", "One sentence, ms", "Cold start, s", "Size, MB"} <= cells.keys()
