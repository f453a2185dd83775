import json
import random
from pathlib import Path

import numpy as np
import pytest
import spacy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import Doc, DocBin
from spacy.training import Corpus, Example

from conll_ner.cli.progress import TrainingProgress
from conll_ner.distillation import labeling, reader
from conll_ner.distillation.entity_swap import NameSampler, swap_entities
from conll_ner.distillation.teachers import label_texts, load_teacher
from conll_ner.files import compute_digest
from conll_ner.runtime.soft_tags import SOFT_TAGS_KEY, get_soft_tags
from conll_ner.training.augment import build_augmenter
from conll_ner.training.batching import build_batcher, build_window_reader

TEXT = "Maria Okafor visited Berlin on Monday.\nMaria Okafor visited Oslo on Friday. " * 6
CPU = torch.device("cpu")


@pytest.fixture
def command(cli, model, overrides, corpus, monkeypatch):
    monkeypatch.setattr("conll_ner.distillation.labeling.SHARD_CHARACTERS", 20_000)
    articles = Corpus(corpus / "train.spacy")(spacy.blank("en"))
    lines = (json.dumps({"text": example.reference.text}) for example in articles)
    Path("text.jsonl").write_text("\n".join(lines))
    return ["distill", "--text", "text.jsonl", "--teacher", model, *overrides]


def test_a_student_learns_every_head_from_the_teacher_alone(cli, command, nlp):
    weights = ["--components.tagger.loss_weight", 0.5, "--components.chunker.loss_weight", 0.5]
    steps = ["--model.epochs", 7, "--training.batcher.pieces", 1024]
    cli(*command, "--gold-copies", 0, *weights, *steps)
    student = spacy.load("training/student/model-best")
    assert student.pipe_names == ["encoder", "tagger", "chunker", "ner"]
    for name in ("ents_f", "tag_acc", "spans_chunks_f"):
        assert student.meta["performance"][name] > 0.7 * nlp.meta["performance"][name] > 0.1
    assert student.get_pipe("encoder").shim.onnx_backend
    assert student.meta["training"]["teachers"] == ["tiny roberta0"]


def test_a_head_that_no_teacher_has_learns_from_the_gold_data(cli, command, nlp):
    for name in ("tagger", "chunker"):
        nlp.remove_pipe(name)
    nlp.to_disk("teacher")
    command[command.index("--teacher") + 1] = "teacher"
    cli(*command, "--pos", "true", "--gold-copies", 1, "--training.batcher.pieces", 512)
    student = spacy.load("training/student/model-best")
    assert student.pipe_names == ["encoder", "tagger", "ner"]
    assert student.meta["performance"]["tag_acc"] > 0.4


def test_labeling_resumes_and_no_shard_is_labeled_twice(cli, command):
    command += ["--training.max_steps", 2, "--model.epochs", 0, "--corpora.dev.limit", 3]
    assert "; 0 were cached" in cli(*command)
    first, *others = sorted(Path("training/student/labels").glob("*.spacy"))
    times = [path.stat().st_mtime_ns for path in others]
    first.write_bytes(b"truncated")
    assert f"{first} is damaged" in cli(*command, "--system.seed", 1, fails=True)
    first.unlink()
    assert "Skipping 'distill'" in cli(*command)
    assert first.exists()
    assert [path.stat().st_mtime_ns for path in others] == times != []


def test_incompatible_teachers_are_refused_before_labeling(cli, command, model):
    spacy.blank("en").to_disk("blank")
    assert "Use it as the only teacher" in cli(*command, "--teacher", "blank", fails=True)
    assert "no pipeline 'missing'" in cli(*command, "--teacher", "missing", fails=True)
    only_blank = ["blank" if argument == model else argument for argument in command]
    assert "LOC, which --teacher does not predict" in cli(*only_blank, fails=True)
    other = spacy.load(model)
    other.get_pipe("ner").add_label("EVENT")
    other.to_disk("other")
    assert "the same labels" in cli(*command, "--teacher", "other", fails=True)
    DocBin(docs=[Doc(spacy.vocab.Vocab(), ["Go"], ents=["B-GAME"])]).to_disk("new.spacy")
    assert "GAME, which --teacher does not predict" in cli(
        *command, "--paths.train", "new.spacy", fails=True
    )
    assert not Path("training/student/labels").exists()


