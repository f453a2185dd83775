"""Converts an annotated Doc to lists of words that augmentation can edit, and back."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from spacy.attrs import ENT_IOB, ENT_TYPE, MORPH, ORTH, POS, SENT_START, SPACY, TAG
from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example

from ..runtime.annotations import (
    CHUNKS_KEY,
    ENTITIES_KEY,
    IOB_BEGIN,
    IOB_INSIDE,
    IOB_MISSING,
    IOB_OUTSIDE,
)
from ..runtime.decoding.tag_scheme import parse_tags
from ..runtime.soft_tags import copy_soft_tags

Grammar = Sequence[int]  # a token's TAG, POS and MORPH, each 0 if it is missing

NO_GRAMMAR = (0, 0, 0)
GRAMMAR_ATTRIBUTES: list[Any] = [TAG, POS, MORPH]

_IOB_VALUES = {"": IOB_MISSING, "O": IOB_OUTSIDE, "B": IOB_BEGIN, "I": IOB_INSIDE}
_NO_SENTENCE_START = np.iinfo(np.uint64).max  # -1


class Word(NamedTuple):
    text: str
    space: bool
    entity: str  # an IOB2 tag, or empty if the annotation is missing
    chunk: str  # likewise
    grammar: Grammar = NO_GRAMMAR
    source_index: int = -1  # the token whose soft tags apply, if any
    parent_index: int = -1  # the token that is or contains this word, if any


Sentence = list[Word]


def read_sentences(doc: Doc) -> list[Sentence]:
    """Return the words of `doc` by sentence. No sentence starts inside an entity."""
    table: Any = doc.to_array([ORTH, SPACY, ENT_IOB, SENT_START, *GRAMMAR_ATTRIBUTES])
    orths, spaces, iob, sentence_starts = table.T[:4]
    entities = tag_spans(doc.ents, np.where(iob == IOB_MISSING, "", "O").tolist())
    chunks = tag_spans(doc.spans.get(CHUNKS_KEY, []), ["O" * (CHUNKS_KEY in doc.spans)] * len(doc))
    texts, indices = map(doc.vocab.strings.__getitem__, orths.tolist()), range(len(doc))
    columns = texts, (spaces != 0).tolist(), entities, chunks, table[:, 4:].tolist()
    words = list(map(Word, *columns, indices, indices))
    is_start = (sentence_starts == 1) & (iob != IOB_INSIDE)
    is_start[:1] = True
    return [words[start:end] for start, end in pairwise([*is_start.nonzero()[0], len(doc)])]


def tag_spans(spans: Any, tags: list[str]) -> list[str]:
    """Write the IOB2 tags of `spans` into `tags`, and return it."""
    for span in spans:
        label = span.label_
        tags[span.start : span.end] = [f"B-{label}", *[f"I-{label}"] * (len(span) - 1)]
    return tags


def to_inside_tag(tag: str) -> str:
    """Return the IOB2 tag that continues `tag`."""
    return "I" + tag[1:] if tag.startswith("B") else tag


def make_example(nlp: Language, sentences: Sequence[Sentence], source: Doc) -> Example:
    """Return `sentences` as an Example, with the soft tags and nested entities of `source`."""
    words = list(chain.from_iterable(sentences))
    columns: Any = zip(*words, strict=True) if words else [()] * len(Word._fields)
    texts, spaces, entities, chunks, grammar, source_indices, parent_indices = columns
    predicted = Doc(nlp.vocab, words=texts, spaces=spaces)
    table: Any = np.full((len(words), 3 + len(GRAMMAR_ATTRIBUTES)), _NO_SENTENCE_START, np.uint64)
    table[np.cumsum([0, *filter(None, map(len, sentences))])[:-1], 0] = 1
    ids = {tag: (_IOB_VALUES[tag[:1]], nlp.vocab.strings.add(tag[2:])) for tag in set(entities)}
    _fill_columns(table[:, 1:3], map(ids.__getitem__, entities))
    _fill_columns(table[:, 3:], grammar)
    reference = Doc(nlp.vocab, words=predicted.to_array(ORTH).tolist(), spaces=spaces)
    reference.from_array([SENT_START, ENT_IOB, ENT_TYPE, *GRAMMAR_ATTRIBUTES], table)
    if any(chunks):
        spans = parse_tags([tag or "O" for tag in chunks])
        reference.spans[CHUNKS_KEY] = [Span(reference, *span) for span in spans]
    if ENTITIES_KEY in source.spans:
        ends = {parent: i + 1 for i, parent in enumerate(parent_indices)}
        starts = {parent: i for i, parent in reversed(list(enumerate(parent_indices)))}
        reference.spans[ENTITIES_KEY] = [
            Span(reference, starts[span.start], ends[span.end - 1], span.label_)
            for span in source.spans[ENTITIES_KEY]
            if span.start in starts and span.end - 1 in ends
        ]
    copy_soft_tags(source, reference, source_indices)
    return Example(predicted, reference)


def _fill_columns(columns: Any, rows: Any) -> None:
    columns[:] = np.fromiter(chain.from_iterable(rows), np.uint64).reshape(columns.shape)
