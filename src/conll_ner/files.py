"""File access: atomic writes, overwrite checks, directory listing and hashing."""

import gzip
import hashlib
import os
import shutil
import stat
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from .runtime.errors import UserError, get_error_reason

READ_ERRORS = (OSError, EOFError, zlib.error, UnicodeError)

_PIPELINE_FILES = ("meta.json", "config.cfg", "tokenizer")


@contextmanager
def stage_output(target: Path, *, exclusive: bool = False) -> Iterator[Path]:
    """Yield a path for a file or directory, and rename it to `target` if the block succeeds.

    A file replaces `target` and keeps its permissions. A directory's `target` must not exist.
    Concurrent writers get separate paths, so the last to finish wins. With `exclusive`, a second
    writer is refused instead. A device or a named pipe is written in place.
    """
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            yield target
            return
        with _create_staging_directory(target, exclusive) as directory:
            staged = directory / target.name
            if target.is_file():
                staged.touch(0o600)
                shutil.copymode(target, staged)
            yield staged
            for file in list_files(staged):
                with file.open("r+b") as handle:
                    os.fsync(handle.fileno())
            staged.replace(target)
    except OSError as error:
        raise UserError(
            f"Cannot write {target}: {get_error_reason(error)}. Make sure that the disk has free "
            "space and the path is writable, then run the same command again."
        ) from error


def write_text(target: Path, text: str) -> None:
    """Replace the file `target` atomically with `text`, in UTF-8."""
    with stage_output(target) as staged:
        staged.write_text(text, encoding="utf-8")


@contextmanager
def _create_staging_directory(target: Path, exclusive: bool) -> Iterator[Path]:
    """Yield a unique directory beside `target`, and delete those that killed processes left.

    Each has a lock file, which the operating system releases when its process ends.
    """
    from filelock import Timeout  # 0.1 s, which `--help` should not spend

    prefix = f".conll-ner-{compute_digest(ascii(target.name.casefold()))}-"
    directory = target.parent / f"{prefix}{uuid4().hex[:12]}.partial"
    target.parent.mkdir(parents=True, exist_ok=True)
    with _lock_then_remove(directory):
        directory.mkdir()
        for other in set(target.parent.glob(f"{prefix}*.partial")) - {directory}:
            try:
                with _lock_then_remove(other):
                    pass
            except Timeout:
                if exclusive:
                    raise UserError(
                        f"Another process is writing {target}. Wait for it, or give another output."
                    ) from None
            except PermissionError:
                pass  # another user's
        yield directory


@contextmanager
def _lock_then_remove(directory: Path) -> Iterator[None]:
    """Hold the lock of `directory` during the block, then delete both. Raises `Timeout` if held."""
    from filelock import FileLock

    lock = FileLock(lock_path := directory.with_suffix(".lock"))
    lock.acquire(blocking=False)
    try:
        yield
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            lock_path.unlink()


def get_file_id(file: Path | int) -> tuple[int, int] | None:
    """Return the device and inode of `file`, a path or descriptor, if it is a regular file."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Raise if a file in `outputs` is in `inputs` or occurs twice, under any name or link."""
    input_paths = {get_file_id(path): path for path in inputs}
    output_paths: set[str] = set()
    for output in filter(None, outputs):
        if (file_id := get_file_id(output)) and file_id in input_paths:
            raise UserError(
                f"The output {output} is an input ({input_paths[file_id]}), so nothing was "
                "written. Give another output path."
            )
        if (real_path := os.path.realpath(output)) in output_paths:
            raise UserError(f"{output} is given for two outputs. Give each a different path.")
        output_paths.add(real_path)


def list_pipeline_files(model: str | Path | None) -> list[Path]:
    """Return the files that spaCy loads from `model`, if it is a pipeline directory."""
    if not (model and (directory := Path(model)).joinpath("meta.json").is_file()):
        return []
    files = list_files(directory)
    return [file for file in files if file.parent != directory or file.name in _PIPELINE_FILES]


def remove_path(path: Path) -> None:
    """Delete the file or directory `path`, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def walk_directory(directory: Path, is_excluded: Callable[[str], bool]) -> list[Path]:
    """Return the sorted paths under `directory` that are not directories.

    Names for which `is_excluded` is true are pruned. Symbolic links are followed, and each
    directory is listed once, by a path without links if it has one. A link to an ancestor of
    `directory` is returned like a file.
    """
    paths, visited, pending = [], set(), deque([directory])
    while pending:
        if (real_path := (current := pending.popleft()).resolve()) in visited:
            continue
        visited.add(real_path)
        for path in sorted(path for path in current.iterdir() if not is_excluded(path.name)):
            if path.is_dir() and not path.is_symlink():
                pending.appendleft(path)
            elif path.is_dir() and path.resolve() not in directory.resolve().parents:
                pending.append(path)
            else:
                paths.append(path)
    return sorted(paths)


def list_files(path: Path) -> list[Path]:
    """Return `path` if it is not a directory, or else its files, sorted, without `__pycache__`."""
    if not path.is_dir():
        return [path]
    return [file for file in walk_directory(path, "__pycache__".__eq__) if file.is_file()]


def compute_digest(*parts: Path | str) -> str:
    """Return a short hash of `parts`: strings, and the contents of files and directories."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            total.update(hashlib.sha256(part.encode()).digest())
            continue
        for file in list_files(part):
            with file.open("rb") as handle:
                total.update(hashlib.file_digest(handle, "sha256").digest())
    return total.hexdigest()[:12]


def is_gzipped(path: Path) -> bool:
    """Return whether the name of `path` ends in `.gz`, in any letter case."""
    return path.suffix.lower() == ".gz"


def get_format_suffix(path: Path) -> str:
    """Return the suffix of `path` in lower case, without a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, decompressed if it is gzipped."""
    try:
        return gzip.decompress(path.read_bytes()) if is_gzipped(path) else path.read_bytes()
    except READ_ERRORS as error:
        reason = get_error_reason(error)
        raise UserError(f"Cannot read {path}: {reason}. Check the path and the file.") from error
