import numpy as np
import pytest
from spacy.tokens import Doc, Span
from spacy.training import Example
from thinc.api import Model

from conll_ner.runtime.errors import UserError

TEXT = "Maria Okafor visited Berlin on Monday."
EXPECTED = [("Maria Okafor", "PER"), ("Berlin", "LOC")]


def get_entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


def get_target_tags(nlp, example):
    """Return the tag toward which the gradient moves each token."""
    ner = nlp.get_pipe("ner")
    tags = ner.tags
    _, (gradient,) = ner.get_loss([example], [np.zeros((len(example), len(tags)), dtype="f")])
    return [tags[row.argmin()] if row.any() else None for row in gradient]


def test_entities_are_predicted_in_text_and_in_pretokenized_docs(nlp):
    assert get_entities(nlp(TEXT)) == EXPECTED
    assert get_entities(nlp(Doc(nlp.vocab, words=[t.text for t in nlp.make_doc(TEXT)]))) == EXPECTED


@pytest.mark.parametrize("text", ["", " ", "\n", "\r\n\r\n \t"])
def test_blank_text_has_no_entities_and_does_not_affect_its_batch(nlp, text):
    assert get_entities(nlp(text)) == []
    assert [get_entities(doc) for doc in nlp.pipe([text, TEXT, text])] == [[], EXPECTED, []]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("met Maria\nOkafor there", ["Maria\nOkafor"]),
        ("met Maria \r\n Okafor there", ["Maria \r\n Okafor"]),
        ("met Maria\n\nOkafor there", ["Maria", "Okafor"]),
        ("met Maria\tOkafor there", ["Maria", "Okafor"]),
        ("Names: Maria\nOkafor Jr", ["Maria", "Okafor"]),
        (["met", "Maria", "\n", "Okafor", "there"], ["Maria", "Okafor"]),
    ],
)
def test_an_entity_crosses_a_wrapped_line_but_no_other_boundary(nlp, text, expected):
    doc = nlp.make_doc(text) if isinstance(text, str) else Doc(nlp.vocab, words=text)
    assert predict_with_fixed_scores(nlp, doc) == expected


def test_a_label_that_crosses_lines_in_training_may_cross_them(nlp):
    doc = nlp.make_doc("Maria\nOkafor\n" * 1000)
    entities = [(start, start + 12, "PER") for start in range(0, len(doc.text), 13)]
    ner = nlp.get_pipe("ner")
    ner.add_crossings(ner.measure_crossings([Example.from_dict(doc, {"entities": entities})]))
    assert nlp.get_pipe("ner").multiline_labels == {"PER"}
    assert predict_with_fixed_scores(nlp, nlp.make_doc("Maria\nOkafor")) == ["Maria\nOkafor"]


def predict_with_fixed_scores(nlp, doc):
    """The head prefers one entity from `Maria` to `Okafor` to two separate ones."""
    ner = nlp.get_pipe("ner")
    tags = ner.tags
    scores = np.zeros((len(doc), len(tags)), dtype="f")
    for token in doc:
        best_tag = {"Maria": "B-PER", "Okafor": "L-PER"}.get(token.text, "O")
        scores[token.i, tags.index("U-PER")] = 1
        scores[token.i, tags.index(best_tag)] = 2 if best_tag != "O" else 9
    ner.model = Model(
        "fixed", lambda model, docs, is_train: ([scores], None), dims={"nO": len(tags)}
    )
    return [entity.text for entity in nlp(doc).ents]


def test_white_space_and_unannotated_tokens_have_no_gradient(nlp):
    words = ["New", "\n", "York", "met", "Kim"]
    reference = Doc(nlp.vocab, words=words)
    reference.set_ents([Span(reference, 0, 3, "LOC")], missing=[reference[4:]])
    example = Example(Doc(nlp.vocab, words=words), reference)
    assert get_target_tags(nlp, example) == ["B-LOC", None, "L-LOC", "O", None]


def test_gold_tags_are_aligned_with_the_predicted_tokens(nlp):
    reference = Doc(nlp.vocab, words=["Oslo-based", "firm"], ents=["B-MISC", "O"])
    example = Example(nlp.make_doc("Oslo-based firm"), reference)
    assert get_target_tags(nlp, example) == ["B-MISC", "I-MISC", "L-MISC", "O"]


def test_a_label_that_the_pipe_lacks_is_an_error(nlp):
    example = Example.from_dict(nlp.make_doc("aspirin"), {"entities": [(0, 7, "DRUG")]})
    with pytest.raises(UserError, match="not DRUG"):
        nlp.update([example])
