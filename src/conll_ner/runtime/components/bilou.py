"""The base of `ner` and `chunker` on a tag head: disjoint spans as BILOU tags."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc, Span

from ..batching.doc_batch import DocBatch
from ..decoding.decoder import Decoder, Scores
from ..decoding.tag_scheme import TagScheme, get_tag_scheme
from ..heads.tags import add_transition_gradient, get_transitions, is_crf
from .tagging import UNKNOWN_TAG, TaggingPipe


class BilouPipe(TaggingPipe):
    """Decodes under the transitions of BILOU. With a CRF head, it also trains them."""

    @property
    def scheme(self) -> TagScheme:
        """BILOU, except in an imported pipe, which keeps the tag scheme of its model."""
        return get_tag_scheme(self.labels, self.cfg.get("scheme", "BILOU"))

    @property
    def tags(self) -> tuple[str, ...]:
        return self.scheme.tags

    @property
    def decoder(self) -> Decoder:
        """The decoder for the current labels and weights."""
        scheme = self.scheme
        return Decoder(
            scheme, get_transitions(self.model, scheme.transitions), self.multiline_labels
        )

    def predict_tag_probabilities(self, docs: Sequence[Doc]) -> Scores:
        if not is_crf(self.model):
            return super().predict_tag_probabilities(docs)
        return self.decoder.compute_marginals(DocBatch(docs), self.predict_tag_scores(docs))

    def compute_loss(
        self, batch: DocBatch, scores: Scores, targets: Scores
    ) -> tuple[float, NDArray[np.floating]]:
        if not is_crf(self.model):
            return super().compute_loss(batch, scores, targets)
        loss, d_scores, d_transitions = self.decoder.compute_loss(batch, scores, targets)
        scale = self.get_loss_scale(batch)
        add_transition_gradient(self.model, d_transitions * scale)
        return loss * scale, d_scores * scale

    def encode_spans(
        self, doc: Doc, spans: Iterable[Span], is_known: NDArray[np.bool_]
    ) -> NDArray[np.intp]:
        """Return the tags of `spans`, with `UNKNOWN_TAG` on blanks and where not `is_known`."""
        words = DocBatch([doc]).word_indices
        # By token index: the number of words before it.
        word_counts = words.searchsorted(np.arange(len(doc) + 1)).tolist()
        ranges = ((word_counts[span.start], word_counts[span.end], span.label_) for span in spans)
        nonempty = ((start, end, label) for start, end, label in ranges if start < end)
        tags = np.full(len(doc), UNKNOWN_TAG)
        tags[words] = self.scheme.encode(nonempty, len(words))
        tags[~is_known] = UNKNOWN_TAG
        return tags
