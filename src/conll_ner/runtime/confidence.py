"""Stores `span._.score` in `doc.user_data`."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from spacy.tokens import Doc, Span

from .errors import UserError

SCORE_DIGITS = 4  # more would be noise

_SCORE = "score"
# spaCy keys an extension by offsets alone, so a chunk would show the score of its entity.
_LABEL = "score_label"


def validate_threshold(value: float) -> float:
    """Return `value`, or raise if it is not a probability."""
    if not 0 <= value <= 1:
        raise UserError(f"threshold is {value}. Set it to a probability from 0 to 1.")
    return value


def register_score_extension() -> None:
    """Register `span._.score`. On import, that would break programs that register their own.

    Another `score` extension that stores its values reads ours too, since the keys are spaCy's.
    """
    if not Span.has_extension(_SCORE):
        Span.set_extension(_SCORE, getter=get_score, setter=_set_score)


def get_score(span: Span) -> float | None:
    """Return the score of `span`, or None if no pipe predicted it."""
    user_data: dict[Any, Any] = span.doc.user_data
    if span.id and (id_key := _get_id_key(span)) in user_data:
        return float(user_data[id_key])
    if span.label and user_data.get(_get_key(_LABEL, span), span.label_) != span.label_:
        return None
    score: float | None = user_data.get(_get_key(_SCORE, span))
    return _find_merged_score(span) if score is None else score


def realign_scores(doc: Doc) -> None:
    """Remove the scores at offsets inside a token, on which `Doc.from_json` fails.

    An entity that a merge extended keeps its score, at its new offsets.
    """
    user_data: dict[Any, Any] = doc.user_data
    stale_keys = [key for key in user_data if _is_score_key(key) and not doc.char_span(*key[2:])]
    if not stale_keys:
        return
    entity_scores = [(entity, get_score(entity)) for entity in doc.ents]
    for key in stale_keys:
        del user_data[key]
    set_scores(doc, [(entity, score) for entity, score in entity_scores if score is not None])


def set_scores(doc: Doc, scored: Iterable[tuple[Span, float]]) -> None:
    """Store the scores of the `scored` spans of `doc`. Spans with an id may share offsets."""
    register_score_extension()
    user_data: dict[Any, Any] = doc.user_data
    for span, score in scored:
        if span.id:
            user_data[_get_id_key(span)] = score
        if not span.id or _get_key(_SCORE, span) not in user_data:
            _set_score(span, score)
    keys = (key for key in user_data if isinstance(key, tuple))
    if not (Doc.has_extension(_SCORE) or any(key[:2] == ("._.", _SCORE) for key in keys)):
        # Otherwise `doc.to_json(underscore=["score"])` would fail on a text without entities.
        user_data["._.", _SCORE, None, None] = None


def _set_score(span: Span, score: float) -> None:
    user_data: dict[Any, Any] = span.doc.user_data
    if span.id and (id_key := _get_id_key(span)) in user_data:
        user_data[id_key] = score
        if user_data.get(_get_key(_LABEL, span), span.label_) != span.label_:
            return
    user_data[_get_key(_SCORE, span)] = score
    if span.label:
        user_data[_get_key(_LABEL, span)] = span.label_


def _find_merged_score(span: Span) -> float | None:
    """Return the score of the entity that a merge extended to `span`, if there is one."""
    if not (span.label and len(span)):
        return None
    user_data: dict[Any, Any] = span.doc.user_data
    starts = range(span.start_char, span.start_char + len(span[0]))
    ends = range(span.end_char, span[-1].idx, -1)
    offsets: Iterable[tuple[int, int]] = product(starts, ends)
    if len(starts) * len(ends) > len(user_data):  # then a scan of the keys is faster
        keys = filter(_is_score_key, user_data)
        offsets = [(start, end) for _, _, start, end in keys if start in starts and end in ends]
    matches = [pair for pair in offsets if user_data.get(("._.", _LABEL, *pair)) == span.label_]
    # Of several entities in one token, spaCy keeps the root's, which is the last in a noun chunk.
    return user_data.get(("._.", _SCORE, *max(matches))) if matches else None


def _is_score_key(key: Any) -> bool:
    match key:
        case ("._.", str(name), int(), int()):
            return name in (_SCORE, _LABEL) or name.startswith(f"{_SCORE} ")
    return False


def _get_id_key(span: Span) -> tuple[str, str, int, int]:
    return _get_key(f"{_SCORE} {span.id} {span.label}", span)


def _get_key(name: str, span: Span) -> tuple[str, str, int, int]:
    return "._.", name, span.start_char, span.end_char
