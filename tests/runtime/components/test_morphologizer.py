import pytest
import spacy
from spacy.tokens import Doc
from spacy.training import Example

from conll_ner.runtime.errors import UserError

WORDS = ["Dogs", "bark", ".", "\n", "It", "is", "loud"]
ANNOTATIONS = {
    "tags": ["NNS", "VBP", ".", "_SP", "PRP", "VBZ", "JJ"],
    "pos": ["NOUN", "VERB", "PUNCT", "SPACE", "PRON", "VERB", "ADJ"],
    "morphs": ["Number=Plur", "Tense=Pres|VerbForm=Fin", "", "", "Case=Nom", "", "Degree=Pos"],
    "sent_starts": [True, False, False, False, True, False, False],
}
SPACES = [True, False, False, False, True, True, False]


def build_example(nlp, **annotations):
    return Example(Doc(nlp.vocab, WORDS, SPACES), Doc(nlp.vocab, WORDS, SPACES, **annotations))


@pytest.fixture(scope="module")
def trained_nlp(encoders):
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    nlp.add_pipe("conll_ner_encoder", "encoder", config={"model": {"name": str(encoders["bert"])}})
    nlp.add_pipe("conll_ner_tagger", "tagger", config={"universal_pos": False})
    nlp.add_pipe("conll_ner_morphologizer", "morphologizer")
    nlp.add_pipe("conll_ner_senter", "senter")
    example = build_example(nlp, **ANNOTATIONS)
    nlp.initialize(lambda: [example])
    optimizer = spacy.registry.optimizers.get("conll_ner.AdamW.v1")(0.003, 0.03, 30)
    for _ in range(30):
        nlp.update([example], sgd=optimizer)
    return nlp


def test_the_heads_learn_their_annotations(trained_nlp):
    scores = trained_nlp.evaluate([build_example(trained_nlp, **ANNOTATIONS)])
    assert [scores[name] for name in ("tag_acc", "pos_acc", "morph_acc", "sents_f")] == [1] * 4


def test_a_doc_of_another_vocabulary_gets_the_features(trained_nlp):
    doc = trained_nlp(Doc(spacy.blank("en").vocab, WORDS, SPACES))
    assert [token.pos_ for token in doc] == ANNOTATIONS["pos"]
    assert [str(token.morph) for token in doc] == ANNOTATIONS["morphs"]


def test_the_labels_are_those_of_spacys_morphologizer(trained_nlp):
    nlp = spacy.blank("en")
    morphologizer = nlp.add_pipe("morphologizer")
    nlp.initialize(lambda: [build_example(nlp, **ANNOTATIONS)])
    expected = set(morphologizer.labels) - {"POS=SPACE"}
    assert set(trained_nlp.get_pipe("morphologizer").labels) == expected


def test_values_that_are_set_are_kept(trained_nlp):
    doc = Doc(trained_nlp.vocab, WORDS, SPACES)
    doc[0].pos_ = "X"
    doc[1].set_morph("Foreign=Yes")
    pairs = [(token.pos_, str(token.morph)) for token in trained_nlp(doc)[:2]]
    assert pairs == [("X", "Number=Plur"), ("VERB", "Foreign=Yes")]


def test_without_universal_pos_the_tagger_sets_no_pos(trained_nlp):
    doc = trained_nlp("Dogs bark.", disable=["morphologizer"])
    assert doc.has_annotation("TAG")
    assert not doc.has_annotation("POS")


def test_gold_tags_ignore_blanks_and_missing_values(trained_nlp):
    morphologizer = trained_nlp.get_pipe("morphologizer")
    example = build_example(trained_nlp, pos=["", "VERB", "PUNCT", "PUNCT", "X", "", ""])
    labels = [
        morphologizer.tags[i] if i >= 0 else None for i in morphologizer.get_gold_tags(example)
    ]
    assert labels == [None, "POS=VERB", "POS=PUNCT", None, None, None, None]


def test_a_label_needs_a_valid_pos(trained_nlp):
    with pytest.raises(UserError, match="POS=NN of 'morphologizer'"):
        trained_nlp.get_pipe("morphologizer").add_label("POS=NN")
