"""Distillation from another library's pipeline, without gold data."""

import json
from pathlib import Path

import pytest
import spacy
import torch
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc, DocBin
from spacy.training import Corpus

from conll_ner.distillation import labeling, projection
from conll_ner.distillation.label_cache import read_manifest, read_shard, write_shard
from conll_ner.distillation.reader import DistillationReader
from conll_ner.distillation.teachers import load_teacher
from conll_ner.runtime.tokenizer import configure_tokenizer

CPU = torch.device("cpu")
OURS, THEIRS = configure_tokenizer(spacy.blank("en")), spacy.blank("en")


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """It sets tags, POS, morphology, lemmas, entities and sentences by rules."""
    nlp = spacy.blank("en")
    ruler = nlp.add_pipe("attribute_ruler")
    ruler.add([[{}]], {"TAG": "NN", "POS": "NOUN", "MORPH": "Number=Sing"})
    ruler.add([[{"LOWER": "was"}]], {"TAG": "VBD", "POS": "VERB", "MORPH": "Tense=Past"})
    lookups = nlp.add_pipe("lemmatizer", config={"mode": "rule"}).lookups
    lookups.add_table("lemma_rules", {"verb": [["ed", ""]]})
    lookups.add_table("lemma_index", {"verb": []})
    lookups.add_table("lemma_exc", {"verb": {"was": ["be"]}})
    nlp.add_pipe("entity_ruler").add_patterns([{"pattern": "South", "label": "CITY"}])
    nlp.add_pipe("sentencizer")
    nlp.meta |= {"name": "rules", "author": "A company", "license": "CC-BY-4.0"}
    nlp.to_disk(directory := tmp_path_factory.mktemp("teacher"))
    return directory


@pytest.fixture
def texts(cli, corpus):
    texts = [eg.reference.text for eg in Corpus(corpus / "train.spacy", limit=40)(OURS)]
    Path("text.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    return texts


def test_a_student_gets_every_annotation_of_its_teacher(cli, encoders, teacher, texts):
    options = ["--model.encoder", encoders["roberta"], "--training.optimizer.encoder_rate", 3e-3]
    options += [
        "--training.batcher.pieces",
        512,
        "--model.epochs",
        10,
        "--components.tagger.loss_weight",
        1,
    ]
    output = cli("distill", "--text", "text.jsonl", "--teacher", teacher, *options)
    assert "There is no gold training data" in output
    assert "One text in 10 is the dev split" in output
    student = spacy.load("training/student/model-best")
    pipes = ["encoder", "tagger", "morphologizer", "ner", "senter", "lemmatizer"]
    assert student.pipe_names == pipes
    doc = student("Mark was born in South.\nThe library was designed by Diego.")
    assert (doc[1].tag_, doc[1].pos_, str(doc[1].morph)) == ("VBD", "VERB", "Tense=Past")
    assert doc[1].lemma_ == "be"
    assert [(entity.text, entity.label_) for entity in doc.ents] == [("South", "CITY")]
    assert [sentence[0].text for sentence in doc.sents] == ["Mark", "The"]
    assert "CC-BY-4.0" in student.meta["license"]
    assert str(teacher) not in student.config.to_str()
    assert "VBD" not in student.config.to_str()  # the `$` of `PRP$` would double at each save


def test_gold_tags_that_the_teacher_lacks_are_ignored(teacher, corpus, tmp_path):
    labeler = labeling.Labeler(load_teacher([str(teacher)], CPU), (), tmp_path, CPU)
    path = labeler.cache_labels(lambda: ["South was"], None, lambda *_: None)
    gold = Corpus(corpus / "dev.spacy", limit=1)
    gold_example, labeled = DistillationReader(gold, path, lambda _, eg: [eg], 1, 0)(OURS)
    assert gold_example.reference.ents
    assert {(t.tag_, t.pos_, str(t.morph)) for t in gold_example.reference} == {("", "", "")}
    assert [token.tag_ for token in labeled.reference] == ["NN", "VBD"]


def test_too_little_to_learn_from_is_refused(cli, teacher, texts):
    spacy.blank("en").to_disk("blank")
    command = ["distill", "--text", "text.jsonl", "--teacher"]
    assert "predicts no entities, tags or sentences" in cli(*command, "blank", fails=True)
    assert "no DocBin at typo.spacy" in cli(*command, teacher, "--paths.dev=typo.spacy", fails=True)
    Path("text.jsonl").write_text('{"text": "South"}')
    assert "only one text" in cli(*command, teacher, fails=True)


def test_workers_write_the_same_labels_and_held_out_texts_are_not_read(
    teacher, tmp_path, monkeypatch
):
    monkeypatch.setattr(labeling, "SHARD_CHARACTERS", 50)
    texts, source = [f"Text {i} of South." for i in range(25)], load_teacher([str(teacher)], CPU)
    paths = [
        labeling.Labeler(source, (str(teacher),), tmp_path / str(count), CPU, count).cache_labels(
            lambda: texts, 10, lambda *_: None
        )
        for count in (1, 2)
    ]
    assert read_manifest(paths[0]) == read_manifest(paths[1])
    dev_docs = DocBin().from_disk(labeling.get_dev_path(paths[1])).get_docs(OURS.vocab)
    assert [doc.text for doc in dev_docs] == texts[::10]
    reader = DistillationReader(None, paths[1], lambda _, example: [example], 0, 0)
    docs = [example.reference for example in reader(OURS)]
    assert [doc.text for doc in docs] == [text for text in texts if text not in texts[::10]]
    assert {entity.text for doc in docs for entity in doc.ents} == {"South"}


def test_noun_chunks_and_tags_are_projected_and_survive_a_shard(tmp_path):
    source = Doc(
        spacy.blank("en").vocab,
        words=["The New", "office", "opened"],
        tags=["DT", "NN", "VBD"],
        pos=["DET", "NOUN", "VERB"],
        heads=[1, 2, 2],
        deps=["det", "nsubj", "ROOT"],
    )
    projection.project_annotations(source, target := OURS.make_doc(source.text))
    write_shard(tmp_path / "shard.spacy", [target])
    for doc in (target, *read_shard(tmp_path / "shard.spacy", OURS.vocab)):
        assert [(c.text, c.label_) for c in doc.spans["chunks"]] == [("The New office", "NP")]
        assert [token.tag_ for token in doc] == ["", "", "NN", "VBD"]
        assert not doc.has_annotation("LEMMA")


@given(st.lists(st.sampled_from(["Oslo", "a.b", " ", "\n", "\n\n", ".", "\t"]), min_size=1))
def test_each_line_of_unwrapped_text_starts_a_sentence_at_a_word(parts):
    text = "".join(parts[:12])
    ours, theirs = OURS.make_doc(text), THEIRS.make_doc(text)
    projection.mark_line_starts(ours, theirs)
    projection.project_sentence_starts(theirs, ours)
    words = [token for token in ours if not token.is_space]
    expected = [word.i for word in words[1:] if "\n" in word.nbor(-1).text]
    assert [token.i for token in ours[1:] if token.is_sent_start] == expected
