import json
import random

import numpy as np
import pytest
import spacy
import srsly
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Corpus, Example

from conll_ner.cli.progress import TrainingProgress
from conll_ner.corpus.mixture import Coverage, read_mixture
from conll_ner.runtime.annotations import get_all_entities
from conll_ner.runtime.calibration import match_reference
from conll_ner.runtime.prompts.labels import LABELS_KEY
from conll_ner.runtime.prompts.targets import build_targets
from conll_ner.training.open_examples import ExampleSampler, Source, split_passages

WORDS = ["Ada", "met", "the", "mayor", "of", "old", "Oslo"]
MIXTURE = """
[train.towns]
files = ["towns.jsonl"]
repeat = 2
[train.people]
files = ["people.jsonl"]
marks = "some"
rename = { PER = "writer" }
[dev]
rivers = { files = ["rivers.jsonl"], most = 3 }
[test]
rivers = { files = ["rivers.jsonl"] }
towns = { files = ["held.jsonl"] }
[rename]
junk = ""
[narrower]
person = ["writer"]
"""


def build_doc(*spans):
    doc = Doc(spacy.blank("en").vocab, words=WORDS)
    doc.spans["open_ner"] = [Span(doc, *span) for span in spans]
    return doc


@pytest.fixture
def mixture_directory(cli, tmp_path):
    def build_rows(label, numbers):
        words = ([f"Name{n}", "lies", "far", "from", "here", "today"] for n in numbers)
        return [{"tokens": tokens, "spans": [[0, 1, label], [5, 6, "junk"]]} for tokens in words]

    srsly.write_jsonl(tmp_path / "towns.jsonl", build_rows("town", range(40)))
    srsly.write_jsonl(tmp_path / "people.jsonl", build_rows("PER", range(40, 60)))
    srsly.write_jsonl(tmp_path / "rivers.jsonl", build_rows("river", range(60, 70)))
    srsly.write_jsonl(tmp_path / "held.jsonl", build_rows("town", range(5)))
    (tmp_path / "mix.toml").write_text(MIXTURE)
    cli("mix", "mix.toml", ".", "mixed")
    return tmp_path / "mixed"


@pytest.mark.parametrize(
    ("coverage", "present", "absent"),
    [(Coverage.ALL, 1, 1), (Coverage.PRESENT, 1, 0), (Coverage.SOME, 0, 0)],
)
def test_the_weight_of_an_outside_token_follows_the_coverage_of_its_source(
    coverage, present, absent
):
    source = Source([build_doc((0, 1, "writer")), build_doc((6, 7, "town"))], coverage)
    sampler = ExampleSampler([source, Source([build_doc((3, 4, "drug"))])], {"writer": "person"})
    (passage,) = split_passages(source.docs[0])
    weights = sampler.compute_weights(source, passage, ["writer", "town", "drug"])
    assert weights[0].tolist() == [1, 1, 1]
    assert weights[6].tolist() == [present, absent, 0.25]


def test_a_span_gets_the_most_specific_label_in_the_prompt():
    nlp, source = (
        spacy.blank("en"),
        Source([build_doc((0, 1, "writer")), build_doc((6, 7, "town"))]),
    )
    sampler, seen = ExampleSampler([source], {"writer": "person"}), set()
    random.seed(0)
    for _ in range(300):
        example = sampler.sample_example(nlp, source, split_passages(source.docs[0]))
        prompt = set(example.predicted.user_data[LABELS_KEY])
        labels = [span.label_ for span in example.reference.spans["open_ner"]]
        assert labels == [x for x in ("writer", "person") if x in prompt][:1]
        seen.add((*labels, "town" in prompt))
    assert seen >= {("writer", True), ("person", True), (True,)}


def test_a_long_document_is_split_between_its_spans():
    doc = Doc(spacy.blank("en").vocab, words=["a", "."] * 300)
    doc.spans["open_ner"] = [Span(doc, i, i + 7, "x") for i in range(0, 590, 8)]
    passages = split_passages(doc)
    assert max(len(passage.words) for passage in passages) < 110
    texts = [" ".join(p.words[a:b]) for p in passages for a, b, _ in p.spans]
    assert texts == [span.text for span in doc.spans["open_ner"]]


def test_targets_follow_the_characters_when_the_tokens_differ():
    reference = build_doc((0, 1, "a"), (5, 7, "a"), (3, 4, "b"), (6, 7, "b"))
    words, spaces = ["A", "da", "met", "the mayor", "of", "old", "Oslo"], [False] + [True] * 6
    example = Example(Doc(reference.vocab, words=words, spaces=spaces), reference)
    tags, weights = build_targets(example, ["a", "b"], "open_ner", np.arange(7))
    assert tags.T.tolist() == [[1, 2, 0, 0, 0, 1, 2], [0, 0, 0, 1, 0, 0, 1]]
    assert np.argwhere(weights == 0).tolist() == [[3, 1]]


def test_a_mixture_renames_and_keeps_held_out_text_from_training(mixture_directory):
    def read_docs(name):
        return list(DocBin().from_disk(mixture_directory / name).get_docs(spacy.blank("en").vocab))

    assert {doc[0].text for doc in read_docs("train/towns.spacy")} == {
        f"Name{n}" for n in range(5, 40)
    }
    assert {s.label_ for doc in read_docs("train/people.spacy") for s in get_all_entities(doc)} == {
        "writer"
    }
    assert len(read_docs("dev/rivers.spacy")) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("repeat = 2", "repeats = 2", "train.towns.repeats"),
        ("repeat = 2", "repeat = -2", "train.towns.repeat"),
        ("repeat = 2", "repeat = ", "line 4"),
        ('"some"', '"few"', "train.people.marks"),
        ("people.jsonl", "lost.jsonl", "lost.jsonl"),
    ],
)
def test_an_error_in_a_mixture_is_named_and_loses_nothing(
    cli, mixture_directory, tmp_path, old, new, message
):
    (tmp_path / "mix.toml").write_text(MIXTURE.replace(old, new))
    assert message in cli("mix", "mix.toml", ".", mixture_directory, fails=True)
    assert (mixture_directory / "train/towns.spacy").exists()


