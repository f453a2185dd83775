from pathlib import Path

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import DocBin

from conll_ner.corpus.articles import Sentence
from conll_ner.corpus.splits import SPLITS, find_splits, hold_out_splits
from conll_ner.runtime.errors import UserError


def write_files(directory, names):
    for name in names.split():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("".join(f"{name}{i} B-PER\n\n" for i in range(50)))
    return directory


def read_docs(path):
    return list(DocBin().from_disk(path).get_docs(spacy.blank("en").vocab))


@pytest.mark.parametrize(
    "names",
    [
        "Train.TXT valid.txt test.txt README.md .DS_Store ~$train.csv train.txt~ labels.txt",
        "wnut17train.conll emerging.dev.conll emerging.test.annotated",
        "test-corpus.train test-corpus.testa test-corpus.testb",
        "en_ewt-ud-train.iob2 en_ewt-ud-dev.iob2 en_ewt-ud-test.iob2 contest.txt",
        "train/a.txt validation/a.txt test/a.txt train/.ipynb_checkpoints/a.txt",
        "train.txt dev.txt test.txt training/meta.json",
    ],
)
def test_splits_are_found_by_their_usual_names(tmp_path, names):
    splits = find_splits(write_files(tmp_path, names))
    assert splits == {
        split: [tmp_path / name] for split, name in zip(SPLITS, names.split(), strict=False)
    }


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "README.md data/train-00000-of-00002.parquet data/train-00001-of-00002.parquet "
            "data/test-00000-of-00001.parquet",
            {"train": [1, 2], "test": [3]},
        ),
        (
            "dataset_dict.json train/state.json train/cache-1f.arrow train/data-0-of-1.arrow",
            {"train": [3]},
        ),
        ("a.ann a.txt blood-test.ann blood-test.txt new.txt annotation.conf", {"train": [0, 2]}),
        ("train/a.ann train/a.txt test/b.ann test/b.txt", {"train": [0], "test": [2]}),
        (
            "exportedproject1.json source/a.txt annotation/a.txt/kim.tsv curation/a.txt/USER.tsv",
            {"train": [2, 3]},
        ),
    ],
)
def test_only_the_data_in_a_tools_directory_is_listed(tmp_path, names, expected):
    paths = [tmp_path / name for name in names.split()]
    splits = find_splits(write_files(tmp_path, names))
    assert splits == {split: [paths[i] for i in indices] for split, indices in expected.items()}


def test_a_change_to_brats_text_is_converted_again(cli, tmp_path):
    (data := tmp_path / "in").mkdir()
    for name in "abcd":
        (data / f"{name}.txt").write_text(f"Ada left {name}")
    for name in "abc":
        (data / f"{name}.ann").write_text("T1\tPER 0 3\tAda\n")
    assert "Not read: d.txt" in cli("convert", data, "out")
    (data / "a.txt").write_text("Ada left early")
    assert "Skipping" not in cli("convert", data, "out")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("train.txt dev.txt valid.txt", "more than one dev file: dev.txt, valid.txt"),
        ("all.txt test.txt", "no train file"),
        ("README.md", "no data files"),
    ],
)
def test_a_directory_that_is_ambiguous_is_refused(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        find_splits(write_files(tmp_path, names))


@pytest.mark.parametrize(
    ("names", "sizes"),
    [
        ("all.txt", [40, 5, 5]),
        ("dev.txt", [40, 5, 5]),
        ("kim.txt lee.txt", [80, 10, 10]),
        ("train.txt test.txt", [45, 5, 50]),
        ("train.txt dev.txt", [45, 50, 5]),
    ],
)
def test_missing_splits_are_held_out_and_reported(cli, tmp_path, names, sizes):
    assert "split by document, with seed 0" in cli(
        "convert", write_files(tmp_path / "in", names), "out"
    )
    assert [len(read_docs(f"out/{split}.spacy")) for split in SPLITS] == sizes


def test_a_lone_file_is_split_on_request_and_by_the_seed(cli, tmp_path):
    write_files(tmp_path, "all.txt")
    assert "add --split" in cli("convert", "all.txt", "whole")
    for out, seed in (("a", 0), ("b", 0), ("c", 1)):
        cli("convert", "all.txt", out, "--split", "--seed", seed)
    a, b, c = (Path(out, "test.spacy").read_bytes() for out in "abc")
    assert a == b != c


@given(
    st.lists(st.integers(0, 30), min_size=3).filter(lambda item: len(set(item)) > 2), st.integers()
)
def test_no_document_is_lost_and_no_text_is_in_two_splits(numbers, seed):
    parts = hold_out_splits([[Sentence([str(n)], [])] for n in numbers], ["dev", "test"], seed)
    texts = [[int(article[0].words[0]) for article in item] for item in parts.values()]
    assert all(texts)
    assert sorted(n for item in texts for n in item) == sorted(numbers)
    assert sum(len(set(item)) for item in texts) == len(set(numbers))


def test_the_summary_names_shared_text_unseen_labels_and_every_repair(cli, tmp_path):
    shared = "Ada B-PER\nleft O\nfor O\nOslo B-LOC\ntoday O\n\n"
    (data := tmp_path / "in").mkdir()
    (data / "train.txt").write_text(shared * 7 + "so O\nLee I-PER\n\n" * 7)
    (data / "dev.txt").write_text("Kim B-per\n")
    (data / "test.txt").write_text(shared + shared.replace("today", "again"))
    (data / "extra.txt").write_text(shared)
    output = cli("convert", data, "out")
    for phrase in (
        "1 of test's 2 sentences of 5 tokens or more are in train too",
        "never learned: per.",
        "only their case differs: PER, per.",
        "train.txt, line 44: 'Lee I-PER'",
        "and 2 more",
        "Not read: extra.txt",
    ):
        assert phrase in output
    assert Path("out/conversion.txt").read_text().count("'Lee I-PER'") == 7


def test_a_docbin_is_split_with_all_that_it_holds_and_never_overwritten(cli, tmp_path):
    docs = list(spacy.blank("en").pipe(f"Ada ran {i} km." for i in range(10)))
    for doc in docs:
        doc.ents, doc.cats, doc.user_data["id"] = [doc.char_span(0, 3, "PER")], {"run": 1.0}, 7
        doc[1].lemma_ = "run"
    Path("in").mkdir()
    DocBin(docs=docs, store_user_data=True).to_disk("in/train.spacy")
    assert "is an input" in cli("convert", "in", "in", fails=True)
    cli("convert", "in", "out")
    (doc,) = read_docs("out/test.spacy")
    assert (doc[1].lemma_, doc.cats, doc.user_data, doc.ents[0].text) == (
        "run",
        {"run": 1},
        {"id": 7},
        "Ada",
    )
