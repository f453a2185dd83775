import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spacy.training import Corpus

import conll_ner
from conll_ner.runtime.calibration import apply_calibration, build_features
from conll_ner.training.calibrate import fit_label_weights, fit_weights


@pytest.mark.parametrize("true_weights", [[0.5, -1, 0.5, -0.5], [1.5, 0.5, 0, 0]])
def test_the_fit_recovers_the_probabilities_that_generated_the_data(true_weights):
    random = np.random.default_rng(0)
    probabilities = 1 / (1 + np.exp(-random.normal(2, 3, 20_000)))
    features = build_features(probabilities, random.integers(0, 2, 20_000), label_count=2)
    weights = fit_weights(
        features, random.random(20_000) < apply_calibration(features, true_weights)
    )
    assert apply_calibration(features, weights) == pytest.approx(
        apply_calibration(features, true_weights), abs=0.04
    )


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), max_size=20))
def test_any_dev_split_gives_probabilities_in_the_heads_order(outcomes):
    probabilities, is_correct = np.array(outcomes).reshape(-1, 2).T
    weights = fit_weights(build_features(probabilities, [0] * len(is_correct), 1), is_correct == 1)
    scores = apply_calibration(build_features(np.linspace(0, 1, 11), [0] * 11, 1), weights)
    assert 0 <= scores[0] < scores[-1] <= 1
    assert (np.diff(scores) >= 0).all()


def test_each_new_label_gets_its_own_slope_and_a_rare_one_follows_the_others():
    random, true_weights = np.random.default_rng(0), np.array([[2, 3], [0.2, -1], [0.6, -2]])
    log_odds, labels = random.normal(3, 3, 30_000), random.integers(0, 3, 30_000)
    features = build_features(1 / (1 + np.exp(-log_odds)), labels, label_count=4)
    slopes, intercepts = true_weights[labels].T
    is_correct = random.random(30_000) < 1 / (1 + np.exp(-slopes * log_odds - intercepts))
    first, second, absent = fit_label_weights(features, is_correct, [1, 2, 3])
    assert np.array([first, second]) == pytest.approx(true_weights[1:], abs=0.12)
    assert first[0] < absent[0] < second[0] and absent[1] < -1
    assert fit_label_weights(features[:0], is_correct[:0], [3])[0][0] > 0


def test_a_label_calibration_is_stored_and_changes_no_other_label():
    def get_scores(nlp):
        return {e.label_: e._.score for e in nlp("Ada Okafor left Siemens for New York.").ents}

    nlp = conll_ner.load()
    before, ner = get_scores(nlp), nlp.get_pipe("ner")
    original = ner.to_bytes()
    ner.set_label_calibration("ORG", 0, float(np.log(1 / 3)))
    calibrated = ner.to_bytes()
    ner.from_bytes(original)
    assert get_scores(nlp) == before
    ner.from_bytes(calibrated)
    assert get_scores(nlp) == before | {"ORG": 0.25}
    ner.set_calibration(ner.cfg["calibration"])
    assert get_scores(nlp) == before


def test_training_leaves_the_pipe_better_calibrated(nlp, corpus):
    examples = list(Corpus(corpus / "dev.spacy")(nlp))
    error = nlp.evaluate(examples)["ents_ece"]
    nlp.get_pipe("ner").set_calibration(None)
    assert error < nlp.evaluate(examples)["ents_ece"]
