"""Restores the spacing and quotation marks of a sentence that a corpus gives as tokens."""

from collections.abc import Iterator, Sequence

from ..runtime.tokenization.characters import is_unspaced

_NO_SPACE_BEFORE = {*".,;:!?%)]}", "...", "'", "'s", "'re", "'ve", "'ll", "'d", "'m", "n't"}
_NO_SPACE_AFTER = {*"([{$£€#"}


def infer_spaces(words: Sequence[str]) -> list[bool]:
    """Return whether a space follows each of `words` in typed text."""
    spaces = [word not in _NO_SPACE_AFTER for word in words]
    for i, (word, is_opening) in enumerate(_find_opening_quotes(words)):
        if is_opening:
            spaces[i] = False
        elif i and (word == '"' or word.lower() in _NO_SPACE_BEFORE):
            spaces[i - 1] = False
        if i and (is_unspaced(words[i - 1][-1:]) or is_unspaced(word)):
            spaces[i - 1] = False
    return spaces


def detokenize(words: Sequence[str]) -> str:
    """Join `words` with the spaces of typed text."""
    pairs = zip(words, infer_spaces(words), strict=True)
    return "".join(word + " " * has_space for word, has_space in pairs).strip()


def curl_quotes(words: Sequence[str]) -> list[str]:
    """Return `words` with typographic quotation marks and apostrophes."""
    return [
        "“" if is_opening else word.replace('"', "”").replace("'", "’")
        for word, is_opening in _find_opening_quotes(words)
    ]


def _find_opening_quotes(words: Sequence[str]) -> Iterator[tuple[str, bool]]:
    is_open = False
    for i, word in enumerate(words):
        if word == '"':
            # A quotation can span sentences, so a mark at the very end always closes.
            is_open = not is_open and i < len(words) - 1
        yield word, word == '"' and is_open
