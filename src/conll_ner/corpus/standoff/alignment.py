"""Tokenizes texts, and converts spans of characters to spans of tokens without losing any."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from sys import intern

from spacy.attrs import IDX, LENGTH, SPACY
from spacy.tokens import Doc

from ...runtime.annotations import LabeledSpan
from ...runtime.errors import quote_value
from ..articles import Sentence
from ..input_file import create_blank_pipeline, describe_option
from ..overlaps import SpanIndex
from .annotation import NO_LABEL
from .merging import MergedText

_MIN_SPLIT_COUNT = 3  # for an inference about the language

_get_pipeline = lru_cache(maxsize=1)(create_blank_pipeline)  # shared by the splits of a corpus


def tokenize_texts(texts: Sequence[MergedText]) -> list[Sentence]:
    """Return each of `texts` as one `Sentence`. One that the tokenizer alters is invalid."""
    if not texts:
        return []
    nlp = _get_pipeline(texts[0].file.options.lang or "en")
    sentences, split_count = [], 0
    for merged in texts:
        doc = nlp.tokenizer(merged.text)
        sentence = _align_spans(merged, doc)
        pairs = zip(sentence.words, sentence.spaces or [], strict=True)
        if "".join([f"{word} " if has_space else word for word, has_space in pairs]) == merged.text:
            sentences.append(sentence)
            split_count += len(sentence.words) - len(doc)
        else:
            problem = f"the '{doc.lang_}' tokenizer changes the whitespace here."
            merged.file.add_invalid_record(merged.line, problem)
    if split_count > max(_MIN_SPLIT_COUNT, sum(len(text.entities) for text in texts) / 5):
        texts[0].file.add_note(
            f"Many spans lie inside tokens of the language '{nlp.lang}', where a pipeline cannot "
            f"find them. If the text is in another language, {describe_option('lang', 'CODE')}"
        )
    return sentences


def split_token(start: int, end: int, boundaries: list[int]) -> list[tuple[int, int]]:
    """Return the parts of the token `start:end`, split at those sorted `boundaries` inside it."""
    inner = boundaries[bisect_right(boundaries, start) : bisect_left(boundaries, end)]
    return list(pairwise([start, *inner, end]))


def _align_spans(merged: MergedText, doc: Doc) -> Sentence:
    text = merged.text
    boundaries = sorted({offset for span in merged.entities for offset in span[:2]})
    tokens = doc.to_array([IDX, LENGTH, SPACY]).tolist()
    token_starts = [start for start, _, _ in tokens]
    boundary_tokens = {bisect_right(token_starts, offset) - 1 for offset in boundaries}
    words, spaces, starts = [], [], []
    for index, (start, length, has_space) in enumerate(tokens):
        end = start + length
        if index in boundary_tokens and len(parts := split_token(start, end, boundaries)) > 1:
            detail = quote_value("|".join(text[a:b] for a, b in parts))
            merged.file.add_note("Split a token at a span boundary", merged.line, detail)
            words += [text[a:b] for a, b in parts[:-1]]
            starts += [a for a, _ in parts[:-1]]
            spaces += [False] * (len(parts) - 1)
            start = parts[-1][0]
        words.append(intern(text[start:end]))
        starts.append(start)
        spaces.append(bool(has_space))
    entities = [
        LabeledSpan(bisect_left(starts, start), bisect_left(starts, end), label)
        for start, end, label in merged.entities
    ]
    return Sentence(words, entities, spaces=spaces, unknown=_find_unknown(merged, words, starts))


def _find_unknown(merged: MergedText, words: list[str], starts: list[int]) -> tuple[int, ...]:
    """Return the indices of the tokens that an unknown span overlaps, and no entity does."""
    if not merged.unknown:
        return ()
    unknown, entities = SpanIndex(merged.unknown), SpanIndex(merged.entities)
    tokens = (LabeledSpan(i, i + len(w), NO_LABEL) for i, w in zip(starts, words, strict=True))
    return tuple(
        i for i, t in enumerate(tokens) if unknown.overlaps(t) and not entities.overlaps(t)
    )
