"""Splits each token of a Doc into subwords separately, so that no alignment is needed."""

import re
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from struct import pack
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import ORTH
from spacy.tokens import Doc
from tokenizers import Tokenizer, pre_tokenizers

from ..batching.doc_batch import DocBatch
from ..batching.windows import MAX_TOKEN_SUBWORDS
from .characters import get_visible_text, normalize_apostrophes
from .layout import BreakLevel, TokenKind, compute_break_levels, find_line_starts, get_token_kind
from .template import Template
from .word_shapes import find_caseless_tokens, get_case, get_shape_ids

MAX_CACHED_TOKENS = 100_000

_BLANK_TEXTS = (" ", ";", "\n", "\n\n", ";")  # the text encoded for each `TokenKind` from `SPACE`
_MAX_TOKEN_CHARACTERS = 100
_LETTERS = re.compile(r"(?<![\w'’])[^\W\d_]+(?!\w|['’]t)")  # not the halves of 's or n't

# A cache key is a token's ORTH, XORed with these if the token follows a space or is caseless.
_SPACED, _CASELESS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
# A cache entry is a row of integers as bytes, so that one join builds the table of a whole batch.
_COUNT, _CASE, _KIND, _IDS = range(4)
_SLOT_INDICES = np.arange(MAX_TOKEN_SUBWORDS)

TokenIds = tuple[int, list[int]]  # a token's subword count, and its IDs


@dataclass(frozen=True)
class Encoding:
    """The subwords of a `DocBatch`. Token `i` has `ids[offsets[i]:offsets[i + 1]]`."""

    ids: NDArray[np.int64]  # (subword_count,); `WordTokenizer` adds a second axis
    shapes: NDArray[np.int64]  # (subword_count, 2); `SpanTokenizer` adds columns
    offsets: NDArray[np.int64]  # (token_count + 1,)
    breaks: NDArray[np.int64]  # (token_count,) the `BreakLevel` before each token
    doc_offsets: list[int]  # in tokens