@pytest.fixture
def ruler(corpus, tmp_path):
    """The directory of a pipeline without conll-ner's pipes, which knows the sample's entities."""
    nlp = spacy.blank("en")
    entities = [e for eg in Corpus(corpus / "train.spacy")(nlp) for e in eg.reference.ents]
    patterns = {entity.text: entity.label_ for entity in entities} | {"Monday": "DAY"}
    nlp.add_pipe("entity_ruler").add_patterns(
        [{"pattern": text, "label": label} for text, label in patterns.items()]
    )
    nlp.add_pipe("merge_entities")
    nlp.meta["name"] = "ruler"
    nlp.to_disk(tmp_path / "ruler")
    return tmp_path / "ruler"


def test_any_pipeline_that_sets_entities_can_be_the_teacher(cli, command, ruler):
    command[command.index("--teacher") + 1] = ruler
    cli(*command, "--gold-copies", 0, "--model.epochs", 4, "--training.batcher.pieces", 512)
    student = spacy.load("training/student/model-best")
    assert student.pipe_names == ["encoder", "ner"]
    assert student.get_pipe("ner").labels == ("DAY", "LOC", "MISC", "ORG", "PER")
    assert student.meta["performance"]["ents_f"] > 0.15
    assert [e.text for e in student("It ended on Monday.").ents if e.label_ == "DAY"] == ["Monday"]
    assert student.meta["training"]["teachers"] == ["en_ruler"]


def test_hard_labels_are_projected_onto_the_students_tokens(tmp_path):
    nlp = spacy.blank("en")
    nlp.tokenizer.add_special_case("Oslofjord", [{"ORTH": "Oslo"}, {"ORTH": "fjord"}])
    names = {"Maria Okafor": "PER", "Oslo": "LOC"}
    patterns = [{"pattern": text, "label": label} for text, label in names.items()]
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    nlp.add_pipe("merge_entities")
    nlp.to_disk(tmp_path)
    (doc,) = label_texts(load_teacher([str(tmp_path)], CPU), ["Maria Okafor saw Oslofjord"])
    assert [f"{t.ent_iob_}{t.ent_type_}" for t in doc] == ["BPER", "IPER", "O", "BLOC"]
    assert get_soft_tags(doc) == {}


def test_an_epoch_has_each_doc_once_and_reads_one_group_of_shards_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(labeling, "SHARD_CHARACTERS", 1)
    monkeypatch.setattr(reader, "SHARDS_PER_GROUP", 4)
    (nlp := spacy.blank("en")).to_disk(tmp_path / "blank")
    teacher, texts = load_teacher([str(tmp_path / "blank")], CPU), [f"text{i}" for i in range(40)]
    labeler = labeling.Labeler(teacher, (), tmp_path, CPU)
    manifest = labeler.cache_labels(lambda: texts, None, lambda *_: None)
    gold = [Example(doc, doc) for doc in nlp.pipe(f"gold{i}" for i in range(5))]
    read_texts = []

    def record(nlp, example):
        read_texts.append(example.reference.text)
        yield Example(example.reference.copy(), example.reference)

    random.seed(0)
    read = reader.build_distillation_reader(lambda _: gold, manifest, record, 2, swapped=0)
    batched_texts = []
    for batch in build_batcher(2)(build_window_reader(read, encoder=None)(nlp)):
        assert len(read_texts) - len(batched_texts) <= 4 + 1 + 1  # shards, gold, lookahead
        batched_texts += [example.reference.text for example in batch]
    assert sorted(batched_texts) == sorted(texts + [eg.reference.text for eg in gold] * 2)


def test_a_resumed_streaming_run_equals_an_uninterrupted_one(cli, command, monkeypatch):
    monkeypatch.setattr(labeling, "SHARD_CHARACTERS", 2000)
    monkeypatch.setattr(reader, "SHARDS_PER_GROUP", 2)
    command += ["--training.max_steps", 8, "--model.epochs", 0, "--corpora.dev.limit", 3]
    command += ["--gold-copies", 0, "--training.batcher.pieces", 1024]
    command += ["--training.eval_frequency", 5]
    cli(*command)
    model = Path("training/student/model-best").rename("uninterrupted")

    def interrupt(progress, state, loss):
        if state.step == 6:
            raise OSError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr(TrainingProgress, "on_step", interrupt)
        patch.setattr(TrainingProgress, "on_evaluation", lambda *_: None)
        cli(*command, fails=True)
    assert "Resuming from step 5" in cli(*command)
    for name in ("encoder", "ner"):
        resumed = Path("training/student/model-best", name)
        assert compute_digest(resumed) == compute_digest(model / name)


