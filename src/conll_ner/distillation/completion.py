"""Completes partially annotated Docs with a teacher's labels."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from spacy.attrs import ENT_IOB, SENT_START
from spacy.tokens import Doc, Span
from spacy.training import Example

from ..corpus.docs import mark_sentences
from ..runtime.annotations import IOB_MISSING, IOB_OUTSIDE
from ..runtime.batching.doc_batch import MAX_BATCH_TOKENS, DocBatch, iter_batches
from ..runtime.decoding.tag_scheme import OUTSIDE
from ..runtime.soft_tags import UNKNOWN_PROBABILITY, get_soft_tags
from .teachers import SoftLabelTeacher


def complete_docs(
    teacher: SoftLabelTeacher,
    gold_docs: Sequence[Doc],
    gold_labels: Collection[str],
    unlabeled_texts: Sequence[str] = (),
) -> Iterator[Doc]:
    """Yield `gold_docs`, then `unlabeled_texts`, with the teacher's targets for the other labels.

    An `O` token has none of the `gold_labels`. A token without annotation may have one, unless
    no gold token is `O`: such a corpus annotates only its entities.
    """
    has_outside = any(IOB_OUTSIDE in doc.to_array(ENT_IOB) for doc in gold_docs)
    yield from _annotate_docs(teacher, gold_docs, gold_labels, missing_is_unknown=has_outside)
    docs = [teacher.nlp.make_doc(text) for text in unlabeled_texts]
    yield from _annotate_docs(teacher, docs, gold_labels, missing_is_unknown=True)


def _annotate_docs(
    teacher: SoftLabelTeacher,
    sources: Sequence[Doc],
    gold_labels: Collection[str],
    missing_is_unknown: bool,
) -> Iterator[Doc]:
    ner: Any = teacher.nlp.get_pipe("ner")
    is_gold_tag = np.array([tag[2:] in gold_labels for tag in ner.tags])
    for batch in iter_batches(sources, teacher.nlp.batch_size, MAX_BATCH_TOKENS):
        docs = [_copy_with_entities(doc) for doc in batch]
        probabilities = teacher.predict_probabilities(docs)
        table, (iob,) = probabilities["ner"], DocBatch(batch).get_columns(ENT_IOB)
        is_unknown = (iob == IOB_MISSING) & missing_is_unknown
        table[:, OUTSIDE] += table[:, is_gold_tag].sum(axis=1)
        table[:, is_gold_tag] = np.where(is_unknown, UNKNOWN_PROBABILITY, 0)[:, None]
        teacher.set_annotations(docs, probabilities)
        for doc, source in zip(docs, batch, strict=True):
            # Where a gold entity overrides the teacher, only the hard label remains.
            soft_tags = get_soft_tags(doc)["ner"]
            soft_tags[soft_tags.argmax(axis=1) != ner.get_gold_tags(Example(doc, doc))] = 0
            if source.has_annotation("SENT_START"):
                doc.from_array([SENT_START], source.to_array([SENT_START]))  # type: ignore[arg-type]
            else:
                mark_sentences(doc)
            yield doc


def _copy_with_entities(source: Doc) -> Doc:
    """Drop the POS tags and chunks of `source`, whose conventions may not be the teacher's."""
    words, spaces = [t.text for t in source], [bool(t.whitespace_) for t in source]
    doc = Doc(source.vocab, words=words, spaces=None if source.has_unknown_spaces else spaces)
    doc.set_ents([Span(doc, entity.start, entity.end, entity.label) for entity in source.ents])
    return doc
