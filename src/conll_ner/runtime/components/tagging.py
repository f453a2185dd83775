"""The base of the pipes on a tag head: their scores and their loss."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc
from spacy.training import Example
from thinc.types import Floats2d

from ..batching.doc_batch import DocBatch
from ..decoding.decoder import Scores
from ..decoding.softmax import compute_cross_entropy, compute_softmax
from ..heads.projection import predict_rows
from ..soft_tags import build_soft_targets, get_soft_tags
from .head import HeadPipe

UNKNOWN_TAG = -1  # the gold tag of a token that the loss ignores


class TaggingPipe(HeadPipe):
    """A subclass converts its annotations to tags and back."""

    def predict(self, docs: Iterable[Doc]) -> Any:
        """Return the annotations of `docs`, for `set_annotations`."""
        docs = list(docs)
        return self.decode_scores(docs, self.predict_tag_scores(docs))

    def predict_tag_scores(self, docs: Sequence[Doc]) -> Scores:
        """Return the head's logits for `docs`, shape (token_count, tag_count)."""
        self.require_initialized()
        return predict_rows(self.model, docs)

    def predict_tag_probabilities(self, docs: Sequence[Doc]) -> Scores:
        """Return the probability of each tag in `docs`, shape (token_count, tag_count)."""
        return compute_softmax(self.predict_tag_scores(docs))

    def decode_scores(self, docs: Sequence[Doc], scores: Scores) -> Any:
        """Return the annotations of `docs` that the tag `scores` imply, for `set_annotations`."""
        raise NotImplementedError

    def get_loss(self, examples: Iterable[Example], scores: list[Floats2d]) -> tuple[float, Any]:
        """Return the loss of `scores` on the gold or soft tags of `examples`, and its gradient."""
        ops, examples = self.model.ops, list(examples)
        self.require_known_labels(examples)
        batch = DocBatch(example.predicted for example in examples)
        gold = np.concatenate([self.get_gold_tags(example) for example in examples])
        is_known, table = gold != UNKNOWN_TAG, ops.to_numpy(ops.xp.concatenate(scores))
        targets = np.zeros_like(table)
        targets[is_known, gold[is_known]] = 1
        for example, offset in zip(examples, batch.offsets, strict=False):
            if (soft_tags := get_soft_tags(example.reference).get(self.name)) is not None:
                rows = np.flatnonzero(soft_tags.any(axis=1))
                predicted = compute_softmax(table[offset + rows])
                targets[offset + rows] = build_soft_targets(soft_tags[rows], predicted)
        targets[~is_known] = 0
        loss, gradient = self.compute_loss(batch, table, targets)
        return loss, batch.split_by_doc(ops.asarray2f(gradient))

    def compute_loss(
        self, batch: DocBatch, scores: Scores, targets: Scores
    ) -> tuple[float, NDArray[np.floating]]:
        """Return the loss and its gradient for `scores`. A row of zeros in `targets` is ignored."""
        return compute_cross_entropy(scores, targets, self.get_loss_scale(batch))

    def get_gold_tags(self, example: Example) -> NDArray[np.intp]:
        """Return an index into `tags`, or `UNKNOWN_TAG`, for each predicted token of `example`."""
        raise NotImplementedError
