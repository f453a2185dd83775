"""Joins the parts of a word that an imported model has tagged as separate spans.

Many token classifiers are trained to repeat a word's tag on each of its subwords. spaCy splits
`Jean-Pierre` into three tokens, so such a model predicts `B-PER` three times.
"""

import numpy as np
from numpy.typing import NDArray

from ..batching.doc_batch import DocBatch
from ..tokenization.characters import is_unspaced
from .decoder import DecodedSpans


def is_attached(batch: DocBatch, token_index: int) -> bool:
    """Return whether the token continues a word, in a script that has spaces between words."""
    doc_index = batch.get_doc_index(token_index)
    doc, index = batch.docs[doc_index], token_index - batch.offsets[doc_index]
    if index == 0 or batch.layout.is_spaced[token_index] or doc[index].is_sent_start:
        return False
    previous, token = doc[index - 1], doc[index]
    return not (previous.is_space or is_unspaced(previous.text[-1]) or is_unspaced(token.text))


def join_attached_spans(batch: DocBatch, decoded: DecodedSpans) -> DecodedSpans:
    """Merge each span that `is_attached` to one with its label. The lowest probability is kept."""
    starts, ends, label_ids, compute_probabilities = decoded
    (adjacent,) = ((starts[1:] == ends[:-1]) & (label_ids[1:] == label_ids[:-1])).nonzero()
    joined = [index for index in (adjacent + 1).tolist() if is_attached(batch, int(starts[index]))]
    if not joined:
        return decoded
    firsts = np.delete(np.arange(len(starts)), joined)

    def compute_joined_probabilities() -> NDArray[np.float64]:
        return np.minimum.reduceat(compute_probabilities(), firsts)

    joined_ends = np.maximum.reduceat(ends, firsts)
    return DecodedSpans(
        starts[firsts], joined_ends, label_ids[firsts], compute_joined_probabilities
    )
