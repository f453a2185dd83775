"""Formats a Doc as CoNLL columns."""

from bisect import bisect_left
from collections.abc import Iterator

from spacy.tokens import Doc

from .standoff.alignment import split_token


def format_column_lines(doc: Doc, *layers: list[tuple[int, int, str]]) -> Iterator[str]:
    """Yield each word of `doc`, with an IOB2 tag for each of `layers` of character-offset spans.

    A token is split where a span starts or ends in it, so that no span is rounded.
    """
    text, boundaries = doc.text, sorted({i for spans in layers for span in spans for i in span[:2]})
    parts = [
        (a, b)
        for token in doc
        for a, b in split_token(token.idx, token.idx + len(token), boundaries)
        if text[a:b].strip()
    ]
    starts = [start for start, _ in parts]
    columns = [["O"] * len(parts) for _ in layers]
    for tags, spans in zip(columns, layers, strict=True):
        for start, end, label in spans:
            first, last = bisect_left(starts, start), bisect_left(starts, end)
            for i in range(first, last):
                tags[i] = f"{'I' if i > first else 'B'}-{_escape_field(label)}"
    sentence_starts = {bisect_left(starts, sentence.start_char) for sentence in doc.sents}
    for i, ((start, end), *tags) in enumerate(zip(parts, *columns, strict=True)):
        if i and i in sentence_starts and not any(tag[0] == "I" for tag in tags):
            yield ""
        yield " ".join([_escape_field(text[start:end]), *tags])
    yield ""


def _escape_field(text: str) -> str:
    return "-X-_" if text == "-X-" else "_".join(text.split())  # conlleval ends a sentence at -X-
