"""A BiLSTM's input: one row for each word, with its vocabulary IDs and its character IDs."""

from collections.abc import Iterable
from hashlib import blake2s
from struct import unpack
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models

from .characters import is_unspaced
from .layout import TokenKind
from .subwords import SubwordTokenizer, TokenIds
from .template import Template

BILSTM_MODEL_TYPE = "conll_ner_bilstm"

MAX_WORD_IDS = 6  # a word's vector is the normalized sum of their embeddings
MAX_CHARACTERS = 16  # a longer word keeps half of these from each end
CHARACTER_ID_COUNT = 2048
KERNEL_SIZE = 3  # of the character CNN; a row has one character of padding on each side
UNKNOWN_WORD = " "  # the entry with ID 0 in a word list, whose vector is zero
_HASH_LIST = "<no such hash>"  # that entry in a list of CRC-32s of words, which only format 1 has
_HASH_BUCKETS = "<hash buckets>"  # that entry if there is no list, and words are hashed to IDs
_BUCKETS_PER_WORD = 4
# With 8 words per ID on average, almost every ID is trained, so none reveals a training word.
_WORDS_PER_BUCKET = 8
_UNIQUE_CHARACTER_IDS = 0x500  # characters after Cyrillic share the remaining IDs
_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")


class WordTokenizer(SubwordTokenizer):
    """Its vocabulary is a word list, a set of hash buckets, or a transformer's subwords.

    A row has `MAX_WORD_IDS` IDs, padded with `padding_id`, then character IDs between zeros.
    """

    slot_count = MAX_WORD_IDS + MAX_CHARACTERS + KERNEL_SIZE - 1

    def __init__(self, tokenizer_json: str, unknown_id: int, padding_id: int) -> None:
        super().__init__(tokenizer_json, unknown_id, padding_id)
        self.template, backend = Template([], [], []), self.backend_tokenizer
        has_buckets = backend.id_to_token(0) == _HASH_BUCKETS
        self._bucket_count = backend.get_vocab_size() - 1 if has_buckets else 0
        self._has_hash_list = has_word_hashes(self)
        self.has_one_id_per_word = isinstance(backend.model, models.WordLevel) and not has_buckets

    @classmethod
    def from_words(cls, words: list[str], unknown: str = UNKNOWN_WORD) -> Self:
        """Return a tokenizer in which `unknown` has ID 0, and `words` have the following IDs."""
        vocabulary = {word: index for index, word in enumerate([unknown, *words])}
        return cls(Tokenizer(models.WordLevel(vocabulary, unknown)).to_str(), 0, 0)

    def _encode_token(self, word: str, cased: str, kind: int, spaced: bool) -> TokenIds:
        if kind > TokenKind.SPACE:
            word, ids = "\n", []
        elif self._bucket_count:
            digest = blake2s(_normalize_word(cased), digest_size=4 * _BUCKETS_PER_WORD).digest()
            ids = [1 + key % self._bucket_count for key in unpack(f"<{_BUCKETS_PER_WORD}I", digest)]
        elif self.has_one_id_per_word:
            word_hash = f"{crc32(_normalize_word(cased)):08x}"
            keys = [word_hash] if self._has_hash_list else get_spelling_variants(cased)
            ids = list(filter(None, map(self.backend_tokenizer.token_to_id, keys)))[:1]
        else:
            ids = self.encode(cased if is_unspaced(word) else f" {cased}")[:MAX_WORD_IDS]
        if len(word) > MAX_CHARACTERS:
            word = word[: MAX_CHARACTERS // 2] + word[-MAX_CHARACTERS // 2 :]
        shared_count = CHARACTER_ID_COUNT - _UNIQUE_CHARACTER_IDS
        characters = [min(i, _UNIQUE_CHARACTER_IDS + i % shared_count) for i in map(ord, word)]
        return 1, [*ids, *[self.padding_id] * (MAX_WORD_IDS - len(ids)), 0, *characters]

    def _select_ids(self, slots: NDArray[np.intc], counts: NDArray[np.intc]) -> NDArray[np.intc]:
        return slots[counts > 0]


class Lexicon(NamedTuple):
    """A BiLSTM's vocabulary. If `vectors` is None, the embeddings are trained from scratch."""

    tokenizer: WordTokenizer
    rows: NDArray[np.intp]  # the row of `vectors` for each ID of the tokenizer
    vectors: NDArray[np.float32] | None

    @classmethod
    def build_hashed(cls, words: Iterable[str]) -> Self:
        """Return a hashed embedding table. Only its size depends on `words`, so it lists none."""
        word_count = len(set(map(_normalize_word, words)))
        bucket_count = max(word_count * _BUCKETS_PER_WORD // _WORDS_PER_BUCKET, 1)
        tokenizer = WordTokenizer.from_words(list(map(str, range(bucket_count))), _HASH_BUCKETS)
        return cls(tokenizer, np.arange(bucket_count + 1), None)


def has_word_hashes(tokenizer: SubwordTokenizer) -> bool:
    """Return whether `tokenizer` lists a hash of each repeated word of the training data."""
    return bool(tokenizer.backend_tokenizer.id_to_token(0) == _HASH_LIST)


def get_spelling_variants(word: str) -> tuple[str, ...]:
    """Return the spellings under which `word` is looked up, in order."""
    plain = word.translate(_STRAIGHT_QUOTES)
    return word, plain, plain.lower(), plain.capitalize(), plain.upper()


def _normalize_word(word: str) -> bytes:
    return word.translate(_STRAIGHT_QUOTES).lower().encode()
