"""Each model family, from a corpus to a pipeline that tags any text."""

import json
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import spacy
import srsly
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.training import Corpus, Example

from conll_ner.cli.train import run_training
from conll_ner.distillation.teachers import label_texts, load_teacher
from conll_ner.training.recipe import load_recipe

TEXT = "Maria Okafor visited Berlin on Monday."
EXPECTED_ENTITIES = [("Maria Okafor", "PER"), ("Berlin", "LOC")]
FAMILIES = ["bilstm-crf", "spans", "luke"]


def get_data_paths(corpus):
    return {f"paths.{split}": str(corpus / f"{split}.spacy") for split in ("train", "dev")}


def describe_spans(spans):
    return [(span.text, span.label_) for span in spans]


@pytest.fixture(scope="module")
def train_family(tmp_path_factory, corpus, encoders, luke):
    tiny = {"model.encoder": str(encoders["roberta"]), "training.optimizer.encoder_rate": 3e-3}
    family_overrides = {
        "bilstm-crf": {
            "model.epochs": 6,
            "components.encoder.model.hidden": 48,
            "training.dropout": 0.1,
            "components.encoder.model.dropout": 0.1,
        },
        "spans": {"model.epochs": 6, "training.optimizer.head_rate": 5e-3},
        "luke": {
            "model.encoder": str(luke),
            "model.epochs": 4,
            "components.ner.model.longest": 3,
            "corpora.train.window": 64,
            "training.accumulate_gradient": 1,
            "training.batcher.pieces": 512,
            "training.optimizer.head_rate": 5e-3,
        },
    }
    model_directory = tmp_path_factory.mktemp("families")

    def train_family(name):
        changes = (
            get_data_paths(corpus)
            | tiny
            | family_overrides[name]
            | {"training.eval_frequency": 10_000}
        )
        if not (model_directory / name).exists():
            run_training("train", name, changes, [], model_directory / name, "cpu", 1000)
        return model_directory / name / "model-best"

    return train_family


@pytest.fixture(scope="module", params=FAMILIES)
def model_directory(request, train_family):
    return train_family(request.param)


@pytest.fixture(scope="module")
def nlp(model_directory):
    return spacy.load(model_directory)


def test_it_learns_the_sample_and_its_wheel_scores_the_same(cli, model_directory, corpus):
    """Scored on the training split, because the other splits have unseen names."""
    cli(
        "evaluate",
        model_directory,
        corpus / "train.spacy",
        "--output",
        "s.json",
        "--report",
        "r.html",
    )
    scores = json.loads(Path("s.json").read_text())
    assert scores["ents_f"] > 0.7
    assert spacy.load(model_directory).get_pipe("ner").cfg["calibration"]
    cli("package", model_directory, "--metrics", "s.json", "--dev", corpus / "dev.spacy")
    shutil.unpack_archive(*Path("packages").rglob("*.whl"), "site", "zip")
    with Path("site/en_conll_ner/runtime/version.py").open("a") as file:
        file.write('__version__ = "99.0"\n')  # so that the wheel's own copy serves
    code = """
import sys, spacy
nlp = spacy.load("en_conll_ner")
scores = nlp.evaluate(spacy.training.Corpus(sys.argv[1])(nlp))
print(scores["ents_f"], "transformers" in sys.modules)
"""
    command = [sys.executable, "-c", code, corpus / "train.spacy"]
    f1, in_torch = subprocess.check_output(command, cwd="site", text=True).split()
    assert (float(f1), in_torch) == (scores["ents_f"], str(model_directory.parent.name == "luke"))


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*TEXT.split(), " ", "\n", "\n\n", "\u200b", "東京", "x" * 200])))
def test_any_text_gets_scored_entities_within_its_paragraphs(nlp, parts):
    doc = nlp(" ".join(parts))
    assert all(a.end <= b.start for a, b in pairwise(doc.ents))
    for entity in doc.ents:
        assert 0 <= entity._.score <= 1
        assert entity.text == entity.text.strip(" \n\u200b")
        assert "\n\n" not in entity.text


