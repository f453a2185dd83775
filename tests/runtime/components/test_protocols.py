import pytest
import spacy

from conll_ner.runtime.components.protocols import EntityPredictor, TagPredictor, TagScorer


@pytest.mark.parametrize(
    ("factory", "expected"),
    [
        ("conll_ner_ner", {TagPredictor, TagScorer, EntityPredictor}),
        ("conll_ner_span_ner", {TagPredictor, EntityPredictor}),
        ("conll_ner_tagger", {TagPredictor, TagScorer}),
        ("conll_ner_chunker", {TagPredictor, TagScorer}),
        ("conll_ner_morphologizer", {TagPredictor, TagScorer}),
        ("conll_ner_senter", {TagPredictor, TagScorer}),
        ("conll_ner_lemmatizer", set()),
        *((factory, set()) for factory in ("conll_ner_encoder", "ner", "tagger", "entity_ruler")),
    ],
)
def test_each_pipe_implements_exactly_its_protocols(factory, expected):
    pipe, protocols = (
        spacy.blank("en").add_pipe(factory),
        (TagPredictor, TagScorer, EntityPredictor),
    )
    assert {protocol for protocol in protocols if isinstance(pipe, protocol)} == expected
