"""Scoring of `open_ner`: the labels to prompt with, seen and unseen types, and token F1."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from spacy.language import Language

from ..pipelines import find_pipe_names
from ..runtime.annotations import OPEN_NER_KEY
from ..runtime.prompts.labels import normalize_label
from .data import GoldCorpus
from .matching import Entity, Matching
from .scores import Predictions, Scores
from .statistics import compute_prf, score_groups


def get_scored_open_ner(nlp: Language) -> Any:
    """Return the `open_ner` pipe of `nlp`, or None if it has none or another pipe sets entities."""
    has_other = any("doc.ents" in nlp.get_pipe_meta(name).assigns for name in nlp.pipe_names)
    names = [] if has_other else find_pipe_names(nlp, OPEN_NER_KEY)
    return nlp.get_pipe(names[0]) if names else None


@contextmanager
def configure_open_ner(
    nlp: Language, corpus: GoldCorpus, labels: Collection[str], label_map: Mapping[str, str]
) -> Iterator[None]:
    """Configure `open_ner` for scoring, and restore its `labels` and `ents` on exit.

    The pipe keeps its labels if they include `labels`. Otherwise it gets `labels` or, if that is
    empty, the labels of `corpus`.
    """
    if not (pipe := get_scored_open_ner(nlp)):
        pipes: Any = dict(nlp.pipeline)
        unscored = [name for name in find_pipe_names(nlp, OPEN_NER_KEY) if not pipes[name].ents]
        with nlp.select_pipes(disable=unscored):
            yield
        return
    original_labels, original_ents = pipe.descriptions, pipe.ents
    requested_labels = set(_get_prompt_labels(labels, label_map).values())
    try:
        pipe.ents = True
        if not (original_labels and original_labels.keys() >= requested_labels):
            labels = labels or sorted({span.label_ for span in corpus.list_entities()})
            pipe.labels = _get_prompt_labels(labels, label_map).values()
        yield
    finally:
        pipe.labels, pipe.ents = original_labels, original_ents


def analyze_open_ner(
    predictions: Predictions, matching: Matching, label_map: Mapping[str, str]
) -> Scores:
    """Return the entries that `open_ner` adds to `analysis`. Another pipeline adds none."""
    if not (pipe := get_scored_open_ner(predictions.pipeline.nlp)):
        return {}
    trained_types = set(pipe.shim.adapter.types)
    prompts = _get_prompt_labels({entity.label for entity in matching.entities}, label_map)
    unseen = {label for label in prompts if normalize_label(prompts[label]) not in trained_types}
    groups = {label: "unseen" if label in unseen else "seen" for label in prompts}
    group_names = sorted(set(groups.values()))
    words = [[token for token in eg.reference if not token.is_space] for eg in predictions.examples]
    starts = [[token.idx for token in tokens] for tokens in words]
    ends = [[token.idx + len(token) for token in tokens] for tokens in words]

    def get_tokens(entity: Entity) -> Iterator[tuple[int, int, str]]:
        index, start, end, label = entity.key
        indices = range(bisect_right(ends[index], start), bisect_left(starts[index], end))
        return ((index, token_index, label) for token_index in indices)

    def compute_token_f1(*names: str) -> float:
        gold, predicted = (
            {token for e in entities if groups[e.label] in names for token in get_tokens(e)}
            for entities in (matching.gold, matching.predicted)
        )
        return float(compute_prf(np.array([len(gold), len(predicted), len(gold & predicted)]))[2])

    token_f1 = {name: compute_token_f1(name) for name in group_names}
    return {
        "types": score_groups(matching, group_names, lambda entity: groups[entity.label])[0],
        "unseen_types": sorted(unseen),
        "token_f": {"all": compute_token_f1(*group_names)} | token_f1,
    }


def _get_prompt_labels(labels: Collection[str], label_map: Mapping[str, str]) -> dict[str, str]:
    """Map each of the gold `labels` to the predicted label that `label_map` renames to it."""
    inverse = {gold: predicted for predicted, gold in label_map.items()}
    return {label: inverse.get(label, label) for label in labels}