def test_results_do_not_depend_on_the_batch(nlp, corpus):
    def results(doc):
        return describe_spans(doc.ents), pytest.approx([e._.score for e in doc.ents], abs=2e-4)

    texts = [eg.reference.text for eg in Corpus(corpus / "dev.spacy")(nlp)][:12]
    texts += ["", " ", "Berlin", " ".join(texts)]
    alone = [(ents, scores.expected) for ents, scores in map(results, map(nlp, texts))]
    assert sum(len(ents) for ents, _ in alone) > 50
    assert list(map(results, nlp.pipe(texts))) == alone


def test_no_entity_crosses_a_cell_or_a_sentence_start(nlp):
    assert not any("\t" in entity.text for entity in nlp(TEXT.replace(" ", "\t", 1)).ents)
    doc = nlp.make_doc(TEXT)
    doc[1].is_sent_start = True
    assert not any(entity.start < 1 < entity.end for entity in nlp(doc).ents)
    assert nlp(TEXT).ents[0].text == "Maria Okafor"


def test_an_earlier_pipes_entities_stay(model_directory):
    nlp = spacy.load(model_directory)
    assert describe_spans(nlp(TEXT).ents) == EXPECTED_ENTITIES
    ruler = nlp.add_pipe("entity_ruler", before="ner")
    ruler.add_patterns([{"label": "OWN", "pattern": "Okafor visited"}])
    assert describe_spans(nlp(TEXT).ents)[-2:] == [("Okafor visited", "OWN"), ("Berlin", "LOC")]


def test_a_new_label_changes_nothing_until_it_is_learned_and_is_stored(model_directory, tmp_path):
    nlp = spacy.load(model_directory)
    nlp.get_pipe("ner").add_label("DAY")
    assert describe_spans(nlp(TEXT).ents) == EXPECTED_ENTITIES
    gold = {"entities": [(0, 12, "PER"), (21, 27, "LOC"), (31, 37, "DAY")]}
    for _ in range(60):
        nlp.update([Example.from_dict(nlp.make_doc(TEXT), gold)])
    nlp.to_disk(tmp_path)
    assert describe_spans(spacy.load(tmp_path)(TEXT).ents) == [
        *EXPECTED_ENTITIES,
        ("Monday", "DAY"),
    ]


def test_it_can_be_a_teacher(model_directory):
    (doc,) = label_texts(load_teacher([str(model_directory)], torch.device("cpu")), [TEXT])
    assert describe_spans(doc.ents) == EXPECTED_ENTITIES
    assert doc.user_data["conll_ner.soft_tags"]["ner"].sum(axis=1) == pytest.approx(1, abs=0.01)


def test_the_crf_learns_its_transitions_and_the_bilstm_ignores_padding(train_family):
    nlp = spacy.load(train_family("bilstm-crf"))
    ner, encoder = nlp.get_pipe("ner"), nlp.get_pipe("encoder")
    begin, inside, last = (ner.tags.index(f"{role}-PER") for role in "BIL")
    transitions = ner.decoder.transitions
    assert transitions[begin, last] > transitions[begin, inside] > -np.inf
    docs = [nlp.make_doc(TEXT), nlp.make_doc(TEXT * 9)]
    exported = encoder.model.predict(docs)[0]
    encoder.shim.network.eval()
    for batch in (docs, docs[:1]):
        assert encoder.model.begin_update(batch)[0][0] == pytest.approx(exported, abs=1e-5)


def test_a_base_may_have_a_crf_and_not_a_span_head(cli, train_family, corpus):
    data = [part for name, path in get_data_paths(corpus).items() for part in (f"--{name}", path)]
    assert "has a span head" in cli("train", "--base", train_family("spans"), *data, fails=True)
    cli("train", "--base", train_family("bilstm-crf"), *data, "--training.max_steps", 5)
    assert describe_spans(spacy.load("training/model-best")(TEXT).ents) == EXPECTED_ENTITIES


