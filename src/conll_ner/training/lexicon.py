"""Builds a BiLSTM's vocabulary and word vectors from a file, a pipeline or an encoder."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from spacy.tokens import Doc
from thinc.api import get_current_ops

from ..pipelines import load_pipeline
from ..runtime.annotations import get_all_entities
from ..runtime.errors import UserError
from ..runtime.tokenization.words import UNKNOWN_WORD, Lexicon, WordTokenizer, get_spelling_variants
from .vector_files import read_vectors

_DERIVED_WIDTH = 300


def build_lexicon(
    vectors: str, encoder: str, most_words: int = 400_000
) -> Callable[[Iterable[Doc]], Lexicon]:
    """Return a function for `initialize.components.encoder.lexicon`.

    `vectors` is a file, a spaCy pipeline, `auto` (derived from `encoder`) or `none` (trained).
    After the first `most_words` vectors, only those of training words outside entities are kept.
    """
    return partial(_load_lexicon, vectors, encoder, most_words)


def _load_lexicon(source: str, encoder: str, max_words: int, docs: Iterable[Doc]) -> Lexicon:
    if source == "auto":
        return _derive_lexicon(encoder)
    training_words: set[str] = set()
    entity_words: set[str] = set()
    for doc in docs:
        training_words.update(token.text for token in doc if not token.is_space)
        entity_words.update(token.text for entity in get_all_entities(doc) for token in entity)
    if source == "none":
        return Lexicon.build_hashed(training_words)
    # The word list is stored, so an entry after `max_words` reveals a word of the training data.
    training_spellings = _list_spellings(training_words)
    extra_words = training_spellings - _list_spellings(entity_words)
    if Path(source).is_file():
        vectors = read_vectors(Path(source), max_words, extra_words)
        words, rows, table = list(vectors), np.arange(len(vectors)), np.stack([*vectors.values()])
    else:
        words, rows, table = _read_pipeline_vectors(source, max_words, extra_words)
    if training_spellings.isdisjoint(words):
        raise UserError(f"{source} has no word of the training data. Use vectors of its language.")
    return Lexicon(WordTokenizer.from_words(words), np.append(0, rows), table)


def _list_spellings(words: set[str]) -> set[str]:
    return {spelling for word in words for spelling in get_spelling_variants(word)}


def _read_pipeline_vectors(name: str, max_words: int, extra_words: set[str]) -> tuple[Any, ...]:
    """Return the words, their rows and the table. Rows are sorted by frequency, and shared."""
    if not (Path(name, "meta.json").is_file() or spacy.util.is_package(name)):
        raise UserError(
            f"There are no vectors '{name}'. Set --vectors to a GloVe or word2vec text file, the "
            "name or directory of a spaCy pipeline, auto or none."
        )
    vocab: Any = load_pipeline(name).vocab
    entries = sorted((row, vocab.strings[key]) for key, row in vocab.vectors.key2row.items())
    rows = {w: r for r, w in entries if (r < max_words or w in extra_words) and w != UNKNOWN_WORD}
    if not rows:
        raise UserError(f"'{name}' has no word vectors. Use a pipeline such as en_core_web_lg.")
    kept_rows, new_rows = np.unique(list(rows.values()), return_inverse=True)
    return list(rows), new_rows, get_current_ops().to_numpy(vocab.vectors.data)[kept_rows]


def _derive_lexicon(encoder: str) -> Lexicon:
    """Project the subword embeddings of `encoder` onto their principal components."""
    from ..runtime.pretrained.loading import load_pretrained

    transformer, subwords = load_pretrained(encoder)
    table = transformer.get_input_embeddings().weight.detach().numpy()
    table = table - table.mean(axis=0)
    _, components = np.linalg.eigh(table.T @ table)
    tokenizer = WordTokenizer(subwords.tokenizer_json, subwords.unknown_id, subwords.padding_id)
    return Lexicon(tokenizer, np.arange(len(table)), table @ components[:, -_DERIVED_WIDTH:])
