"""Reads word vectors in the text format of GloVe, word2vec and fastText."""

import gzip
import zlib
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..corpus.input_file import MAX_LINE_LENGTH, InputFile
from ..runtime.errors import quote_value

Vector = NDArray[np.float32]

_REMEDY = "Use a UTF-8 text file with a word and its numbers on each line"


def read_vectors(path: Path, max_words: int, extra_words: Container[str]) -> dict[str, Vector]:
    """Return the first `max_words` vectors of `path`, and those of any later `extra_words`."""
    file, vectors = InputFile(path), dict[str, Vector]()
    width = count = expected_count = 0
    for line_number, line in _read_lines(file):
        if not width:
            fields = line.split()
            if len(fields) == 2 and all(field.isdigit() for field in fields):
                expected_count, width = map(int, fields)
                continue
            width = len(fields) - 1
        count += 1
        if len(vectors) < max_words or line.split(None, 1)[0].decode() in extra_words:
            vectors.setdefault(*_parse_line(file, line_number, line, width))
    if count < max(expected_count, 1):
        header = f", but its header declares {expected_count:,}" * bool(expected_count)
        raise file.create_error(None, f"it has {count:,} vectors{header}. Download it again.")
    if not any(vector.any() for vector in vectors.values()):
        raise file.create_error(None, "all its numbers are 0. Use trained vectors.")
    return vectors


def _read_lines(file: InputFile) -> Iterator[tuple[int, bytes]]:
    """Yield bytes, which split only at ASCII white space: a no-break space can be a word."""
    opener, line_number = gzip.open if file.path.suffix == ".gz" else open, 0
    try:
        with opener(file.path, "rt", encoding="utf-8-sig", errors="surrogateescape") as text:
            while line := text.readline(MAX_LINE_LENGTH):
                line_number += 1
                if len(line) == MAX_LINE_LENGTH:
                    message = f"over {MAX_LINE_LENGTH:,} characters. {_REMEDY}."
                    raise file.create_error(line_number, message)
                if content := line.encode().strip():
                    yield line_number, content
    except UnicodeError as error:
        message = f"this is not UTF-8. {_REMEDY}: unpack a zip, and save binary vectors as text."
        raise file.create_error(line_number, message) from error
    except (OSError, EOFError, zlib.error) as error:
        raise file.create_error(None, f"it cannot be read ({error}). Check the file.") from error


def _parse_line(file: InputFile, line_number: int, line: bytes, width: int) -> tuple[str, Vector]:
    """Split from the right, because some of GloVe's words contain spaces."""
    word, *numbers = line.rsplit(None, width)
    tail = word.split()[1:]
    has_extra_number = tail and b"." in tail[-1][1:] and _is_number(tail[-1])
    if not numbers or len(numbers) < width or has_extra_number:
        cause = f"{len(line.split()) - 1} numbers, but expected {width}" if width else "no numbers"
        raise file.create_error(line_number, f"{cause}. {_REMEDY}, separated by spaces.")
    with suppress(ValueError), np.errstate(over="ignore"):
        if np.isfinite(vector := np.array(numbers, dtype=np.float32)).all():
            return word.decode(), vector
    invalid = quote_value(next(field for field in numbers if not _is_number(field)).decode())
    raise file.create_error(line_number, f"{invalid} is not a number. Write numbers like -0.25.")


def _is_number(field: bytes) -> bool:
    try:
        return abs(float(field)) <= float(np.finfo(np.float32).max)
    except ValueError:
        return False
