"""Converts the tag probabilities of an imported teacher to BILOU, which a student predicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ..runtime.batching.doc_batch import DocBatch
from ..runtime.decoding.attached_spans import is_attached
from ..runtime.decoding.decoder import Scores
from ..runtime.decoding.tag_scheme import OUTSIDE
from ..runtime.tokenization.layout import SpanBoundary


def to_bilou(head: Any, docs: Sequence[Doc], probabilities: Scores) -> Scores:
    """Return the `probabilities` that `head` predicted for `docs`, with a column per BILOU tag.

    The tags are first constrained by the head's scheme. Whether a span continues to the previous
    word and to the next word are then treated as independent events.
    """
    if "scheme" not in head.cfg:
        return probabilities
    batch, scheme = DocBatch(docs), head.scheme
    marginals = head.decoder.compute_marginals(batch, np.log(probabilities.clip(1e-12)))
    words = batch.word_indices
    rows = marginals[words]
    has_label = scheme.label_ids[:, None] == np.arange(len(scheme.labels))  # (tags, labels)
    # The probability that each word is in one span with the previous word, by label.
    joined = np.zeros((len(words) + 1, len(scheme.labels)))
    joined[1:-1] = (rows[:-1] @ scheme.continues_span * rows[1:]) @ has_label
    totals = rows @ has_label
    for index in np.flatnonzero(batch.layout.is_spaced[words] == 0).tolist():
        if head.cfg.get("join_attached") and is_attached(batch, int(words[index])):
            joined[index] = totals[index - 1] * totals[index]
    joined[words.searchsorted(batch.offsets)] = 0
    joined[:-1][batch.get_word_boundaries()[words] != SpanBoundary.NONE] = 0
    before, after = ((p / totals.clip(1e-12)).clip(0, 1) for p in (joined[:-1], joined[1:]))
    fractions = [(1 - before) * after, before * after, before * (1 - after)]
    columns = np.stack([*fractions, (1 - before) * (1 - after)], axis=2) * totals[..., None]
    result = np.zeros((batch.token_count, 1 + 4 * len(scheme.labels)), dtype=np.float32)
    result[:, OUTSIDE] = marginals[:, OUTSIDE]
    result[words, 1:] = columns.reshape(len(words), result.shape[1] - 1)
    return result
