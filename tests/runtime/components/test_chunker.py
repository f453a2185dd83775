import pytest
from seqeval.metrics import f1_score
from spacy.tokens import Doc, Span
from spacy.training import Corpus, Example

TEXT = "Maria Okafor visited Berlin on Monday."


def test_chunks_and_noun_chunks_are_predicted_and_serialized(nlp):
    doc = nlp(TEXT)
    assert [f"{c.label_} {c.text}" for c in doc.spans["chunks"]] == [
        *("NP Maria Okafor", "VP visited", "NP Berlin", "PP on", "NP Monday")
    ]
    for variant in (doc, Doc(nlp.vocab).from_bytes(doc.to_bytes())):
        assert [chunk.text for chunk in variant.noun_chunks] == ["Maria Okafor", "Berlin", "Monday"]
    assert [chunk.text for chunk in doc[2:4].noun_chunks] == ["Berlin"]
    assert list(nlp("").noun_chunks) == []


def test_a_possessor_stays_in_its_noun_chunk(nlp):
    doc = nlp.make_doc("Britain’s economy grew")
    doc.spans["chunks"] = [Span(doc, 0, 1, "NP"), Span(doc, 1, 3, "NP"), Span(doc, 3, 4, "VP")]
    assert [chunk.text for chunk in doc.noun_chunks] == ["Britain’s economy"]


def test_without_chunks_noun_chunks_are_the_parsers_or_an_error(nlp):
    parse = {"heads": [1, 1], "deps": ["nsubj", "ROOT"], "pos": ["NOUN", "VERB"]}
    assert [c.text for c in Doc(nlp.vocab, ["Dogs", "bark"], **parse).noun_chunks] == ["Dogs"]
    with pytest.raises(ValueError, match="E029"):
        list(nlp(TEXT, disable=["chunker"]).noun_chunks)


def test_the_f_score_matches_seqeval(nlp, corpus):
    def get_iob_tags(doc):
        tags = ["O"] * len(doc)
        for chunk in doc.spans["chunks"]:
            tags[chunk.start : chunk.end] = [
                f"{'I' if t.i > chunk.start else 'B'}-{chunk.label_}" for t in chunk
            ]
        return tags

    examples = list(Corpus(corpus / "test.spacy")(nlp))
    actual = nlp.evaluate(examples)["spans_chunks_f"]
    expected = f1_score(
        [get_iob_tags(e.reference) for e in examples],
        [get_iob_tags(nlp(e.predicted)) for e in examples],
    )
    assert 0.2 < actual == pytest.approx(expected)


def test_gold_chunks_are_aligned_with_the_predicted_tokens(nlp):
    chunker = nlp.get_pipe("chunker")
    reference = Doc(nlp.vocab, words=["Oslo-based", "firm", "won", "."])
    example = Example(nlp.make_doc("Oslo-based firm won."), reference)
    assert (chunker.get_gold_tags(example) < 0).all()
    reference.spans["chunks"] = [Span(reference, 0, 2, "NP"), Span(reference, 2, 3, "VP")]
    tags = [chunker.tags[i] for i in chunker.get_gold_tags(example)]
    assert tags == ["B-NP", "I-NP", "I-NP", "L-NP", "U-VP", "O"]