def test_mix_replaces_only_a_directory_that_it_wrote(cli, mixture_directory, tmp_path):
    cli("mix", "mix.toml", ".", mixture_directory)
    (mixture_directory / "notes.txt").write_text("mine")
    assert "other files" in cli("mix", "mix.toml", ".", mixture_directory, fails=True)


def test_the_shipped_mixture_trains_on_no_test_file_or_domain_that_it_leaves_out(root):
    mixture = read_mixture(root / "configs/open-ner.toml")
    files = [file for part in mixture.train.values() for file in part.files]
    assert not [
        f for f in files if any(x in f for x in ("test", "figer", "few-nerd", *mixture.dev))
    ]


def test_a_resumed_run_ends_with_the_same_adapter(
    cli, mixture_directory, encoders, tmp_path, monkeypatch
):
    arguments = ["train", "--config", "open-ner", "--encoder", encoders["bert"], "--device", "cpu"]
    arguments += [
        "--paths.train",
        mixture_directory / "train",
        "--paths.dev",
        mixture_directory / "dev",
    ]
    arguments += ["--model.epochs", 2, "--checkpoint-seconds", 0]
    cli(*arguments, "--output", "complete")

    def interrupt(progress, state, loss):
        if state.step == 3:
            raise OSError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr(TrainingProgress, "on_step", interrupt)
        cli(*arguments, "--output", "resumed", fails=True)
    assert "Resuming from step 2" in cli(*arguments, "--output", "resumed")
    complete, resumed = tmp_path.glob("[cr]*/model-best/open_ner/adapter.safetensors")
    assert complete.read_bytes() == resumed.read_bytes()

    cli("evaluate", "complete/model-best", mixture_directory / "test", "--output", "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["analysis"]["unseen_types"] == ["river"]
    assert list(scores["also"]["towns"]["analysis"]["types"]) == ["seen"]


def test_a_trained_pipe_can_be_fine_tuned_on_new_types(open_nlp):
    text, entities = "They sold the tea in May.", [(14, 17, "drink"), (21, 24, "month")]
    example = Example.from_dict(open_nlp.make_doc(text), {"entities": entities})
    optimizer = open_nlp.resume_training()
    for _ in range(80):
        open_nlp.update([example], sgd=optimizer)
    for *_, label in entities:
        open_nlp.get_pipe("open_ner").add_label(label)
    assert [(e.start_char, e.end_char, e.label_) for e in open_nlp(text).ents] == entities


def test_training_calibrates_the_scores_until_the_next_update(open_nlp, corpus):
    pipe = open_nlp.get_pipe("open_ner")
    calibration = pipe.shim.adapter.calibration

    def measure_log_loss():
        examples = list(Corpus(corpus / "dev.spacy")(open_nlp))
        loss = 0
        for example in examples:
            (predicted,) = pipe.predict([example.predicted], threshold=0)
            matches = match_reference(example, [span for span, _ in predicted])
            scores = np.clip([score for _, score in predicted], 1e-4, 1 - 1e-4)
            loss -= np.log(np.where(matches, scores, 1 - scores)).sum()
        return loss

    calibrated_loss = measure_log_loss()
    pipe.shim.set_calibration(None)
    assert calibrated_loss < measure_log_loss()

    pipe.shim.set_calibration(calibration)
    example = Example.from_dict(open_nlp.make_doc("Oslo"), {"entities": [(0, 4, "LOC")]})
    open_nlp.update([example], sgd=open_nlp.resume_training())
    assert pipe.shim.adapter.calibration is None


def test_a_trained_pipeline_has_the_dev_score_of_its_training(open_nlp, corpus):
    scores = open_nlp.evaluate(list(Corpus(corpus / "dev.spacy")(open_nlp)))
    assert open_nlp.get_pipe("open_ner").threshold != 0.2
    assert scores["ents_f"] == pytest.approx(open_nlp.meta["performance"]["ents_f"], abs=0.02)


def test_the_threshold_applies_to_the_calibrated_score(open_nlp):
    pipe, doc = open_nlp.get_pipe("open_ner"), open_nlp.make_doc("Maria Okafor visited Berlin.")
    pipe.shim.set_calibration(None)
    best = max(score for _, score in pipe.predict([doc], threshold=0)[0])
    pipe.shim.set_calibration([1, -np.log(best / (1 - best))])
    (predicted,) = pipe.predict([doc], threshold=0.49)
    assert max(score for _, score in predicted) == pytest.approx(0.5, abs=0.005)
    assert pipe.predict([doc], threshold=0.51) == [[]]


def test_plain_spacy_train_works(root, encoders, corpus, tmp_path):
    overrides = {f"paths.{split}": str(corpus / "dev.spacy") for split in ("train", "dev")}
    overrides |= {"model.encoder": str(encoders["modernbert"]), "training.max_steps": 3}
    spacy.cli.train.train(root / "configs/open-ner.cfg", tmp_path, overrides=overrides)
    assert "open_ner" in spacy.load(tmp_path / "model-last")("Oslo").spans