def test_teachers_are_averaged_head_by_head(model, nlp, tmp_path):
    nlp.remove_pipe("tagger")
    nlp.get_pipe("ner").model.get_ref("output").get_param("W")[:] = 0
    nlp.to_disk(tmp_path)
    one, other, both = (
        get_soft_tags(label_texts(load_teacher([*map(str, names)], CPU), [TEXT])[0])
        for names in ([model], [tmp_path], [model, tmp_path])
    )
    assert np.allclose(both["ner"], (one["ner"] + other["ner"]) / 2, atol=1e-3)
    assert not np.allclose(both["ner"], one["ner"], atol=0.1)
    assert np.array_equal(both["tagger"], one["tagger"])


def test_the_target_is_the_soft_tags_where_present_and_otherwise_gold(nlp):
    ner = nlp.get_pipe("ner")
    example = Example.from_dict(nlp.make_doc("Oslo won"), {"entities": [(0, 4, "LOC")]})
    soft = np.zeros((2, len(ner.tags)), dtype=np.float16)
    soft[0, [ner.tags.index("U-LOC"), ner.tags.index("U-ORG")]] = 0.75, 0.25
    example.reference.user_data[SOFT_TAGS_KEY] = {"ner": soft}
    _, (gradient,) = ner.get_loss([example], [np.zeros(soft.shape, dtype="f")])
    soft[1, ner.tags.index("O")] = 1
    assert np.allclose(2 * gradient, 1 / len(ner.tags) - soft.astype("f"), atol=1e-6)


def test_a_short_form_of_a_name_is_swapped_with_its_full_form(nlp):
    words, tags = "Okafor is Maria Okafor , or Maria", "B-PER O B-PER I-PER O O B-PER"
    doc = Doc(nlp.vocab, words.split(), ents=tags.split())
    names = {"PER": [["Bo ", "Ito"], ["Al ", "Roy"]]}
    random.seed(0)
    swapped = [swap_entities(nlp, doc, NameSampler(names), 0.5).reference for _ in range(50)]
    assert {each.text.strip() for each in swapped} == {
        words,
        "Ito is Bo Ito , or Bo",
        "Roy is Al Roy , or Al",
    }
    assert all(each.has_unknown_spaces for each in swapped)  # so the augmenter may space them


@pytest.fixture(scope="module")
def labeled_doc(model):
    """Each token's soft tags are its index plus one."""
    (doc,) = label_texts(load_teacher([str(model)], CPU), [TEXT])
    doc.user_data[SOFT_TAGS_KEY] = {"ner": np.arange(1.0, len(doc) + 1)[:, None]}
    return spacy.load(model), doc


@settings(max_examples=60)
@given(st.integers(0, 2**32 - 1))
def test_soft_tags_stay_with_their_words_through_swaps_augmentation_and_windows(labeled_doc, seed):
    (nlp, doc), names = labeled_doc, {"PER": [["Jean", "-", "Luc ", "Ito"], ["Bo"]]}
    random.seed(seed)
    swapped = swap_entities(nlp, doc, NameSampler(names), 1)
    people = {entity.text for entity in swapped.reference.ents if entity.label_ == "PER"}
    assert people in ({"Jean-Luc Ito"}, {"Bo"})
    assert swapped.reference.text == TEXT.replace("Maria Okafor", *people)
    augment = build_augmenter(lower_case=0.3, no_line_breaks=0.2, hard_wrapped=0.3)
    for example in build_window_reader(lambda nlp: augment(nlp, swapped), window=40)(nlp):
        rows = get_soft_tags(example.reference)["ner"][:, 0]
        for token, row in zip(example.reference, rows, strict=True):
            if token.ent_type_ == "PER":
                assert row == 0
            elif not token.is_space:
                assert doc[int(row) - 1].lower_ == token.lower_
