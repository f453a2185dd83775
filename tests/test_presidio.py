"""The engine for Presidio, in the real Presidio.

No text has an e-mail address: for one, Presidio would download a list of domain suffixes.
"""

from importlib import import_module

import pytest

import conll_ner
from conll_ner.runtime.errors import UserError

pytestmark = pytest.mark.slow

TEXT = "Ada Okafor left Siemens and moved to Oslo."


@pytest.fixture(scope="module", params=["web", "web-fast"])
def web_nlp(request):
    return conll_ner.load(request.param)


@pytest.fixture(scope="module")
def engine_class(presidio):
    return import_module("conll_ner.presidio").ScoredNlpEngine


@pytest.fixture(scope="module")
def analyzer(presidio, engine_class, web_nlp):
    return presidio.AnalyzerEngine(nlp_engine=engine_class(web_nlp))


def get_scores(text, results):
    return {
        (text[result.start : result.end], result.entity_type): result.score for result in results
    }


@pytest.mark.parametrize(
    "text",
    ["My account number is {}.", "Our accounts are {} and 1.", "<b>Account:</b> {}", "account:{}"],
)
def test_an_account_number_passes_the_threshold_by_its_context(analyzer, text):
    text = text.format("730281946517")
    results = analyzer.analyze(text, language="en", score_threshold=0.35)
    assert ("730281946517", "US_BANK_NUMBER") in get_scores(text, results)


def test_a_pipeline_without_lemmas_is_refused(engine_class, web_nlp):
    with web_nlp.select_pipes(disable="lemmatizer"), pytest.raises(UserError, match="no lemmas"):
        engine_class(web_nlp)


def test_entity_scores_reach_presidio_singly_and_in_batches(presidio, analyzer, web_nlp):
    person, _, location = (entity._.score for entity in web_nlp(TEXT).ents)
    expected = {("Ada Okafor", "PERSON"): person, ("Oslo", "LOCATION"): location}
    batch = presidio.BatchAnalyzerEngine(analyzer).analyze_iterator([TEXT, ""], language="en")
    assert get_scores(TEXT, analyzer.analyze(TEXT, language="en")) == expected
    assert [get_scores(TEXT, results) for results in batch] == [expected, {}]
    ((_, artifacts, context),) = analyzer.nlp_engine.process_batch(
        [(TEXT, 7)], "en", as_tuples=True
    )
    assert (artifacts.scores, context) == ([person, location], 7)


def test_the_configuration_scales_scores_and_scores_a_rulers_entities(presidio, engine_class):
    nlp = conll_ner.load("web-fast")
    nlp.add_pipe("entity_ruler", before="ner").add_patterns([{"label": "GPE", "pattern": "Oslo"}])
    configuration = presidio.nlp_engine.NerModelConfiguration(
        default_score=0.7, low_score_entity_names=["PERSON"], low_confidence_score_multiplier=0.5
    )
    person, organization, _ = (entity._.score for entity in nlp(TEXT).ents)
    artifacts = engine_class(nlp, configuration).process_text(TEXT, "en")
    assert artifacts.scores == [person / 2, organization, 0.7]
