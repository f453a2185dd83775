"""Decompresses and decodes a file, and locates the bytes that are not text."""

import gzip
import re
from collections.abc import Iterator
from io import BytesIO, StringIO, TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from ...files import READ_ERRORS, is_gzipped
from ...runtime.errors import UserError, get_error_reason

MAX_FILE_LENGTH = 500_000_000  # characters, in a file that is read whole
MAX_ROW_LENGTH = 20_000_000  # characters, in a streamed record with all its fields
BYTE_ORDER_MARK = "\ufeff"  # concatenated files have one at each file's start
LINE_BREAK = re.compile(r"\r\n?|\n")
UNSUPPORTED_FORMATS = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "Save the sheet as CSV in UTF-8"),
    **dict.fromkeys((".docx", ".doc", ".odt", ".rtf", ".pdf"), "Save it as plain text in UTF-8"),
    **dict.fromkeys((".zip", ".tar", ".tgz"), "Unpack it"),
}

_MAX_LEADING_BLANK_LINES = 1_000_000
# Undecodable bytes are read as surrogates, so that they affect only their record.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")

NumberedLine = tuple[int, str]


class RecordError(UserError):
    """An error at `line` of a file, or in the whole file if `line` is None."""

    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line


class TextReader:
    """The text of `file`. `head` holds it up to the first non-blank line, for format detection.

    `path` says whether `file` is gzipped. `encoding_remedy` tells a user how to set `encoding`.
    """

    def __init__(
        self, file: BinaryIO, path: Path | None, encoding: str | None, encoding_remedy: str = ""
    ) -> None:
        content = gzip.GzipFile(fileobj=file, mode="rb") if path and is_gzipped(path) else file
        self.stream = TextIOWrapper(content, encoding or "utf-8", "surrogateescape", newline="")
        alternative = f", or {encoding_remedy}, such as cp1252 or utf-16" if encoding_remedy else ""
        self._remedy = f"Save the file as UTF-8{alternative}."
        self._encoding_error = f"this is not {encoding or 'UTF-8'} text. {self._remedy}"
        lines = [self.stream.readline(MAX_ROW_LENGTH).removeprefix(BYTE_ORDER_MARK)]
        while lines[-1].isspace() and len(lines) < _MAX_LEADING_BLANK_LINES:
            lines.append(self.stream.readline(MAX_ROW_LENGTH))
        self.head = "".join(lines)
        if 4 * self.head.count("\0") > len(self.head):  # as in UTF-16
            raise RecordError(1, self._encoding_error)

    def read_lines(self) -> Iterator[NumberedLine]:
        """Yield each line with its ending. An overlong one is truncated, for `find_error`."""
        rest = iter(lambda: self.stream.readline(MAX_ROW_LENGTH), "")
        chunks = chain(StringIO(self.head, newline=""), rest)
        for number, line in enumerate(chunks, start=1):
            chunk = line
            while len(chunk) >= MAX_ROW_LENGTH and not chunk.endswith(("\r", "\n")):
                chunk = next(chunks, "")
            yield number, line

    def read_all(self, keep_line_endings: bool = False) -> str:
        """Return the whole text, with `\\n` as the line ending unless `keep_line_endings`."""
        text = self.head + self.stream.read(MAX_FILE_LENGTH + 1)
        if len(text) > MAX_FILE_LENGTH:
            raise RecordError(None, f"it exceeds {MAX_FILE_LENGTH:,} characters. Split it.")
        return text if keep_line_endings else text.replace("\r\n", "\n").replace("\r", "\n")

    def find_error(self, line: int, record: str) -> RecordError | None:
        """Return an error if `record`, which starts at `line`, is too long or is not text."""
        if len(record) >= MAX_ROW_LENGTH:
            return RecordError(line, f"{MAX_ROW_LENGTH:,} characters or more. Shorten it.")
        return self.find_encoding_error(line, record)

    def find_encoding_error(self, line: int, text: str) -> RecordError | None:
        """Return an error for the first zero or undecodable byte. `text` starts at `line`."""
        if (text.isascii() and "\0" not in text) or not (match := _NOT_TEXT.search(text)):
            return None
        line += len(LINE_BREAK.findall(text, 0, match.start()))
        if match[0] == "\0":
            return RecordError(line, f"it has a zero byte, so it is not text. {self._remedy}")
        return RecordError(line, self._encoding_error)


def format_location(path: Path | str, line: int | str | None, unit: str = "line") -> str:
    """Return the prefix of a message about `line` of `path`, or about the file if it is None."""
    return str(path) if line is None else f"{path}, {unit} {line}"


def validate_encoding(encoding: str | None) -> None:
    """Raise if Python has no text codec named `encoding`."""
    try:
        TextIOWrapper(BytesIO(), encoding or "utf-8")
    except LookupError as error:
        raise UserError(f"There is no encoding '{encoding}'. Give Python's name for it.") from error


def read_text(
    path: Path,
    encoding: str | None = None,
    encoding_remedy: str = "",
    *,
    keep_line_endings: bool = False,
) -> str:
    """Return the text of `path`, without a byte order mark. Lines end in `\\n` by default."""
    validate_encoding(encoding)
    try:
        with path.open("rb") as file:
            reader = TextReader(file, path, encoding, encoding_remedy)
            text = reader.read_all(keep_line_endings)
            if encoding_error := reader.find_encoding_error(1, text):
                raise encoding_error
            return text
    except RecordError as error:
        raise UserError(f"{format_location(path, error.line)}: {error}") from error
    except READ_ERRORS as error:
        reason = get_error_reason(error)
        raise UserError(f"Cannot read {path}: {reason}. Check the path and the file.") from error