class SubwordTokenizer:
    """A Hugging Face tokenizer with a bounded cache. It is thread-safe."""

    slot_count = MAX_TOKEN_SUBWORDS  # the IDs in a cache entry

    def __init__(self, tokenizer_json: str, unknown_id: int, padding_id: int) -> None:
        self.tokenizer_json = tokenizer_json
        self.unknown_id, self.padding_id = unknown_id, padding_id
        self.backend_tokenizer = backend = Tokenizer.from_str(tokenizer_json)
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True  # a literal "</s>" is ordinary text
        self.template = Template.from_encoding(backend.encode("a"))
        self._unspaced_tokenizer = _remove_prefix_space(backend)
        self._line_break_ids = [i for i in self.encode("\n")[:1] if i != unknown_id]
        self._cache: dict[int, bytes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copied Tokenizer loses `encode_special_tokens`.
        return type(self), (self.tokenizer_json, self.unknown_id, self.padding_id)

    @property
    def special_count(self) -> int:
        """The number of special tokens in a window that has no prompt."""
        return self.template.special_count

    @property
    def cache_size(self) -> int:
        """The number of cached tokens."""
        return len(self._cache)

    def __call__(self, *docs: Doc, unwrap: bool = False) -> Encoding:
        """Encode `docs`. With `unwrap`, the line breaks of hard-wrapped text count as spaces."""
        return self._encode_batch(DocBatch(docs), unwrap)

    def encode(self, text: str) -> list[int]:
        """Return the subword IDs of `text`, without special tokens."""
        tokenizer = self.backend_tokenizer if text[:1].isspace() else self._unspaced_tokenizer
        ids: list[int] = tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def _encode_batch(self, batch: DocBatch, unwrap: bool) -> Encoding:
        (orths,), layout = batch.get_columns(ORTH), batch.layout
        is_first = np.zeros(batch.token_count + 1, dtype=bool)
        is_first[batch.offsets] = True
        is_first = is_first[:-1]
        is_spaced = layout.is_spaced != 0
        all_keys = orths ^ (is_spaced * _SPACED)

        def get_entries(tokens: NDArray[np.intp], is_caseless: bool) -> NDArray[np.intc]:
            keys = (all_keys[tokens] ^ _CASELESS if is_caseless else all_keys).tolist()
            entries: list[Any] = list(map(self._cache.get, keys))
            for index in [index for index, entry in enumerate(entries) if not entry]:
                if not (entry := self._cache.get(keys[index])):
                    token = int(tokens[index])
                    text = batch.docs[batch.get_doc_index(token)].vocab.strings[int(orths[token])]
                    entry = self._build_entry(text, is_spaced[token], is_caseless)
                    if len(self._cache) >= MAX_CACHED_TOKENS:
                        self._cache.clear()
                    self._cache[keys[index]] = entry
                entries[index] = entry
            table = np.frombuffer(bytearray().join(entries), dtype=np.intc)
            return table.reshape(-1, _IDS + self.slot_count)

        table = get_entries(np.arange(batch.token_count), is_caseless=False)
        is_word = layout.kinds == TokenKind.WORD
        kinds = np.where(is_word, table[:, _KIND], layout.kinds).astype(np.int64)
        if unwrap:
            kinds[layout.is_wrapped != 0] = TokenKind.SPACE
        if not is_word.all():
            table[~is_word] = self._blank_entries[kinds[~is_word] - TokenKind.SPACE]
        breaks = compute_break_levels(kinds, is_first)
        is_caseless = find_caseless_tokens(batch, is_first, breaks >= BreakLevel.LINES, is_word)
        if (caseless_tokens := (is_caseless & (kinds == TokenKind.WORD)).nonzero()[0]).size:
            table[caseless_tokens] = get_entries(caseless_tokens, is_caseless=True)
        counts = table[:, _COUNT]
        offsets = np.zeros(len(counts) + 1, dtype=np.int64)
        counts.cumsum(out=offsets[1:])
        ids = self._select_ids(table[:, _IDS:], counts).astype(np.int64)
        shapes = get_shape_ids(table[:, _CASE], is_spaced, find_line_starts(kinds, is_first))
        return Encoding(ids, shapes.repeat(counts, axis=0), offsets, breaks, batch.offsets)

    @cached_property
    def _blank_entries(self) -> NDArray[np.intc]:
        """The cache entries for `TokenKind.SPACE` and the kinds after it."""
        entries = [self._build_entry(text, False, False) for text in _BLANK_TEXTS]
        return np.frombuffer(b"".join(entries), dtype=np.intc).reshape(len(entries), -1)

    def _build_entry(self, text: str, is_spaced: bool, is_caseless: bool) -> bytes:
        kind = get_token_kind(text)
        cased = word = normalize_apostrophes(get_visible_text(text)[:_MAX_TOKEN_CHARACTERS])
        if is_caseless:
            cased = _LETTERS.sub(lambda letters: self._guess_case(letters[0]), word.lower())
        is_space = kind == TokenKind.SPACE
        count, ids = (0, []) if is_space else self._encode_token(word, cased, kind, is_spaced)
        row = count, get_case(word), kind, *ids, *[0] * (self.slot_count - len(ids))
        return pack(f"{len(row)}i", *row)

    def _encode_token(self, word: str, cased: str, kind: int, spaced: bool) -> TokenIds:
        """Encode `word`, whose likely casing is `cased`."""
        if kind > TokenKind.SPACE:
            return len(self._line_break_ids), self._line_break_ids
        ids = self.encode(" " + cased if spaced else cased)[: self.slot_count]
        return len(ids) or 1, ids or [self.unknown_id]

    def _select_ids(self, slots: NDArray[np.intc], counts: NDArray[np.intc]) -> NDArray[np.intc]:
        return slots[counts[:, None] > _SLOT_INDICES]

    def _guess_case(self, word: str) -> str:
        """Return the casing of `word` that has the fewest subwords: `Japan`, `NATO`, but `the`."""
        return min(word, word.capitalize(), word.upper(), key=lambda w: len(self.encode(" " + w)))


def _remove_prefix_space(tokenizer: Tokenizer) -> Tokenizer:
    """Some tokenizers prepend a space to every text, and so would prepend one to every token."""
    pre_tokenizer, is_changed = deepcopy(tokenizer.pre_tokenizer), False
    is_sequence = isinstance(pre_tokenizer, pre_tokenizers.Sequence)
    steps: Any = pre_tokenizer if is_sequence else [pre_tokenizer]
    for step in steps:
        if isinstance(step, pre_tokenizers.Metaspace) and step.prepend_scheme != "never":
            step.prepend_scheme, is_changed = "never", True
        elif isinstance(step, pre_tokenizers.ByteLevel) and step.add_prefix_space:
            step.add_prefix_space, is_changed = False, True
    if not is_changed:
        return tokenizer
    result = Tokenizer(tokenizer.model)  # shares the vocabulary
    result.normalizer, result.pre_tokenizer = tokenizer.normalizer, pre_tokenizer
    return result
