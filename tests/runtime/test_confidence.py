import subprocess
import sys

import numpy as np
import pytest
import spacy
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Corpus, Example

from conll_ner.runtime.calibration import compute_calibration_error, match_reference
from conll_ner.runtime.errors import UserError

TEXT = "Maria Okafor visited Berlin on Monday."


def get_scored_entities(doc):
    return [(entity.text, entity._.score) for entity in doc.ents]


def test_scores_survive_each_serialization(nlp):
    doc, vocab = nlp(TEXT), spacy.blank("en").vocab
    assert [type(score) for _, score in get_scored_entities(doc)] == [float, float]
    assert all(0 < score < 1 for _, score in get_scored_entities(doc))
    docbin = DocBin().from_bytes(DocBin(store_user_data=True, docs=[doc]).to_bytes())
    docbin.store_user_data = True
    for restored in (
        Doc(vocab).from_bytes(doc.to_bytes()),
        *docbin.get_docs(vocab),
        Doc(vocab).from_json(doc.to_json(underscore=["score"])),
        doc[:5].as_doc(copy_user_data=True),
    ):
        assert get_scored_entities(restored) == get_scored_entities(doc)
    assert get_scored_entities(Doc.from_docs([doc, doc])) == get_scored_entities(doc) * 2


@pytest.mark.parametrize("text", ["", "said on"])
def test_to_json_accepts_score_without_entities(nlp, text):
    assert not nlp(text).to_json(underscore=["score"]).get("ents")


def test_another_label_on_the_same_tokens_has_no_score(nlp):
    doc = nlp(TEXT)
    chunk, entity = doc.spans["chunks"][0], doc.ents[0]
    assert (chunk.text, chunk._.score) == (entity.text, None)
    renamed = Span(doc, entity.start, entity.end, "PERSON")
    renamed._.score = 0.25
    assert renamed._.score == 0.25


def test_a_threshold_drops_just_the_entities_below_it(model, nlp, corpus):
    texts = [eg.reference.text for eg in Corpus(corpus / "test.spacy")(nlp)]
    predicted = [pair for doc in nlp.pipe(texts) for pair in get_scored_entities(doc)]
    median = sorted(score for _, score in predicted)[len(predicted) // 2]
    strict = spacy.load(model, config={"components.ner.threshold": median})
    kept = [pair for doc in strict.pipe(texts) for pair in get_scored_entities(doc)]
    assert kept == [pair for pair in predicted if pair[1] >= median] != predicted
    with pytest.raises(UserError, match="from 0 to 1"):
        strict.get_pipe("ner").threshold = 90


def test_an_existing_score_extension_is_kept_and_reads_the_scores(model):
    code = f"""
import sys, spacy
spacy.blank("en")
spacy.tokens.Span.set_extension("score", default=-1)
doc = spacy.load(sys.argv[1])({TEXT!r})
print(doc[2:3]._.score, doc.ents[0]._.score > 0)
"""
    assert subprocess.check_output([sys.executable, "-c", code, model]).split() == [b"-1", b"True"]


def test_match_reference_needs_exact_offsets_and_labels_and_skips_unannotated_tokens():
    nlp = spacy.blank("en")
    reference = Doc(nlp.vocab, words=["Oslo-based", "firm", "Acme"], ents=["B-MISC", "O", ""])
    doc = nlp("Oslo-based firm Acme")
    spans = [(0, 3, "MISC"), (0, 1, "MISC"), (0, 3, "LOC"), (3, 4, "ORG"), (4, 5, "ORG")]
    matches = match_reference(Example(doc, reference), [Span(doc, *span) for span in spans])
    assert matches == [True, False, False, False, None]


def test_the_calibration_error_weights_each_bin_by_its_count():
    scores, is_correct = np.array([1.0, 1.0, 0.5, 0.5, 0.1]), np.array([1, 0, 1, 0, 1], dtype=bool)
    assert compute_calibration_error(scores, is_correct) == pytest.approx(
        (2 * 0.5 + 2 * 0 + 0.9) / 5
    )
