"""The license and the sources that a pipeline states and inherits."""

import re

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from packaging.licenses import canonicalize_license_expression

from conll_ner.catalog import CATALOG
from conll_ner.runtime.errors import UserError
from conll_ner.terms import RESEARCH_USE, TRAINING_DATA, get_terms, inherit_terms, record_terms

CONFIG = {"nlp": {"pipeline": []}}
EXPRESSIONS = st.recursive(
    st.sampled_from(["MIT", "ISC", "Zlib"]),
    lambda operands: st.builds(
        str.format, st.sampled_from(["{} AND {}", "{} OR {}", "({} OR {})"]), operands, operands
    ),
    max_leaves=5,
)


def is_satisfied(expression, accepted):
    """Evaluate `expression` as Python, whose operators have the precedence of SPDX's."""
    operators = {"AND": "and", "OR": "or"}
    return eval(re.sub(r"[\w-]+", lambda m: operators.get(m[0], str(m[0] in accepted)), expression))


def build_pipeline(**meta):
    return spacy.blank("xx", meta=meta)


def get_source_names(meta):
    return [source["name"] for source in meta["sources"]]


@pytest.mark.parametrize(
    ("meta", "expected"),
    [
        ({"training": {"corpus": "conll2003"}}, RESEARCH_USE),
        ({"training": {"corpus": "notes", "base_corpora": ["conll2003"]}}, RESEARCH_USE),
        ({"training": {"corpus": "conll2003"}, "license": "MIT"}, f"{RESEARCH_USE} AND MIT"),
        ({"training": {"corpus": "notes"}}, TRAINING_DATA),
        ({"training": {"corpus": "notes"}, "license": "Internal\nuse"}, "Internal use"),
    ],
)
def test_the_corpus_determines_the_default_license(meta, expected):
    nlp = build_pipeline(**meta)
    for _ in range(2):
        record_terms(nlp)
        assert nlp.meta["license"] == expected
        assert get_source_names(nlp.meta) == ["CoNLL-2003"] * (RESEARCH_USE in expected)


def test_a_student_inherits_from_each_teacher_and_credits_it():
    published = build_pipeline(name="big", author="Ada", license="CC BY-SA 4.0", sources=["Wiki"])
    training = {"corpus": "conll2003", "encoder": "FacebookAI/roberta-base"}
    meta = inherit_terms([published, build_pipeline(training=training)])
    assert meta["license"] == f"CC BY-SA 4.0 AND {RESEARCH_USE} AND {TRAINING_DATA}"
    assert get_source_names(meta) == ["xx_big", "Wiki", "CoNLL-2003", "FacebookAI/roberta-base"]


def test_a_descendant_of_web_keeps_its_credits_and_notices():
    web = CATALOG["web"].terms
    meta = inherit_terms([build_pipeline(**web.to_meta())])
    assert meta["license"] == f"{web.expression} AND {TRAINING_DATA}"
    assert meta["sources"] == web.to_meta()["sources"]
    assert inherit_terms([build_pipeline(**meta)]) == meta
    assert list(get_terms(meta, CONFIG).read_texts()) == [
        "Apache-2.0.txt",
        "LicenseRef-Training-Data.txt",
        "LicenseRef-WordNet-3.0.txt",
        "en_core_web_trf.txt",
    ]


@pytest.mark.parametrize(("adapter", "is_restricted"), [("auto", True), ("none", False)])
def test_the_ready_made_adapter_restricts_a_pipeline(adapter, is_restricted):
    nlp = build_pipeline(**CATALOG["web"].terms.to_meta())
    nlp.add_pipe("open_ner", config={"adapter": adapter})
    record_terms(nlp)
    assert (RESEARCH_USE in nlp.meta["license"]) == is_restricted
    assert "deepset/roberta-base-squad2" in get_source_names(nlp.meta)


@given(EXPRESSIONS)
def test_the_restriction_applies_to_each_alternative_of_an_expression(stated):
    meta = {"license": stated, "training": {"corpus": "conll2003"}}
    terms = get_terms(meta, CONFIG)
    expression = canonicalize_license_expression(terms.expression)
    for accepted in ({"MIT"}, {"ISC", "Zlib"}, {"MIT", "ISC", "Zlib"}):
        assert not is_satisfied(expression, accepted)
        assert is_satisfied(expression, {*accepted, RESEARCH_USE}) == is_satisfied(stated, accepted)
    assert get_terms(meta | terms.to_meta(), CONFIG).expression == expression


@pytest.mark.parametrize("meta", [{"license": ["MIT"]}, {"sources": "Wiki"}, {"sources": [1]}])
def test_a_value_of_the_wrong_type_is_reported(meta):
    with pytest.raises(UserError, match="'license' must be a string"):
        get_terms(meta, CONFIG)
