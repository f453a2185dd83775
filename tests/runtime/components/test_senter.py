import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc, Span
from spacy.training import Example

from conll_ner.runtime.annotations import LabeledSpan
from conll_ner.runtime.errors import UserError


@pytest.fixture(scope="module")
def blank_nlp():
    nlp = spacy.blank(
        "en", config={"nlp": {"tokenizer": {"@tokenizers": "conll_ner.Tokenizer.v1"}}}
    )
    nlp.add_pipe("conll_ner_chunker", "chunker", config={"root": "last_token"})
    nlp.add_pipe("conll_ner_senter", "senter")
    return nlp


@pytest.fixture(scope="module")
def segment(blank_nlp):
    """Annotate Docs as if the head predicted a start on each capitalized word."""

    def segment(*docs):
        docs = [blank_nlp.make_doc(doc) if isinstance(doc, str) else doc for doc in docs]
        scores = np.array([[0.5, t.text[0].isupper()] for doc in docs for t in doc]).reshape(-1, 2)
        senter = blank_nlp.get_pipe("senter")
        senter.set_annotations(docs, senter.decode_scores(docs, scores))
        return [[sentence.text_with_ws for sentence in doc.sents] for doc in docs]

    return segment


@pytest.mark.parametrize(
    "expected",
    [
        [],
        [" \n "],
        ["\n\n  One line.\n"],
        ["One.  \n", "Two. ", "Three"],
        ["a title\n\n", "a paragraph that is wrapped\nand continues on the next line"],
        ["- apples\n", "- pears\n  ", "* plums"],
        ["| a | b |\n", "| c | d |"],
        ["<p>one.</p>", "<p><b>two</b>.</p>\n", "<p>three</p>"],
        ["<div>\n<p>one.</p>\n</div>\n", "<h1>two</h1>"],
        ["**One.** ", "**Two.** ", "<i>Three</i>"],
        ["Good! 😀 ", "Next.\n", "😀 Last"],
        ["so 😀 good"],
        ["1. One. ", "Two\n  ", "(b) **Three** of 4. ", "Five"],
    ],
)
def test_white_space_ends_a_sentence_and_opening_markup_starts_one(segment, expected):
    assert segment("".join(expected)) == [expected]


def test_values_that_are_set_are_kept(blank_nlp, segment):
    doc = blank_nlp.make_doc("one two Three\n\nFour\nFive")
    doc[1].is_sent_start, doc[2].is_sent_start, doc[4].is_sent_start = True, False, False
    doc[5].is_sent_start = True
    assert segment(doc) == [["one ", "two Three\n\nFour", "\nFive"]]


def test_no_sentence_starts_inside_an_entity_or_a_chunk(blank_nlp, segment):
    doc = blank_nlp.make_doc("Ask Acme Inc. Europe for The Big report Today")
    doc.ents = [Span(doc, 1, 4, "ORG")]
    blank_nlp.get_pipe("chunker").set_annotations([doc], [[LabeledSpan(5, 8, "NP")]])
    assert segment(doc) == [["Ask ", "Acme Inc. Europe for ", "The Big report ", "Today"]]


PARTS = ["One", "two", ".", " ", "\n", "\n\n", "<p>", "</p>", "**", "- ", "|", "😀", "\t", "2. "]


@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=10).map("".join), max_size=3))
def test_sentences_are_complete_idempotent_and_independent_of_the_batch(blank_nlp, segment, texts):
    docs = list(map(blank_nlp.make_doc, texts))
    sentences = segment(*docs)
    assert sentences == [segment(text)[0] for text in texts] == segment(*docs)
    assert ["".join(each) for each in sentences] == texts
    assert all(token.is_sent_start is not None for doc in docs for token in doc)
    assert not any(text[0].isspace() for each in sentences for text in each[1:])


def build_reference(nlp, words, starts):
    return Doc(nlp.vocab, words, [not word.isspace() for word in words], sent_starts=starts)


def test_a_gold_start_on_white_space_moves_to_the_next_word(blank_nlp):
    words = ["One", "two", "\n", "Three", "four", "five"]
    reference = build_reference(blank_nlp, words, [1, -1, 1, -1, 0, -1])
    example = Example(build_reference(blank_nlp, words, [1, -1, -1, 1, -1, -1]), reference)
    senter = blank_nlp.get_pipe("senter")
    assert senter.get_gold_tags(example).tolist() == [-1, 0, -1, 1, -1, 0]
    assert senter.score([example]) == {"sents_p": 1, "sents_r": 1, "sents_f": 1}
    example.predicted[5].is_sent_start = True
    assert senter.score([example]) == pytest.approx(
        {"sents_p": 1 / 3, "sents_r": 1 / 2, "sents_f": 0.4}
    )


def test_gold_starts_are_aligned_with_the_predicted_tokens(blank_nlp):
    reference = build_reference(blank_nlp, ["Go", "on", "Oslo-based", "firms"], [1, -1, 1, -1])
    example = Example(blank_nlp.make_doc(reference.text), reference)
    assert blank_nlp.get_pipe("senter").get_gold_tags(example).tolist() == [-1, 0, 1, 0, 0, 0]


def test_a_reference_without_sentences_has_no_score(blank_nlp):
    example = Example(*map(blank_nlp.make_doc, ["One. Two."] * 2))
    assert blank_nlp.get_pipe("senter").score([example])["sents_f"] is None


def test_the_labels_are_fixed(blank_nlp):
    assert blank_nlp.get_pipe("senter").labels == ("I", "S")
    with pytest.raises(UserError, match="fixed labels"):
        blank_nlp.get_pipe("senter").add_label("E")
