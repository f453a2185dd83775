import json

import pytest
import spacy
from spacy.tokens import DocBin, Span

from conll_ner.corpus.docs import make_docs
from conll_ner.corpus.formats import read_documents
from conll_ner.corpus.input_file import InputFile, ReadOptions
from conll_ner.runtime.errors import UserError

TEXT = "Ada left Oslo University"
ALL = [("Ada", "PER"), ("Oslo University", "ORG"), ("Oslo", "LOC")]
FILES = {
    "offsets.jsonl": json.dumps(
        {"text": TEXT, "label": [[9, 13, "LOC"], [0, 3, "PER"], [9, 24, "ORG"], [9, 13, "LOC"]]}
    ),
    "tokens.jsonl": json.dumps(
        {"tokens": TEXT.split(), "spans": [[2, 3, "LOC"], [0, 1, "PER"], [2, 4, "ORG"]]}
    ),
    "layers.txt": "1 Ada B-PER O\n2 left O O\n3 Oslo B-ORG B-LOC\n4 University I-ORG O\n",
}


def read(path, nested=True):
    (doc,) = make_docs(read_documents(InputFile(path, ReadOptions(nested=nested))))
    return [[(s.text, s.label_) for s in spans] for spans in (doc.spans["entities"], doc.ents)]


@pytest.mark.parametrize("name", FILES)
def test_overlaps_are_kept_with_nested_and_the_error_names_that_option(tmp_path, name):
    (path := tmp_path / name).write_text(FILES[name])
    assert read(path) == [ALL, ALL[:2]]
    with pytest.raises(UserError, match="--nested true"):
        read(path, nested=False)


def test_a_docbin_gives_its_one_span_group(tmp_path):
    doc, path = spacy.blank("en")(TEXT), tmp_path / "spancat.spacy"
    doc.spans["sc"] = [Span(doc, 2, 3, "LOC"), Span(doc, 0, 1, "PER"), Span(doc, 2, 4, "ORG")]
    DocBin(docs=[doc]).to_disk(path)
    assert read(path) == [ALL, ALL[:2]]
    doc.spans["other"] = []
    DocBin(docs=[doc]).to_disk(path)
    with pytest.raises(UserError, match=r"span groups \['other', 'sc'\]"):
        read(path)
