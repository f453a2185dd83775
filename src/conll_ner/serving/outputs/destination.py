"""Opens the output of `tag` and `ask`. A file is written atomically, and is never an input."""

import gzip
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import IO, Any, BinaryIO

from ...catalog import find_ready_made
from ...corpus.rows.row import RowSource
from ...files import check_outputs, get_file_id, is_gzipped, list_pipeline_files, stage_output
from ...runtime.errors import UserError


def check_destination(output: Path | None, sources: Sequence[RowSource], model: str) -> None:
    """Raise if `output` is a directory, one of `sources`, or a file of the pipeline `model`.

    Standard input and output count too, because a shell may have redirected them to files.
    """
    if output and output.is_dir():
        raise UserError(f"{output} is a directory. Give --output the name of a file.")
    ready_made = find_ready_made(model)
    check_outputs([output], list_pipeline_files(ready_made.directory if ready_made else model))
    if output_id := _get_id(output or sys.stdout):
        for source in sources:
            if _get_id(source.path or sys.stdin) == output_id:
                raise UserError(
                    f"The output is also an input: {source.name}. Write to another file, outside "
                    "the input directories."
                )


@contextmanager
def open_output(output: Path | None) -> Iterator[BinaryIO]:
    """Yield a binary stream for `output`, or standard output if it is None."""
    if output is None:
        stdout = sys.stdout.buffer
        with redirect_stdout(sys.stderr):  # Ray prints there, and so may any pipe
            yield stdout
        stdout.flush()
    elif output.exists() and not output.is_file():  # a closed pipe must raise BrokenPipeError
        with output.open("wb") as stream:
            yield stream
    else:
        file: Any
        with (
            stage_output(output.resolve() if output.is_symlink() else output) as temporary_path,
            (gzip.open if is_gzipped(output) else open)(temporary_path, "wb") as file,
        ):
            yield file


def _get_id(file: Path | IO[str]) -> tuple[int, int] | None:
    try:
        return get_file_id(file if isinstance(file, Path) else file.fileno())
    except OSError:  # a stream without a descriptor
        return None
