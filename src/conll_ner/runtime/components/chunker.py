"""The `chunker` pipe: `doc.spans["chunks"]`, and `doc.noun_chunks` from them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.scorer import Scorer as SpacyScorer
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab

from ..annotations import CHUNKS_KEY, LabeledSpan
from ..batching.doc_batch import DocBatch
from ..chunks import RootRule, set_chunks
from ..decoding.decoder import Scores
from ..merging import register_merge_factories
from ..noun_chunks import (
    attach_noun_chunk_iterator,
    install_noun_chunk_iterator,
)
from .bilou import BilouPipe
from .head import Head, Scorer, has_same_tokens


def make_chunker(
    nlp: Language, name: str, model: Head, scorer: Scorer | None, loss_weight: float, root: RootRule
) -> "Chunker":
    """Create the pipe of the factory `conll_ner_chunker`."""
    install_noun_chunk_iterator(nlp.vocab, root)
    register_merge_factories()
    return Chunker(nlp.vocab, model, name, scorer, loss_weight, root)


class Chunker(BilouPipe):
    """Predicts phrase chunks as BILOU tags."""

    no_labels_message = (
        "The training data has no chunks. Use a corpus with a column of chunk tags, or disable "
        "the chunker with --vars.chunks false."
    )

    def __init__(
        self,
        vocab: Vocab,
        model: Head,
        name: str,
        scorer: Scorer | None,
        loss_weight: float,
        root: RootRule,
    ) -> None:
        super().__init__(vocab, model, name, scorer, loss_weight)
        self.root = root

    def decode_scores(self, docs: Sequence[Doc], scores: Scores) -> list[list[LabeledSpan]]:
        batch = DocBatch(docs)
        starts, ends, label_ids, _ = self.decoder.decode(batch, scores)
        return batch.split_spans(starts, ends, label_ids, self.labels)

    def set_annotations(self, docs: Iterable[Doc], scores: list[list[LabeledSpan]]) -> None:
        """Store the chunks in `scores` in `docs`."""
        for doc, chunks in zip(docs, scores, strict=True):
            attach_noun_chunk_iterator(doc, set_chunks(doc, chunks, self.root), self.root)

    def get_gold_labels(self, reference: Doc) -> set[str]:
        return {chunk.label_ for chunk in reference.spans.get(CHUNKS_KEY, [])}

    def get_gold_tags(self, example: Example) -> NDArray[np.intp]:
        doc, chunks = example.predicted, example.reference.spans.get(CHUNKS_KEY)
        is_known = np.full(len(doc), chunks is not None)
        if chunks is None or has_same_tokens(example):
            return self.encode_spans(doc, chunks or [], is_known)
        aligned = example.get_aligned_spans_y2x(chunks)
        # A chunk that starts or ends inside a predicted token is unknown, not absent.
        for chunk in chunks:
            is_known[example.alignment.y2x[chunk.start : chunk.end]] = False
        for chunk in aligned:
            is_known[chunk.start : chunk.end] = True
        return self.encode_spans(doc, aligned, is_known)


def make_chunk_scorer() -> Scorer:
    """Return the scorer of `spans_chunks_*`."""
    return _score_chunks


def _score_chunks(examples: Iterable[Example], **options: Any) -> dict[str, Any]:
    return SpacyScorer.score_spans(
        examples,
        f"spans_{CHUNKS_KEY}",
        getter=lambda doc, _: doc.spans.get(CHUNKS_KEY, []),
        has_annotation=lambda doc: CHUNKS_KEY in doc.spans,
    )
