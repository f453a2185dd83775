import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import spacy
import torch
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Corpus, Example

from conll_ner.distillation.completion import complete_docs
from conll_ner.distillation.teachers import load_teacher
from conll_ner.runtime.soft_tags import UNKNOWN_PROBABILITY, build_soft_targets, get_soft_tags


def compute_mean_f1(scores, labels):
    return np.mean([scores["ents_per_type"][label]["f"] for label in labels])


@pytest.fixture
def new_label_corpus(corpus, tmp_path):
    """The sample, in which each `the` is an entity and nothing else is."""
    for split in ("train", "dev", "test"):
        docs = list(DocBin().from_disk(corpus / f"{split}.spacy").get_docs(spacy.blank("en").vocab))
        for doc in docs:
            doc.ents = [Span(doc, t.i, t.i + 1, "THE") for t in doc if t.text == "the"]
        (tmp_path / "corpus").mkdir(exist_ok=True)
        DocBin(docs=docs).to_disk(tmp_path / f"corpus/{split}.spacy")


def test_a_new_label_is_learned_and_the_old_ones_are_kept(
    cli, new_label_corpus, model, nlp, corpus
):
    base = shutil.copytree(model, "training/model-best")  # the result replaces it
    command = ("train", "--base", base, "--model.epochs", 3, "--components.ner.threshold", 0.01)
    assert "Labels kept from the base: LOC, MISC, ORG, PER" in cli(*command)
    assert "Skipping" in cli(*command)
    fine_tuned = spacy.load("training/model-best")
    before, after = (
        pipeline.evaluate(list(Corpus(corpus / "train.spacy")(pipeline)))
        for pipeline in (nlp, fine_tuned)
    )
    old = nlp.get_pipe("ner").labels
    assert compute_mean_f1(after, old) > 0.85 * compute_mean_f1(before, old) > 0.3
    assert after["tag_acc"] > before["tag_acc"] - 0.02
    ner, calibration = fine_tuned.get_pipe("ner"), nlp.get_pipe("ner").cfg["calibration"]
    assert (ner.threshold, ner.cfg["calibration"][:-1]) == (0.01, calibration)
    assert list(ner.cfg["label_calibration"]) == ["THE"]

    output = cli("evaluate", "training/model-best", "corpus/test.spacy", "--output", "test.json")
    assert "Not scored: LOC, MISC, ORG, PER" in output
    score = json.loads(Path("test.json").read_text())["analysis"]["all"]["f"]
    assert score > 0.9
    cli("package", "--metrics", "test.json", "--name", "marked")
    card = Path("packages/en_marked/README.md").read_text("utf-8")
    assert f"{100 * score:.2f} |\n" in card.split("| all |")[1]
    assert "its base pipeline also apply. Trained on conll-ner's invented" in card


def test_the_license_of_the_ready_made_pipeline_is_inherited(cli, new_label_corpus):
    dev = Doc(spacy.blank("en").vocab, ["the", "end"], ents=["B-THE", "B-ONLY_IN_DEV"])
    DocBin(docs=[dev]).to_disk("corpus/dev.spacy")
    output = cli("train", "--base", "conll_ner", "--training.max_steps", 1)
    assert "Labels from the data: ONLY_IN_DEV, THE." in output
    meta = json.loads(Path("training/model-best/meta.json").read_text())
    assert meta["license"] == "LicenseRef-Research-Use AND LicenseRef-Training-Data"
    assert (meta["training"]["base_corpora"], "measured" in meta) == (["conll2003"], False)


def test_the_base_labels_the_tokens_outside_gold_entities(model):
    teacher = load_teacher([str(model)], torch.device("cpu"))
    nlp = teacher.nlp
    words = ["Maria", "Okafor", "visited", "Oslo", "on", "Monday", "."]
    base_entities = [entity.text for entity in nlp(Doc(nlp.vocab, words=words)).ents]
    nlp.get_pipe("ner").add_label("DAY")

    def find_unknown_tokens(*tags):
        (doc,) = complete_docs(teacher, [Doc(nlp.vocab, words=words, ents=list(tags))], ["DAY"])
        assert [entity.text for entity in doc.ents] == [*base_entities, "Monday"]
        return (get_soft_tags(doc)["ner"] == UNKNOWN_PROBABILITY).any(axis=1).nonzero()[0].tolist()

    assert base_entities
    assert find_unknown_tokens(*"OOOOO", "B-DAY", "O") == []
    assert find_unknown_tokens(*"OOOOO", "B-DAY", None) == [6]
    assert find_unknown_tokens(*[None] * 5, "B-DAY", None) == []


def test_unknown_tags_share_the_probability_of_outside():
    soft, predicted = (
        np.array([[0.8, 0.2, UNKNOWN_PROBABILITY], [0.8, 0.2, 0]]),
        np.array([[0.1, 0.6, 0.3]] * 2),
    )
    assert build_soft_targets(soft, predicted) == pytest.approx(
        np.array([[0.2, 0.2, 0.6], [0.8, 0.2, 0]])
    )


def test_add_label_changes_no_result_until_the_label_is_learned(nlp, tmp_path):
    text = "Maria Okafor visited Oslo on Monday."
    before = [(entity.text, entity.label_) for entity in nlp(text).ents]
    nlp.get_pipe("ner").add_label("DAY")
    nlp.to_disk(tmp_path)
    for pipeline in (nlp, spacy.load(tmp_path)):
        assert [(entity.text, entity.label_) for entity in pipeline(text).ents] == before
    example = Example.from_dict(nlp.make_doc(text), {"entities": [(29, 35, "DAY")]})
    for _ in range(40):
        nlp.update([example])
    assert [(entity.text, entity.label_) for entity in nlp(text).ents] == [("Monday", "DAY")]


def test_invalid_base_options_are_refused(cli, new_label_corpus, model):
    spacy.blank("en").to_disk("blank")
    assert "no conll-ner 'ner' pipe" in cli("train", "--base", "blank", fails=True)
    assert "Omit --encoder" in cli("train", "--base", model, "--encoder", "x", fails=True)
    assert "Add --base" in cli("train", "--rehearse", "text", fails=True)
