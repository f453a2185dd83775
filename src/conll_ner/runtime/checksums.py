"""Detects damaged files of a stored pipe.

Each pipe has one JSON header file. From format 2, its key `checksums` holds the CRC-32 of the
header's other values and of each of the pipe's other files.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

import srsly

from .errors import DamagedFileError, UserError, get_error_reason
from .version import FORMAT, check_format

Files = Mapping[str, bytes]

_CHECKSUMS = "checksums"
_BLOCK_BYTES = 1 << 22


def compute_checksum(blocks: Iterable[bytes | memoryview]) -> str:
    """Return the CRC-32 of the concatenated `blocks`, in hexadecimal."""
    checksum = 0
    for block in blocks:
        checksum = crc32(block, checksum)
    return f"{checksum:08x}"


def compute_file_checksum(path: Path) -> str:
    """Return the CRC-32 of the file at `path`, in hexadecimal."""
    with reraise_as_damaged(path), path.open("rb") as file:
        return compute_checksum(iter(lambda: file.read(_BLOCK_BYTES), b""))


def verify_checksum(actual: str, expected: str, path: Path | str) -> None:
    """Raise if the `actual` checksum of `path` is not the `expected` one."""
    if actual != expected:
        raise DamagedFileError(path, f"its checksum is {actual}, expected {expected}")


def dump_header(header_name: str, values: Mapping[str, Any], checksums: Mapping[str, str]) -> bytes:
    """Return the header file: `values`, the format version, and the `checksums` by file name."""
    # The round trip gives the values as `load_header` will see them: keys become strings.
    header = json.loads(json.dumps({**values, "format": FORMAT}))
    header[_CHECKSUMS] = {header_name: _compute_header_checksum(header), **checksums}
    return json.dumps(header).encode()


def load_header(content: bytes | None, path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Return a header's values, and the checksums of the other files (none in format 1)."""
    if content is None:
        raise DamagedFileError(path)
    with reraise_as_damaged(path):
        header = json.loads(content)
    check_format(header, str(path))
    if header["format"] == 1 and _CHECKSUMS not in header:
        return header, {}
    checksums = header.pop(_CHECKSUMS, None)
    if not isinstance(checksums, dict) or path.name not in checksums:
        raise DamagedFileError(path, f"its '{_CHECKSUMS}' key is missing or incomplete")
    verify_checksum(_compute_header_checksum(header), checksums.pop(path.name), path)
    return header, checksums


def add_header(header_name: str, values: Mapping[str, Any], files: Files) -> dict[str, bytes]:
    """Return `files` and a header file that has their checksums."""
    checksums = {name: compute_checksum([content]) for name, content in files.items()}
    return {header_name: dump_header(header_name, values, checksums), **files}


def verify_files(
    header_name: str, files: Files, directory: Path, optional: Iterable[str] = ()
) -> dict[str, Any]:
    """Verify `files` against their header, and return the header's values.

    `directory` is used in error messages. The files named in `optional` may be absent.
    """
    header, checksums = load_header(files.get(header_name), directory / header_name)
    for name, expected in checksums.items():
        if name in files:
            verify_checksum(compute_checksum([files[name]]), expected, directory / name)
        elif name not in optional:
            raise DamagedFileError(directory / name)
    return header


def write_files(directory: Path, files: Files) -> None:
    """Write `files` into `directory`, which is created if it is missing."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (directory / name).write_bytes(content)


def unpack_files(data: bytes, pipe_name: str) -> Files:
    """Return the files in the msgpack `data`, which the pipe `pipe_name` serialized."""
    with reraise_as_damaged(f"The data of '{pipe_name}'"):
        return dict(srsly.msgpack_loads(data))


def read_files(directory: Path, names: Iterable[str]) -> dict[str, bytes]:
    """Return the content of each named file that exists."""
    return {name: path.read_bytes() for name in names if (path := directory / name).exists()}


@contextmanager
def reraise_as_damaged(path: Path | str) -> Iterator[None]:
    """Report an error that is raised while `path` is read or parsed as damage to that file."""
    try:
        yield
    except (UserError, ImportError, MemoryError, PermissionError):
        raise
    except FileNotFoundError as error:
        raise DamagedFileError(path) from error
    except Exception as error:  # the parsers share no base class
        raise DamagedFileError(path, get_error_reason(error)) from error


def _compute_header_checksum(header: Mapping[str, Any]) -> str:
    """Return a checksum that ignores indentation, line endings and key order."""
    return compute_checksum([json.dumps(header, sort_keys=True).encode()])
