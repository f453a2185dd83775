import re
import runpy
import shutil

import pytest
import spacy
from spacy.tokens import DocBin
from spacy.training import Corpus

OFFICIAL = {
    "train": (946, 203_621, 23_499),
    "dev": (216, 51_362, 5_942),
    "test": (231, 46_435, 5_648),
}


@pytest.fixture
def data(root, tmp_path):
    return shutil.copytree(root / "assets/sample", tmp_path / "my data")


def test_conll2003_reaches_spacy_with_its_official_counts(cli, shared_data):
    cli("convert", shared_data / "conll2003", "out")
    for split, counts in OFFICIAL.items():
        examples = list(Corpus(f"out/{split}.spacy")(spacy.blank("en")))
        tokens = sum(not token.is_space for eg in examples for token in eg.predicted)
        assert (len(examples), tokens, sum(len(eg.reference.ents) for eg in examples)) == counts


def test_a_docbin_keeps_every_column_and_the_layout(cli, tmp_path):
    (tmp_path / "eng.testb").write_text(
        "Oslo NNP I-NP I-LOC\n\nNew NNP I-NP I-LOC\nYork NNP I-NP I-LOC\nwins VBZ I-VP O\n"
    )
    output = cli("convert", "eng.testb", "out", "--documents", "marks")
    assert re.search(
        r"Documents +1\nSentences +2\nTokens +4\nChunks +3\nEntities +2\n  LOC +2", output
    )
    (doc,) = DocBin().from_disk("out/eng.testb.spacy").get_docs(spacy.blank("en").vocab)
    assert [[t.text for t in s] for s in doc.sents] == [
        ["Oslo", "\n"],
        ["New", "York", "wins", "\n"],
    ]
    assert [token.tag_ for token in doc] == ["NNP", "_SP", "NNP", "NNP", "VBZ", "_SP"]
    assert [entity.text for entity in doc.ents] == ["Oslo", "New York"]
    assert [(s.text, s.label_) for s in doc.spans["chunks"]][1:] == [
        ("New York", "NP"),
        ("wins", "VP"),
    ]


def test_converting_is_skipped_until_an_input_or_an_output_changes(cli, data, tmp_path):
    assert "Skipping" not in cli("convert", data, "out")
    assert "Skipping" in cli("convert", f'"{data}"', "out")  # quoted, as a step gets it on Windows
    with (data / "dev.conll").open("a") as file:
        file.write("\nOslo NNP B-NP B-LOC\n")
    assert "Skipping" not in cli("convert", data, "out")
    (tmp_path / "out/test.spacy").write_bytes(b"")
    assert "Skipping" not in cli("convert", data, "out")


def test_an_error_in_one_split_leaves_all_docbins_unchanged(cli, data, tmp_path):
    cli("convert", data, "out")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    (data / "train.conll").write_text("Oslo B-LOC\n")
    (data / "test.conll").write_text("Oslo B-LOC\nis O\nbig\n")
    assert "test.conll, line 3" in cli("convert", data, "out", fails=True)
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_the_input_is_never_overwritten(cli, tmp_path):
    (tmp_path / "a.spacy").write_text("Oslo B-LOC\n")
    assert "is an input" in cli("convert", "a.spacy", "a.spacy", fails=True)


def test_the_committed_sample_is_what_its_script_writes(root):
    generate_split = runpy.run_path(str(root / "scripts/sample/make.py"))["generate_split"]
    for split in OFFICIAL:
        assert (root / f"assets/sample/{split}.conll").read_text(
            encoding="utf-8"
        ) == generate_split(split)
