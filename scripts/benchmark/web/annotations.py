"""A Doc's annotations by character offsets, so that different tokenizations can be compared."""

from contextlib import suppress
from typing import Any

from spacy.tokens import Doc

Annotations = dict[str, list[Any]]  # by column title; each item is a tuple that starts with offsets

# Each token has one value of these, so their score is accuracy. That of the others is F1.
TOKEN_ATTRIBUTES = {"Tags": "tag_", "POS": "pos_", "Lemmas": "lemma_"}


def extract_annotations(doc: Doc) -> Annotations:
    """Return the annotations that `doc` has, apart from those of white space."""
    annotations: Annotations = {
        "Entities": [(e.start_char, e.end_char, e.label_) for e in doc.ents]
    }
    words = [token for token in doc if not token.is_space]
    for title, attribute in TOKEN_ATTRIBUTES.items():
        values = ((word.idx, word.idx + len(word), getattr(word, attribute)) for word in words)
        annotations[title] = [value for value in values if value[-1]]
    if doc.has_annotation("SENT_START"):
        sentences = ([t.idx for t in sentence if not t.is_space] for sentence in doc.sents)
        # The first start of a Doc is no decision.
        annotations["Sentence starts"] = [(offsets[0],) for offsets in sentences if offsets][1:]
    with suppress(ValueError):  # the Doc has neither a parse nor chunks
        chunks = [(chunk.start_char, chunk.end_char, chunk.root.idx) for chunk in doc.noun_chunks]
        annotations |= {"Noun chunks": [chunk[:2] for chunk in chunks], "With roots": chunks}
    return annotations
