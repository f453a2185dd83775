import pytest
import spacy
from spacy.tokens import Doc, Span
from spacy.training import Example

from conll_ner.runtime.annotations import LabeledSpan
from conll_ner.runtime.errors import UserError


@pytest.fixture(scope="module")
def blank_nlp():
    nlp = spacy.blank("en")
    nlp.add_pipe("conll_ner_chunker", "chunker")
    nlp.add_pipe("merge_noun_chunks")
    return nlp


@pytest.fixture
def build_doc(blank_nlp):
    """Build a chunked Doc from text with each NP in brackets and `/N` after each noun."""

    def build(marked_text, **annotations):
        words, pos, chunks = [], [], []
        for item in marked_text.split():
            if item.startswith("["):
                start = len(words)
            words.append(item.strip("[]").removesuffix("/N"))
            pos.append("NOUN" if "/N" in item else "X")
            if item.endswith("]"):
                chunks.append(LabeledSpan(start, len(words), "NP"))
        doc = Doc(blank_nlp.vocab, words, [True] * len(words), pos=pos, **annotations)
        blank_nlp.get_pipe("chunker").set_annotations([doc], [chunks])
        return doc

    return build


@pytest.fixture
def merge(blank_nlp):
    return blank_nlp.get_pipe("merge_noun_chunks")


def get_texts(items):
    return [item.text for item in items]


def test_the_root_is_the_last_noun_or_else_the_last_word(build_doc):
    doc = build_doc('[the iPhone/N maker/N] left [two years/N ago] with [" the rest "]')
    expected = ["maker", "years", "rest"]
    assert get_texts(chunk.root for chunk in doc.spans["chunks"]) == expected
    for each in (doc, doc.copy(), Doc(doc.vocab).from_bytes(doc.to_bytes()), doc[:].as_doc()):
        assert get_texts(chunk.root for chunk in each.noun_chunks) == expected


@pytest.mark.parametrize("copy_user_data", [False, True])
def test_as_doc_keeps_the_chunks_inside_the_span(build_doc, merge, copy_user_data):
    doc = build_doc("[It] rained . [The old baker/N] left [the big firm/N] .")
    excerpt = doc[3:].as_doc(copy_user_data=copy_user_data)
    assert get_texts(excerpt.noun_chunks) == ["The old baker", "the big firm"]
    assert get_texts(excerpt[1:].as_doc(copy_user_data=copy_user_data).noun_chunks) == [
        "the big firm"
    ]
    assert get_texts(doc[:5].as_doc(copy_user_data=copy_user_data).noun_chunks) == ["It"]
    assert get_texts(merge(excerpt)) == ["The old baker", "left", "the big firm", "."]
    assert get_texts(merge(doc)[4:].as_doc(copy_user_data=copy_user_data).noun_chunks) == [
        "the big firm"
    ]


def test_repeated_text_with_different_chunks_needs_the_user_data(build_doc):
    doc = build_doc("[plans] fail but [he] plans")
    assert get_texts(doc[4:].as_doc(copy_user_data=True).noun_chunks) == []
    restored = Doc(doc.vocab).from_bytes(doc[:2].as_doc(copy_user_data=True).to_bytes())
    assert get_texts(restored.noun_chunks) == ["plans"]
    with pytest.raises(UserError, match="copy_user_data=True"):
        list(doc[4:].as_doc().noun_chunks)


def test_a_merged_token_has_the_attributes_of_the_root(build_doc, merge):
    doc = merge(build_doc("[Britain/N] ['s weak economy/N] hurt [the firm/N]"))
    assert [(token.text, token.pos_) for token in doc] == [
        ("Britain 's weak economy", "NOUN"),
        ("hurt", "X"),
        ("the firm", "NOUN"),
    ]
    assert get_texts(doc.spans["chunks"]) == ["Britain 's weak economy", "the firm"]


def test_a_merge_truncates_no_entity(build_doc, merge):
    doc = build_doc("[the Bank/N] of [Lima/N branch/N]")
    doc.ents = [Span(doc, 1, 4, "ORG")]
    assert get_texts(merge(doc)) == ["the Bank", "of", "Lima", "branch"]
    assert get_texts(doc.ents) == ["the Bank of Lima"]


def test_sentence_starts_are_left_to_the_caller(build_doc, merge):
    doc = build_doc("[The baker/N] thanked [Marta/N Tomas/N] left . [The end/N]")
    list(doc.noun_chunks)
    assert not doc.has_annotation("SENT_START")
    doc[4].is_sent_start = True
    doc = spacy.pipeline.Sentencizer()(doc)
    restored = Doc(doc.vocab).from_bytes(merge(doc).to_bytes())
    assert get_texts(restored.sents) == ["The baker thanked Marta", "Tomas left .", "The end"]


def test_an_earlier_parse_is_kept_and_decides_the_root(build_doc, merge):
    parse = {"heads": [2, 0, 2], "deps": ["nsubj", "appos", "ROOT"]}
    doc = build_doc("[Dogs/N everywhere/N] bark", **parse)
    assert [next(doc.noun_chunks).root.text, doc.spans["chunks"][0].root.text] == ["Dogs"] * 2
    assert [token.head.i for token in doc] == parse["heads"]
    assert [(token.dep_, token.head.i) for token in merge(doc)] == [("nsubj", 1), ("ROOT", 1)]


def test_a_later_parser_is_unaffected_by_the_chunker(build_doc):
    host = spacy.blank("en")
    parser = host.add_pipe("parser", config={"min_action_freq": 1})
    gold = {"heads": [1, 1], "deps": ["nsubj", "ROOT"]}
    host.initialize(lambda: [Example.from_dict(host.make_doc("Dogs bark"), gold)])
    chunked = build_doc("[The old baker/N] left [the big firm/N]")
    plain = Doc(chunked.vocab, get_texts(chunked))
    attributes = ["HEAD", "DEP", "SENT_START"]
    assert (parser(chunked).to_array(attributes) == parser(plain).to_array(attributes)).all()


def test_a_doc_without_chunks_is_merged_as_spacy_does(merge):
    vocab, words = spacy.blank("en").vocab, ["The", "dogs", "bark"]
    parse = {"heads": [1, 2, 2], "deps": ["det", "nsubj", "ROOT"], "pos": ["DET", "NOUN", "VERB"]}
    assert get_texts(merge(Doc(vocab, words, **parse))) == ["The dogs", "bark"]
    assert get_texts(merge(Doc(vocab, words))) == words


def test_a_merged_entity_gets_the_pos_of_its_last_noun(blank_nlp, build_doc):
    doc = build_doc("in the United/N States/N today", ents=["O", "B-GPE", "I-GPE", "I-GPE", "O"])
    doc = blank_nlp.create_pipe("merge_entities")(doc)
    assert (doc[1].text, doc[1].pos_, doc[1].ent_type_) == ("the United States", "NOUN", "GPE")


def test_the_root_can_be_the_last_token():
    nlp = spacy.blank("en")
    chunker = nlp.add_pipe("conll_ner_chunker", config={"root": "last_token"})
    doc = Doc(nlp.vocab, ["Route", "66", "ends"], pos=["PROPN", "NUM", "VERB"])
    chunker.set_annotations([doc], [[LabeledSpan(0, 2, "NP")]])
    assert doc.spans["chunks"][0].root.text == "66"
    for copy in (Doc(nlp.vocab).from_bytes(doc.to_bytes()), doc[:2].as_doc(), doc):
        assert get_texts(chunk.root for chunk in copy.noun_chunks) == ["66"]
