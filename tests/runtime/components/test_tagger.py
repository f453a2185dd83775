import pytest
import spacy
from spacy.tokens import Doc
from spacy.training import Corpus, Example

TEXT = "Maria Okafor visited Berlin on Monday.\n"


def test_tokens_get_penn_and_universal_tags(nlp):
    doc = nlp(TEXT)
    assert [t.tag_ for t in doc] == ["NNP", "NNP", "VBD", "NNP", "IN", "NNP", ".", "_SP"]
    assert " ".join(t.pos_ for t in doc) == "PROPN PROPN VERB PROPN ADP PROPN PUNCT SPACE"


def test_tags_that_a_token_has_are_kept(nlp):
    doc = nlp.make_doc(TEXT)
    doc[0].tag_, doc[1].pos_ = "JJ", "X"
    assert [(t.tag_, t.pos_) for t in nlp(doc)[:2]] == [("JJ", "ADJ"), ("NNP", "X")]


def test_accuracy_is_the_fraction_of_correct_words(nlp, corpus):
    examples = list(Corpus(corpus / "test.spacy")(nlp))
    scores = nlp.evaluate(examples)
    pairs = [p for eg in examples for p in zip(nlp(eg.predicted), eg.reference, strict=True)]
    for name in ("tag", "pos"):
        is_correct = [getattr(a, name) == getattr(b, name) for a, b in pairs if not a.is_space]
        assert 0.5 < scores[f"{name}_acc"] == pytest.approx(sum(is_correct) / len(is_correct))


def test_gold_tags_are_aligned_with_the_predicted_tokens(nlp):
    reference = Doc(nlp.vocab, words=["Oslo-based", "firm", "won"], tags=["JJ", "NN", ""])
    tagger = nlp.get_pipe("tagger")
    gold = tagger.get_gold_tags(Example(nlp.make_doc("Oslo-based firm won"), reference))
    assert [tagger.tags[i] if i >= 0 else None for i in gold] == ["JJ", "JJ", "JJ", "NN", None]


@pytest.mark.parametrize("option", ["disable", "exclude"])
@pytest.mark.parametrize("name", ["tagger", "chunker", "ner"])
def test_omitting_a_head_does_not_affect_the_others(model, nlp, option, name):
    def get_annotations(doc):
        return {
            "tagger": [token.tag_ for token in doc if token.tag],
            "chunker": [(chunk.text, chunk.label_) for chunk in doc.spans.get("chunks", [])],
            "ner": [(entity.text, entity._.score) for entity in doc.ents],
        }

    expected = get_annotations(nlp(TEXT))
    assert expected[name]
    assert get_annotations(spacy.load(model, **{option: [name]})(TEXT)) == expected | {name: []}
