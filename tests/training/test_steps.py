from itertools import islice

import numpy as np
import pytest
import spacy
import torch
from spacy.training import Corpus, Example

from conll_ner.runtime.errors import UserError
from conll_ner.runtime.soft_tags import SOFT_TAGS_KEY, UNKNOWN_PROBABILITY
from conll_ner.training.augment import build_augmenter
from conll_ner.training.batching import Batcher, WindowReader
from conll_ner.training.steps import ArrayStepper, ExampleStepper, build_stepper
from conll_ner.training.store import TrainingState

SETTINGS = {
    "seed": 0,
    "dropout": 0.0,
    "accumulate_gradient": 1,
    "frozen_components": [],
    "annotating_components": [],
    "batcher": Batcher(512),
}


class GradientRecorder:
    """An optimizer for thinc that changes no weight."""

    def __init__(self):
        self.gradients = []

    def __call__(self, key, weights, gradient):
        self.gradients.append(gradient.copy())
        return weights, gradient * 0


@pytest.mark.parametrize("has_soft_tags", [False, True])
def test_a_step_on_arrays_has_the_losses_and_gradients_of_nlp_update(model, corpus, has_soft_tags):
    results = []
    for stepper_class in (ArrayStepper, ExampleStepper):
        nlp = spacy.load(model, config={"components.encoder.model.mixed_precision": False})
        nlp.get_pipe("encoder").shim.network.eval()
        docs = [eg.reference[:12].as_doc() for eg in Corpus(corpus / "dev.spacy", limit=5)(nlp)]
        for doc in docs:
            doc.user_data.clear()
            doc.spans["chunks"] = [spacy.tokens.Span(doc, 0, 2, "NP")]
        if has_soft_tags:
            table = np.random.default_rng(0).random((12, len(nlp.get_pipe("ner").tags)))
            table[:3], table[5, 4:] = 0, UNKNOWN_PROBABILITY
            docs[1].user_data[SOFT_TAGS_KEY] = {"ner": table.astype(np.float16)}
        reader = WindowReader(lambda _, docs=docs: [Example(doc.copy(), doc) for doc in docs])
        stepper = build_stepper(nlp, SETTINGS, reader, 0)
        assert isinstance(stepper, ArrayStepper)
        if stepper_class is ExampleStepper:
            stepper = ExampleStepper(nlp, SETTINGS, reader)
        batch, recorder = next(stepper.iter_batches(TrainingState())), GradientRecorder()
        losses, word_count = stepper.update(batch, recorder)
        losses = [losses[name] for name in ("tagger", "chunker", "ner")]
        results.append((losses, word_count, nlp.get_pipe("ner").cfg, recorder.gradients))
    (losses, *counts, gradients), (expected_losses, *expected_counts, expected_gradients) = results
    assert losses == pytest.approx(expected_losses, rel=1e-4)
    assert counts == expected_counts
    assert len(gradients) > 30
    for gradient, expected in zip(gradients, expected_gradients, strict=True):
        torch.testing.assert_close(gradient, expected, atol=1e-5, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_workers_give_the_same_batches_and_errors_as_one_process(nlp, corpus):
    reader = WindowReader(Corpus(corpus / "dev.spacy", limit=6, augmenter=build_augmenter()))

    def read_batches(worker_count, state):
        batches = build_stepper(nlp, SETTINGS, reader, worker_count).iter_batches(state)
        return [(b.parts[0].ids.tolist(), b.gold_tags.tolist()) for b in islice(batches, 8)]

    expected = read_batches(0, state := TrainingState())
    assert state.epoch > 1
    assert read_batches(2, TrainingState()) == expected
    assert read_batches(2, TrainingState(batch=1))[:-1] == expected[1:]
    nlp.get_pipe("ner").cfg["labels"][0] = "OTHER"
    with pytest.raises(UserError, match=r"^'ner' has the labels OTHER"):
        read_batches(2, TrainingState())
