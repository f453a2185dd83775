"""The output directory of an import, which is written atomically and never overwritten."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..files import stage_output
from ..runtime.errors import UserError

_META_FILE = "meta.json"
# What a killed import, `git clone` of an empty repository or a file manager leaves.
_IGNORED_PREFIXES = (".conll-ner-", ".git", ".DS_Store")


def read_fingerprint(directory: Path) -> str | None:
    """Return the fingerprint of the import in `directory`, or None if it is absent or empty."""
    if not directory.exists() or (directory.is_dir() and _is_empty(directory)):
        return None
    try:
        return str(json.loads((directory / _META_FILE).read_bytes())["imported"]["fingerprint"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise create_exists_error(directory, "is not an imported pipeline") from error


def create_exists_error(directory: Path, problem: str) -> UserError:
    """Return the error for the existing `directory`, which has the `problem`."""
    return UserError(
        f"{directory} exists and {problem}, so nothing was written. Give another output "
        "directory, or delete this one."
    )


@contextmanager
def stage_directory(directory: Path) -> Iterator[Path]:
    """Yield a path whose files become those of `directory`, which is absent or empty.

    An empty directory is filled and not replaced, since it may be a mount point or the working
    directory. meta.json comes last, so that an incomplete pipeline does not load.
    """
    target = directory / ".conll-ner-import" if directory.exists() else directory
    with stage_output(target, exclusive=True) as staged:
        if directory.exists() and not _is_empty(directory):  # filled during the download
            raise create_exists_error(directory, "is not empty")
        yield staged
    if target != directory:
        for path in sorted(target.iterdir(), key=lambda path: path.name == _META_FILE):
            path.rename(directory / path.name)
        target.rmdir()


def _is_empty(directory: Path) -> bool:
    return all(path.name.startswith(_IGNORED_PREFIXES) for path in directory.iterdir())
