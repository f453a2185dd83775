"""The `senter` pipe: `token.is_sent_start`, and so `doc.sents`."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import SENT_START
from spacy.language import Language
from spacy.scorer import PRFScore
from spacy.tokens import Doc
from spacy.training import Example

from ..batching.doc_batch import DocBatch
from ..decoding.decoder import Scores
from ..errors import UserError
from ..sentences import INSIDE, START, UNSET, decode_sentence_starts, get_word_starts
from .head import Head, Scorer, has_same_tokens
from .tagging import UNKNOWN_TAG, TaggingPipe
from .token_labels import require_no_crf

_LABELS = ("I", "S")


def make_senter(
    nlp: Language, name: str, model: Head, scorer: Scorer | None, loss_weight: float
) -> "SentenceTagger":
    """Create the pipe of the factory `conll_ner_senter`."""
    require_no_crf(model, name)
    pipe = SentenceTagger(nlp.vocab, model, name, scorer, loss_weight)
    for label in _LABELS:
        pipe.add_label(label)
    return pipe


class SentenceTagger(TaggingPipe):
    """Tags each word as `S`, the start of a sentence, or `I`. It keeps the values that are set."""

    def add_label(self, label: str) -> int:
        if label not in _LABELS:
            raise UserError(f"'{self.name}' has the fixed labels I and S, and cannot add {label}.")
        return super().add_label(label)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        """Initialize the head. The labels are fixed, so this does not read all of the examples."""
        super().initialize(get_examples, nlp=nlp, labels=labels or _LABELS)

    def decode_scores(self, docs: Sequence[Doc], scores: Scores) -> list[NDArray[np.int64]]:
        batch = DocBatch(docs)
        return batch.split_by_doc(decode_sentence_starts(batch, scores[:, 1] > scores[:, 0]))

    def set_annotations(self, docs: Iterable[Doc], scores: list[NDArray[np.int64]]) -> None:
        """Set `SENT_START` on each token of `docs` to its value in `scores`."""
        for doc, values in zip(docs, scores, strict=True):
            column: Any = values.view(np.uint64)
            doc.from_array([SENT_START], column)

    def get_gold_labels(self, reference: Doc) -> set[str]:
        return set()

    def get_gold_tags(self, example: Example) -> NDArray[np.intp]:
        batch = DocBatch([example.predicted])
        values = _align_word_starts(example, batch)
        gold = np.where(values == UNSET, UNKNOWN_TAG, values == START).astype(np.intp)
        gold[batch.word_indices[:1]] = UNKNOWN_TAG  # a training window may start in a sentence
        return gold


def _align_word_starts(example: Example, batch: DocBatch) -> NDArray[np.int64]:
    """Return `get_word_starts` of the reference, on `batch`, which holds the predicted Doc."""
    values = example.reference.to_array(SENT_START).view(np.int64)
    if has_same_tokens(example):
        return get_word_starts(batch, values)
    values = get_word_starts(DocBatch([example.reference]), values)
    aligned, previous = np.full(batch.token_count, UNSET), -1
    for index in range(batch.token_count):
        if len(gold_indices := example.alignment.x2y[index]):
            aligned[index] = INSIDE if gold_indices[0] == previous else values[gold_indices[0]]
            previous = gold_indices[-1]
    return get_word_starts(batch, aligned)


def make_sentence_scorer() -> Scorer:
    """Return the scorer of `sents_p`, `sents_r` and `sents_f`."""
    return _score_sentences


def _score_sentences(examples: Iterable[Example], **options: Any) -> dict[str, Any]:
    """As in spaCy, both ends of a sentence must match. White space and markup do not count."""
    score = PRFScore()
    for example in examples:
        if example.reference.has_annotation("SENT_START"):
            batch = DocBatch([example.predicted])
            predicted = get_word_starts(batch, batch.get_columns(SENT_START)[0].view(np.int64))
            gold = _align_word_starts(example, batch)
            score.score_set(*(_get_ranges(batch, values) for values in (predicted, gold)))
    values = (score.precision, score.recall, score.fscore) if len(score) else (None,) * 3
    return dict(zip(("sents_p", "sents_r", "sents_f"), values, strict=True))


def _get_ranges(batch: DocBatch, values: NDArray[np.int64]) -> set[tuple[int, int]]:
    starts = {*batch.word_indices[:1].tolist(), *np.flatnonzero(values == START).tolist()}
    return set(pairwise([*sorted(starts), batch.token_count]))
