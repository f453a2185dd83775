"""Adds a wheel to its package's directory without losing an earlier one.

PACKAGE/PACKAGE-VERSION-py3-none-any.whl    the last wheel, and each with a version that a user gave
PACKAGE/earlier/HASH/                       each earlier wheel with a generated version

With generated versions, `pip install PACKAGE/*.whl` therefore matches exactly one wheel.
"""

import re
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from ..files import compute_digest
from ..runtime.errors import UserError

_ARCHIVE_DIRECTORY = "earlier"
# Normalizing a version strips the leading zeros of a hash that has only digits.
_GENERATED_VERSION = re.compile(r"-[\d.]+\+(?:[0-9a-f]{8}|\d{4,7})-")


def protect_existing_wheel(target: Path, new_wheel: Path) -> None:
    """Call before `new_wheel` replaces `target`. Archive or refuse a `target` that differs."""
    if not target.exists() or _read_checksums(target) == _read_checksums(new_wheel):
        return
    if not _GENERATED_VERSION.search(target.name):
        raise UserError(
            f"{target} exists and has different content, so nothing was written. "
            "Give another --version, or delete that wheel."
        )
    _archive_wheel(target)


def archive_earlier_wheels(current: Path) -> None:
    """Move the package's other wheels that have a generated version to `earlier/`."""
    package = current.name.partition("-")[0]
    for wheel in list(current.parent.glob(f"{package}-*.whl")):
        if wheel != current and _GENERATED_VERSION.search(wheel.name):
            _archive_wheel(wheel)


def _archive_wheel(wheel: Path) -> None:
    directory = wheel.parent / _ARCHIVE_DIRECTORY / compute_digest(wheel)
    directory.mkdir(parents=True, exist_ok=True)
    wheel.replace(directory / wheel.name)


def _read_checksums(wheel: Path) -> dict[str, int] | None:
    """Return the CRC-32 of each entry. Two builds of one wheel differ in their timestamps."""
    try:
        with ZipFile(wheel) as archive:
            return {entry.filename: entry.CRC for entry in archive.infolist()}
    except BadZipFile:
        return None
