"""spaCy's rule-based tokenizer, with the boundaries of `scanner` added."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from spacy.attrs import IDX, NORM, ORTH, SPACY
from spacy.language import Language
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc
from spacy.util import compile_infix_regex, compile_prefix_regex, compile_suffix_regex

from ..checksums import reraise_as_damaged
from .scanner import Segment, find_segments, mask_character_references

MAX_CACHED_SUFFIXES = 20_000

_PLACEHOLDER = "x"
_MAX_CACHED_LENGTH = 40
_ORDINARY_AFFIXES = ".,;:!?\"'()“”"
_suffix_cache: dict[tuple[Any, str], int] = {}


class MarkupAwareTokenizer(Tokenizer):
    """Has the settings, special cases and stored format of spaCy's `Tokenizer`."""

    @classmethod
    def from_language(cls, nlp: Language) -> Self:
        """Return a tokenizer with the default rules of the language of `nlp`."""
        defaults = nlp.Defaults
        return cls(
            nlp.vocab,
            defaults.tokenizer_exceptions,
            compile_prefix_regex(defaults.prefixes).search if defaults.prefixes else None,
            compile_suffix_regex(defaults.suffixes).search if defaults.suffixes else None,
            compile_infix_regex(defaults.infixes).finditer if defaults.infixes else None,
            defaults.token_match,
            defaults.url_match,
        )

    @classmethod
    def from_tokenizer(cls, tokenizer: Tokenizer) -> Self:
        """Return a tokenizer with the vocabulary and the rules of `tokenizer`."""
        return cls(
            tokenizer.vocab,
            tokenizer.rules,
            tokenizer.prefix_search,
            tokenizer.suffix_search,
            tokenizer.infix_finditer,
            tokenizer.token_match,
            tokenizer.url_match,
            tokenizer.faster_heuristics,
        )

    def __call__(self, text: str) -> Doc:
        masked_text = mask_character_references(text)
        segments = list(find_segments(masked_text, self._is_special_case))
        if not segments and masked_text == text:
            doc: Doc = super().__call__(text)
            return doc
        spaced_text, spaced_offsets, shifts = _separate_segments(masked_text, segments)
        attributes: list[Any] = [IDX, SPACY, ORTH, NORM]
        starts, has_space, orths, norms = super().__call__(spaced_text).to_array(attributes).T
        starts = starts.astype(np.int64)
        starts += np.array(shifts)[np.searchsorted(spaced_offsets, starts, "right") - 1]
        doc = self._build_doc(text, starts.tolist(), has_space.tolist())
        # A special case may set the norm of its tokens.
        new_orths, new_norms = doc.to_array(attributes[2:]).T
        for index in np.flatnonzero((new_orths == orths) & (new_norms != norms)).tolist():
            doc[index].norm_ = self.vocab.strings[int(norms[index])]
        return doc

    def find_suffix(self, string: str) -> int:
        """Return the length of the suffix that the rules split from `string`.

        That search is most of spaCy's time, and spaCy stops caching chunks after a text's first
        special case. As Python code, this method also lets other threads run during a long text.
        """
        if self.suffix_search is None:
            return 0
        key = self.suffix_search, string
        if (length := _suffix_cache.get(key)) is None:
            match = self.suffix_search(string)
            length = len(match[0]) if match else 0
            if len(_suffix_cache) >= MAX_CACHED_SUFFIXES:
                _suffix_cache.clear()
            if len(string) <= _MAX_CACHED_LENGTH:
                _suffix_cache[key] = length
        return length

    def from_disk(self, path: str | Path, **options: Any) -> Self:
        """Load the rules at `path`, unless they are in use: special cases are slow to compile."""
        with reraise_as_damaged(path):
            if Path(path).read_bytes() != self.to_bytes(**options):
                super().from_disk(path, **options)
        return self

    def _is_special_case(self, chunk: str) -> bool:
        word = chunk.strip(_ORDINARY_AFFIXES)
        if chunk in self.rules or (self.token_match and self.token_match(chunk)):
            return True
        # spaCy splits `''`, which is a wiki's emphasis, into its characters.
        return word in self.rules and len(chunk) - len(word) <= 3 and "''" not in chunk

    def _build_doc(self, text: str, starts: list[int], has_space: list[int]) -> Doc:
        """A token extends to the next one, less a space that `text` has there."""
        words, spaces = [], []
        for start, end, spaced in zip(starts, [*starts[1:], len(text)], has_space, strict=True):
            spaces.append(bool(spaced) and text[end - 1] == " ")
            words.append(text[start : end - spaces[-1]])
        return Doc(self.vocab, words=words, spaces=spaces)


def _separate_segments(text: str, segments: list[Segment]) -> tuple[str, list[int], list[int]]:
    """Put a space between adjacent segments, and a placeholder for each that is a token.

    Returns that text, offsets into it, and for each offset what must be added from there on to
    get an offset into `text`.
    """
    parts, offsets, shifts = [], [0], [0]
    previous_end = 0
    for start, end, is_token in segments:
        part = _PLACEHOLDER if is_token else text[start:end]
        if end < len(text) and not text[end].isspace():
            part += " "
        parts += [text[previous_end:start], part]
        offsets.append(start - shifts[-1] + len(part))
        shifts.append(end - offsets[-1])
        previous_end = end
    return "".join([*parts, text[previous_end:]]), offsets, shifts
