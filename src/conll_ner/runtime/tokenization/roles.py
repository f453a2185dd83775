"""Classifies the tokens of a Doc: first each by its text, then the ambiguous ones by context."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc

from .characters import LATIN, get_visible_text, is_blank
from .markup import Role, get_markup_role


class Spacing:
    """Bit flags: which spaces belong around a token, whether or not the text has them."""

    LATIN_WORD = 1
    OTHER_WORD = 2
    NUMBER = 4
    WORD = LATIN_WORD | OTHER_WORD | NUMBER
    SPACE_BEFORE = 8  # after a word
    SPACE_AFTER = 16  # before a word
    HYPHEN = 32  # on both sides, unless it joins two words
    LINE_PREFIX = 64  # at the start of a line it is markup: a bullet, `#` or `>`
    FULL_WIDTH_STOP = 128  # in a language with spaces it separates values, like a cell separator


MAX_CACHED_TOKENS = 100_000
_ROLE_BITS = 8
_SPACING_PATTERNS = [
    (flags, re.compile(pattern))
    for flags, pattern in [
        (Spacing.LATIN_WORD, f"[{LATIN}].*"),
        (Spacing.NUMBER, r"\d.*"),
        (Spacing.OTHER_WORD, r"[^\W_].*"),
        (Spacing.SPACE_BEFORE, r"[(\[{“«（【「]"),
        (Spacing.FULL_WIDTH_STOP, "[、，；：。！？]"),
        (Spacing.SPACE_AFTER, r"[.,;:!?)\]}”»）】」]|\.{2,}|…"),
        (Spacing.SPACE_BEFORE | Spacing.SPACE_AFTER, r"-{2,}|<?-{1,2}>|=>|[&+=/\\—–~*<>·]"),
        (Spacing.HYPHEN, "-"),
    ]
]
_LINE_PREFIX = re.compile(r"[-+>·–]|\*{1,4}|\#{1,6}")
_QUOTE_PREFIX = ">"
_feature_cache: dict[int, int] = {}


def get_blank_role(text: str) -> Role:
    """Return the role of a token whose `text` has no visible characters."""
    line_break_count = len(f"{text}.".splitlines()) - 1
    if line_break_count:
        return Role.LINE_BREAK if line_break_count == 1 else Role.BLANK_LINE
    # The previous token has one more space. Three or more align the columns of a table.
    return Role.TAB if "\t" in text or "  " in text else Role.SPACE


def classify_tokens(
    doc: Doc, orths: list[int], has_space: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the `Role` and the `Spacing` flags of each token of `doc`, with no ambiguous role."""
    features: list[Any] = list(map(_feature_cache.get, orths))
    if None in features:
        if len(_feature_cache) >= MAX_CACHED_TOKENS:
            _feature_cache.clear()
        for index, orth in enumerate(orths):
            if features[index] is None:
                if (feature := _feature_cache.get(orth)) is None:
                    feature = _feature_cache[orth] = _compute_features(doc.vocab.strings[orth])
                features[index] = feature
    spacing, roles = np.divmod(np.array(features, dtype=np.int64), 1 << _ROLE_BITS)
    prefixes = (spacing & Spacing.LINE_PREFIX).nonzero()[0].tolist()
    if prefixes:
        _resolve_line_prefixes(doc, roles, prefixes, has_space)
    if roles.max(initial=0) >= Role.SCRIPT_START:
        _resolve_scripts(roles)
        _resolve_pairs(doc, roles, has_space)
    return roles, spacing


def _compute_features(text: str) -> int:
    if is_blank(text):
        return get_blank_role(text)
    word = get_visible_text(text)
    spacing = next((flags for flags, pattern in _SPACING_PATTERNS if pattern.fullmatch(word)), 0)
    if _LINE_PREFIX.fullmatch(word):
        spacing |= Spacing.LINE_PREFIX
    return spacing << _ROLE_BITS | (Role.TEXT if text.isalpha() else get_markup_role(text))


def _resolve_line_prefixes(
    doc: Doc, roles: NDArray[np.int64], candidates: list[int], has_space: NDArray[np.bool_]
) -> None:
    """A bullet or a heading mark starts a block. The `>` of a quotation may precede any line."""
    last_prefix = -1
    for index in candidates:
        previous = index - 1
        if previous > last_prefix and roles[previous] in (Role.SPACE, Role.TAB):
            previous -= 1
        if previous != last_prefix and roles[previous] not in (Role.LINE_BREAK, Role.BLANK_LINE):
            continue
        # In a Doc of bare words a space follows each line break, and every token is text.
        if doc.has_unknown_spaces or (previous != last_prefix and has_space[previous]):
            continue
        if not has_space[index] and doc[index].text[0] in "*#":
            continue  # emphasis, a hashtag or a number
        roles[index] = Role.INLINE if doc[index].text == _QUOTE_PREFIX else Role.BLOCK
        last_prefix = index


def _resolve_scripts(roles: NDArray[np.int64]) -> None:
    """The content of `<script>` and `<style>` is markup."""
    start = None
    for index in ((roles == Role.SCRIPT_START) | (roles == Role.SCRIPT_END)).nonzero()[0].tolist():
        if roles[index] == Role.SCRIPT_START:
            start = index
        elif start is not None:
            roles[start:index], start = Role.BLOCK, None
        roles[index] = Role.BLOCK


def _resolve_pairs(doc: Doc, roles: NDArray[np.int64], has_space: NDArray[np.bool_]) -> None:
    """Delimiters and brackets are markup only in pairs, within one paragraph."""
    # A delimiter or `[` by its text, and a link by its closing bracket.
    open_tokens: dict[str, int] = {}
    relevant = (Role.BLANK_LINE, Role.FIELD_START, Role.FIELD_END, Role.DELIMITER, Role.BRACKET)
    for index in np.isin(roles, relevant).nonzero()[0].tolist():
        role, text = roles[index], doc[index].text
        if role == Role.BLANK_LINE:
            open_tokens.clear()
        elif role == Role.FIELD_START:
            if closer := _get_closing_bracket(text):
                open_tokens[closer] = index
        elif role == Role.FIELD_END:
            opener = open_tokens.pop("`" if "`" in text else "[", None)
            open_tokens.pop("]", None)
            if opener is not None:
                roles[opener] = Role.FIELD_START
        elif text == "[":
            open_tokens[text] = index
        elif role == Role.BRACKET:
            open_tokens.pop("[", None)
            if open_tokens.pop(text, None) is not None:
                roles[index] = Role.FIELD_END
        elif text in open_tokens and (text[0] == "=" or not has_space[index - 1]):
            opener = open_tokens.pop(text)
            roles[[opener, index]] = (Role.STYLE_START, Role.STYLE_END)
        elif text[0] == "=" or not has_space[index]:
            open_tokens[text] = index
    roles[roles >= Role.DELIMITER] = Role.TEXT


def _get_closing_bracket(link_start: str) -> str | None:
    """Return the bracket that closes a wiki's `[URL`, LaTeX's `\\emph{` or Slack's `<URL|`."""
    if link_start[0] == "<":
        return ">" if link_start[-1] == "|" else None
    return {"[": "]", "\\": "}"}.get(link_start[0])
