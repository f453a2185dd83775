"""Favors one label for the mentions of a name within a Doc."""

import numpy as np
from spacy.attrs import LOWER, ORTH

from ..batching.doc_batch import DocBatch
from .decoder import Scores
from .softmax import compute_softmax
from .tag_scheme import TagScheme


def add_mention_votes(batch: DocBatch, scores: Scores, scheme: TagScheme, weight: float) -> Scores:
    """Return `scores`, in which a word with a capital letter leans toward its other mentions.

    Each tag gains `weight` times the mean probability of its label, or of `O`, at the other such
    words of the Doc that are equal in lower case. So only a decision within `weight` can change.
    """
    orths, lowers = batch.get_columns(ORTH, LOWER)
    (tokens,) = ((orths != lowers) & ~batch.is_blank).nonzero()
    word_ids = np.unique(lowers[tokens], return_inverse=True)[1]
    keys = np.searchsorted(batch.offsets, tokens, "right") * len(tokens) + word_ids
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    if not (is_repeated := counts[groups] > 1).any():
        return scores
    tokens, groups = tokens[is_repeated], groups[is_repeated]
    label_starts = np.unique(scheme.label_ids, return_index=True)[1]
    probabilities = np.add.reduceat(compute_softmax(scores[tokens]), label_starts, axis=1)
    totals = np.zeros((len(counts), len(label_starts)))
    np.add.at(totals, groups, probabilities)
    votes = (totals[groups] - probabilities) / (counts[groups, None] - 1)
    adjusted = scores.copy()
    adjusted[tokens] += weight * votes[:, scheme.label_ids + 1]
    return adjusted