def test_nested_entities_are_read_learned_and_scored(cli, encoders):
    records = []
    for city in ("Oslo", "Berlin", "New York", "Lagos", "Lima", "Kyoto"):
        for person in ("Ada Okafor", "Li Wei", "Maria Brooks", "Omar Haddad", "Eva Berg"):
            for verb in ("left", "joined", "praised"):
                text = f"{person} {verb} the well-known Bank of {city} today."
                names = {person: "PER", f"Bank of {city}": "ORG", city: "LOC"}
                spans = [[text.index(x), text.index(x) + len(x), y] for x, y in names.items()]
                records.append({"text": text, "label": spans})
    srsly.write_jsonl("data.jsonl", records)
    cli("convert", "data.jsonl", "corpus", "--split", "--nested", "true")
    printed = cli(
        *("train", "--config", "small", "--nested", "true", "--encoder", encoders["roberta"]),
        *("--components.ner.model.longest", 3, "--training.optimizer.encoder_rate", 3e-3),
        *("--model.epochs", 25, "--training.batcher.pieces", 256),
    )
    long = sum("York" in eg.text for eg in Corpus("corpus/train.spacy")(spacy.blank("en")))
    assert f"{long} of 216 gold spans exceed the limit of 3 words" in printed
    doc = spacy.load("training/model-best")("Li Wei left the well-known Bank of Lima today.")
    assert describe_spans(doc.ents) == [("Li Wei", "PER"), ("Bank of Lima", "ORG")]
    assert describe_spans(doc.spans["entities"]) == [*describe_spans(doc.ents), ("Lima", "LOC")]
    assert all(span._.score > 0.5 for span in doc.spans["entities"])
    merged = spacy.pipeline.merge_entities(doc.copy())
    assert describe_spans(merged.spans["entities"]) == describe_spans(doc.ents)

    outputs = ("--output", "s.json", "--report", "r.html", "--predictions", "p.txt")
    assert "inside another" in cli(
        "evaluate", "training/model-best", "corpus/train.spacy", *outputs
    )
    scores = json.loads(Path("s.json").read_text())
    assert scores["analysis"]["all"]["f"] == pytest.approx(scores["spans_entities_f"])
    assert scores["spans_entities_r"] == pytest.approx(1 - long / 216)
    assert scores["analysis"]["nesting"]["inside another"]["correct"] == 72
    assert "inside another" in cli("evaluate", "training/model-best", "data.jsonl")
    assert json.loads(cli("score", "p.txt", "--json"))["f"] == pytest.approx(scores["ents_f"])


def test_japanese_is_scored_by_characters_and_half_a_token_is_a_miss(cli, japanese, encoders):
    assert "'訪|日'" in cli("convert", japanese, "corpus", "--split", "--lang", "ja")
    options = ("--training.optimizer.encoder_rate", 3e-3, "--model.epochs", 12)
    assert "Language: ja" in cli(
        "train", "--config", "small", "--encoder", encoders["roberta"], *options
    )
    cli("evaluate", "training/model-best", "corpus/train.spacy", "--output", "metrics/test.json")
    nlp = spacy.load("training/model-best")
    halves = sum("訪日" in eg.text for eg in Corpus("corpus/train.spacy")(nlp))
    row = json.loads(Path("metrics/test.json").read_text())["analysis"]["all"]
    assert 0.8 * row["gold"] < row["correct"] <= row["gold"] - halves
    assert "'訪|日'" in cli("evaluate", "training/model-best", japanese)
    assert 'spacy.load("ja_conll_ner")' in cli("package")


def test_another_language_gets_a_multilingual_encoder_unless_one_is_given(root, corpus):
    def encoder(**changes):
        recipe = load_recipe(root / "configs/spans.cfg", get_data_paths(corpus) | changes)
        return recipe.config.interpolate()["components"]["encoder"]["model"]["name"]

    english = "FacebookAI/roberta-base"
    assert encoder() == encoder(**{"nlp.lang": "de", "model.encoder": english}) == english
    assert encoder(**{"nlp.lang": "de"}) == "FacebookAI/xlm-roberta-base"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--config", "small", "--vectors", "glove.txt"], "with --config bilstm-crf"),
        (["--config", "small", "--lang", "japanese"], "Cannot tokenize the language 'japanese'"),
        (["--config", "spans", "--components.ner.model.longest", 0], "Set it to 1 to 128"),
    ],
)
def test_a_wrong_setting_gets_one_message(cli, overrides, options, message):
    assert message in cli("train", *options, *overrides, fails=True)
