"""The exception for errors that the user can fix, and functions that format its messages."""

import re
from pathlib import Path

_CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


class UserError(ValueError):
    """Its message names the location, the cause and the remedy, and needs no traceback."""


class DamagedFileError(UserError):
    """A stored file is corrupt or, if `cause` is None, missing."""

    def __init__(self, path: Path | str, cause: str | None = None) -> None:
        super().__init__(path, cause)  # so that it can be pickled

    def __str__(self) -> str:
        path, cause = self.args
        problem = (
            "is missing"
            if cause is None
            else f"is damaged: {replace_control_characters(cause)[:400]}"
        )
        return f"{path} {problem}. Restore it from a copy, or install the pipeline again."


def summarize_error(error: Exception) -> str:
    """Return the first line of a library's `error`, for use inside a message."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def get_error_reason(error: Exception) -> str:
    """Return `summarize_error(error)`, without the path or address that an `OSError` has."""
    return (isinstance(error, OSError) and error.strerror) or summarize_error(error)


def quote_value(value: object) -> str:
    """Return the `repr` of `value`, truncated to 80 characters."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def replace_control_characters(text: str) -> str:
    """Return `text` without the control characters that a terminal would interpret."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text.replace("\r\n", "\n"))


def validate_text(text: str, description: str) -> str:
    """Return `text`, or raise if it has a surrogate, as JSON allows. `description` names it."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UserError(
            f"{description} has {text[error.start]!r}, an unpaired surrogate (half an emoji). "
            "Remove it."
        ) from error
    return text
