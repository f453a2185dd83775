"""A language's own word segmenter, such as Sudachi for Japanese, made safe for any text."""

import re
from collections.abc import Iterator
from pathlib import Path
from threading import Lock
from typing import Any, Self

from spacy.tokens import Doc
from spacy.util import DummyTokenizer

from .scanner import find_markup

# Sudachi takes 49,149 bytes, and 65,535 once normalized, where one character may become 33.
_MAX_PART_LENGTH = 1500  # characters
# From the best offset for a split to the worst. White space stays with the word before it.
_SPLIT_PATTERNS = [
    re.compile(rf".*{end}(?=\S)", re.DOTALL)
    for end in (r"(?:\n|[。！？]|[.!?]\s)\s*", r"(?:[、，]|\s)", r"\W")
]


class Segmenter(DummyTokenizer):
    """Gives `tokenizer` the text between markup, in bounded parts, on one thread at a time."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer, self.vocab, self._lock = tokenizer, tokenizer.vocab, Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tokenizer,)

    def __call__(self, text: str) -> Doc:
        with self._lock:
            docs = list(self._tokenize_parts(text))
        if len(docs) < 2:
            return docs[0] if docs else Doc(self.vocab, words=[], spaces=[])
        merged = Doc.from_docs(docs, ensure_whitespace=False, exclude=["user_data"])  # type: ignore[call-arg]
        for key in {key for doc in docs for key in doc.user_data}:  # an item for each token
            merged.user_data[key] = [
                item for doc in docs for item in doc.user_data.get(key, [None] * len(doc))
            ]
        return merged

    def _tokenize_parts(self, text: str) -> Iterator[Doc]:
        offset = 0
        for start, end, _ in find_markup(text):
            yield from map(self.tokenizer, _split_text(text[offset:start]))
            has_space = text[end : end + 1] == " "
            yield Doc(self.vocab, words=[text[start:end]], spaces=[has_space])
            offset = end + has_space
        yield from map(self.tokenizer, _split_text(text[offset:]))

    def to_bytes(self, **options: Any) -> bytes:
        return bytes(self.tokenizer.to_bytes(**options))

    def from_bytes(self, data: bytes, **options: Any) -> Self:
        self.tokenizer.from_bytes(data, **options)
        return self

    def to_disk(self, path: str | Path, **options: Any) -> None:
        self.tokenizer.to_disk(path, **options)

    def from_disk(self, path: str | Path, **options: Any) -> Self:
        self.tokenizer.from_disk(path, **options)
        return self


def _split_text(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > _MAX_PART_LENGTH:
        low, high = start + _MAX_PART_LENGTH // 3, start + _MAX_PART_LENGTH
        matches = (pattern.match(text, low, high) for pattern in _SPLIT_PATTERNS)
        match = next(filter(None, matches), None)
        end = match.end() if match else high
        yield text[start:end]
        start = end
    if start < len(text):
        yield text[start:]
