"""The limits of spaCy on a text."""

from ..runtime.errors import UserError, validate_text

MAX_DOCUMENT_LENGTH = 1_000_000  # characters: spaCy's default `max_length`


def check_length(character_count: int) -> None:
    """Raise if `character_count` exceeds the length of a document."""
    if character_count > MAX_DOCUMENT_LENGTH:
        raise UserError(
            f"a document of {character_count:,} characters, where the limit is "
            f"{MAX_DOCUMENT_LENGTH:,}. Split it into shorter documents."
        )


def check_text(text: str) -> None:
    """Raise if `text` is too long or has a lone surrogate."""
    check_length(len(text))
    validate_text(text, "its text")


def find_split_offset(text: str, start: int, max_length: int) -> int:
    """Return the end of `text`, a paragraph, line or word, at most `max_length` after `start`."""
    if len(text) <= (end := start + max_length):
        return len(text)
    for separator in ("\n\n", "\n\r\n", "\n", " "):
        search_length = max_length // 10 if len(separator) > 1 else max_length
        if (offset := text.rfind(separator, end - search_length + 1, end)) > 0:
            return offset + len(separator)
    return end
