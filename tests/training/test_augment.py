import inspect
import json
import random

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import Doc
from spacy.training import Corpus, Example

from conll_ner.corpus.articles import Sentence
from conll_ner.corpus.docs import make_doc
from conll_ner.runtime.annotations import LabeledSpan
from conll_ner.training.augment import build_augmenter

ENGLISH = spacy.blank("en")
DISABLED = dict.fromkeys(inspect.signature(build_augmenter).parameters, 0.0)
ARTICLE = [
    Sentence(["Oslo-based", "firm"], [LabeledSpan(0, 1, "MISC")], None, None),
    Sentence(
        ['"', "New", "York", "'s", "fine", ",", '"', "(", "AP", ")"],
        [LabeledSpan(1, 3, "LOC")],
        None,
        None,
    ),
]


def augment_article(**probabilities):
    reference = make_doc(ENGLISH.vocab, ARTICLE)
    example = Example(Doc(ENGLISH.vocab, words=[token.text for token in reference]), reference)
    return [eg.reference for eg in build_augmenter(**DISABLED | probabilities)(ENGLISH, example)]


@pytest.mark.parametrize(
    ("probabilities", "texts"),
    [
        ({}, ['Oslo-based firm\n"New York\'s fine," (AP)\n']),
        ({"lower_case": 1}, ['oslo-based firm\n"new york\'s fine," (ap)\n']),
        ({"upper_case": 1}, ['OSLO-BASED FIRM\n"NEW YORK\'S FINE," (AP)\n']),
        ({"curly_quotes": 1, "natural_spacing": 0}, ["Oslo-based firm\n“New York’s fine,” (AP)\n"]),
        ({"no_line_breaks": 1}, ['Oslo-based firm "New York\'s fine," (AP) ']),
        ({"pretokenized": 1}, ["Oslo - based firm \n `` New York 's fine , '' ( AP ) \n "]),
        ({"lone_sentences": 1}, ["Oslo-based firm ", '"New York\'s fine," (AP) ']),
    ],
)
def test_each_transformation_gives_the_expected_text(probabilities, texts):
    random.seed(1)
    assert [doc.text for doc in augment_article(**{"natural_spacing": 1} | probabilities)] == texts


def test_hyphenated_words_are_split_as_spacy_splits_them():
    (doc,) = augment_article(natural_spacing=1)
    assert [token.text for token in doc.ents[0]] == ["Oslo", "-", "based"]


@pytest.fixture(scope="module")
def examples(corpus):
    return list(Corpus(corpus / "dev.spacy")(ENGLISH))


def test_hard_wrapping_breaks_lines_inside_names(examples):
    random.seed(0)
    wrap = build_augmenter(**DISABLED | {"hard_wrapped": 1})
    docs = [new.reference for example in examples for new in wrap(ENGLISH, example)]
    assert max(len(line) for doc in docs for line in doc.text.splitlines()) <= 101
    assert any("\n" in entity.text for doc in docs for entity in doc.ents)


@given(st.integers(0, 2**32 - 1))
def test_no_transformation_loses_or_moves_a_span(examples, seed):
    def normalize(text):
        text = text.replace("``", '"').replace("''", '"')
        return "".join(text.lower().translate(str.maketrans("“”’", '""\'')).split())

    random.seed(seed)
    example = random.choice(examples)
    augment = build_augmenter(**dict.fromkeys(DISABLED, 0.3) | {"tables": 0})
    augmented = list(augment(ENGLISH, example))
    assert normalize("".join(new.predicted.text for new in augmented)) == normalize(
        example.reference.text
    )
    assert [(normalize(e.text), e.label_) for new in augmented for e in new.reference.ents] == [
        (normalize(entity.text), entity.label_) for entity in example.reference.ents
    ]
    assert [
        (normalize(c.text), c.label_) for new in augmented for c in new.reference.spans["chunks"]
    ] == [(normalize(chunk.text), chunk.label_) for chunk in example.reference.spans["chunks"]]
    assert not any(new.predicted.ents for new in augmented)
    assert all(token.ent_iob for new in augmented for token in new.reference)


@settings(max_examples=30)
@given(st.integers(0, 2**32 - 1))
def test_a_table_precedes_its_doc_and_has_one_label_in_each_column(examples, seed):
    random.seed(seed)
    example = random.choice(examples)
    *tables, unchanged = build_augmenter(**DISABLED | {"tables": 1})(ENGLISH, example)
    assert unchanged.reference.text == example.reference.text
    known = {(entity.text, entity.label_) for entity in example.reference.ents}
    assert len(tables) == 1 or len(known) <= 4
    for table in (table.reference for table in tables):
        assert {(entity.text, entity.label_) for entity in table.ents} <= known
        assert len({row.text.count("\t") for row in table.sents}) == 1
        if "\t" not in table.text:
            assert table[0].text != "{" or all(map(json.loads, table.text.splitlines()))
            continue
        columns = {
            (e.sent[: e.start - e.sent.start].text.count("\t"), e.label_) for e in table.ents
        }
        assert len(columns) == len(dict(columns))
