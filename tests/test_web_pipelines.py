"""What a program that was written for `en_core_web_sm` does with the `web` pipelines."""

import pickle

import pytest
from spacy.tokens import Doc, DocBin

import conll_ner
from conll_ner.runtime.errors import UserError

SENTENCES = [
    "The old baker left the United States in 2019. ",
    "Her two sons were running a shop in Oslo.\n\n",
    "They didn't like it.",
]
TEXT = "".join(SENTENCES)
ROOTS = ["baker", "States", "sons", "shop", "Oslo", "They", "it"]


@pytest.fixture(scope="module", params=["web", "web-fast"])
def nlp(request):
    return conll_ner.load(request.param)


def describe_doc(doc):
    return {
        "tagger": [token.tag_ for token in doc if token.tag],
        "morphologizer": [(token.pos_, str(token.morph)) for token in doc if token.pos],
        "chunker": [chunk.text for chunk in doc.spans.get("chunks", [])],
        "ner": [(entity.text, entity.label_) for entity in doc.ents],
        "senter": [token.i for token in doc[1:] if token.is_sent_start],
        "lemmatizer": [token.lemma_ for token in doc if token.lemma],
    }


def test_a_doc_has_the_annotations_of_en_core_web(nlp):
    doc = nlp(TEXT)
    assert [sentence.text_with_ws for sentence in doc.sents] == SENTENCES
    assert [entity.label_ for entity in doc.ents] == ["GPE", "DATE", "CARDINAL", "GPE"]
    assert [chunk.root.text for chunk in doc.noun_chunks] == ROOTS
    assert [token.lemma_ for token in doc[12:15]] == ["son", "be", "run"]
    assert [token.lemma_ for token in doc[-6:-3]] == ["they", "do", "not"]
    assert [token.pos_ for token in doc[12:15]] == ["NOUN", "AUX", "VERB"]
    assert doc[12].morph.get("Number") == ["Plur"]


def test_a_second_run_changes_nothing(nlp):
    doc = nlp(TEXT)
    expected = describe_doc(doc)
    list(doc.noun_chunks)
    assert describe_doc(nlp(doc)) == expected


@pytest.mark.parametrize(
    "merges", [[], ["merge_entities"], ["merge_entities", "merge_noun_chunks"]]
)
def test_sentences_and_chunks_survive_merges_and_serialization(nlp, merges):
    doc = nlp(TEXT)
    for name in merges:
        doc = nlp.create_pipe(name)(doc)
    expected = [(chunk.text, chunk.sent.text) for chunk in nlp(TEXT).noun_chunks]
    (from_docbin,) = DocBin().from_bytes(DocBin(docs=[doc]).to_bytes()).get_docs(nlp.vocab)
    copies = [
        from_docbin,
        Doc(nlp.vocab).from_bytes(doc.to_bytes()),
        pickle.loads(pickle.dumps(doc)),
    ]
    for copy in [*copies, doc[:].as_doc(), doc]:
        assert [(chunk.text, chunk.sent.text) for chunk in copy.noun_chunks] == expected
        assert all(chunk.root == chunk[-1] for chunk in copy.noun_chunks)
        assert [sentence.text_with_ws for sentence in copy.sents] == SENTENCES
        assert copy.ents[-1].sent.text_with_ws == SENTENCES[1]


def test_a_sentence_keeps_its_chunks_as_a_doc(nlp):
    sentence = list(nlp(TEXT).sents)[1]
    for excerpt in (sentence, sentence.as_doc(), sentence.as_doc(copy_user_data=True)):
        assert [chunk.root.text for chunk in excerpt.noun_chunks] == ROOTS[2:5]


@pytest.mark.parametrize("name", ["tagger", "morphologizer", "chunker", "ner", "senter"])
def test_each_head_can_be_disabled(nlp, name):
    expected = describe_doc(nlp(TEXT)) | {name: [], "lemmatizer": []}
    with nlp.select_pipes(disable=[name, "lemmatizer"]):
        assert describe_doc(nlp(TEXT)) == expected


@pytest.mark.parametrize("name", ["encoder", "tagger", "morphologizer"])
def test_a_disabled_pipe_that_another_needs_is_named(nlp, name):
    nlp(TEXT)
    with pytest.raises(UserError, match=f"'{name}'"):
        nlp(TEXT, disable=[name])


@pytest.mark.parametrize(
    "sentences",
    [
        ["Subject: Invoice 4471\n\n", "Hi Tomas,\n\n", "It is due on Friday. ", "Please pay it.\n"],
        ["<h1>Acme buys Initech</h1>", "<p>Dr. Smith <b>did not</b> comment. ", "He left.</p>"],
        ["# Setup\n\n", "1. Open the file.\n", "2. Edit it. ", "**Then** save it."],
        ["| Ada | Oslo |\n", "| Tomas | Lima |"],
        ["i went to paris on monday. ", "it was nice."],
        [
            "Please pay the invoice to our new office at Acme Inc. in\r\nBoston before Friday. ",
            "Let me know whether the auditors in\r\nthe U.S. need a copy of the signed contract.",
        ],
    ],
    ids=["e-mail", "HTML", "Markdown", "table", "lower case", "hard-wrapped"],
)
def test_sentences_follow_the_layout(nlp, sentences):
    assert [sentence.text_with_ws for sentence in nlp("".join(sentences)).sents] == sentences
