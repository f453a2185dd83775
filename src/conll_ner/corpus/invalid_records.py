"""Reports all the errors of a run together, or skips the invalid records."""

import re
from collections.abc import Iterable, Sequence

from ..runtime.errors import UserError
from .input_file import InputError, InputFile

_MIN_SYSTEMATIC_COUNT = 20


def check_error_rate(file: InputFile, error_count: int, row_count: int) -> None:
    """Raise the first of the last `error_count` errors if they indicate a misread layout."""
    if error_count >= _MIN_SYSTEMATIC_COUNT and 2 * error_count > row_count:
        first = file.invalid_records[-error_count]
        del file.invalid_records[-error_count:]
        problem = f"{first.problem} {error_count:,} of {row_count:,} rows are invalid."
        raise file.create_error(first.line, problem, first.remedy)


def report_errors(files: Sequence[InputFile], failures: list[UserError], has_output: bool) -> None:
    """Raise one error that lists the invalid records of `files` and the unskippable `failures`.

    With --skip-invalid, note the records instead, provided that the rest `has_output`.
    """
    records = [(f, error) for f in files for error in sorted(f.invalid_records, key=_get_position)]
    can_skip = has_output and not failures
    if can_skip and all(file.options.skip_invalid for file, _ in records):
        for file, error in records:
            file.add_note("Skipped an invalid record", error.line or 1, error.problem)
    elif records or failures:
        lines = _format_errors([*(error for _, error in records), *failures])
        if can_skip:
            remedy = "To omit them and convert the rest, convert with --skip-invalid."
            lines.append(f"{len(records):,} invalid record(s). {remedy}")
        raise UserError("\n".join(lines))


def _get_position(error: InputError) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(error.line))]


def _format_errors(errors: Iterable[UserError]) -> list[str]:
    lines, remedies = [], set()
    for error in errors:
        if isinstance(error, InputError):
            remedy = "" if error.remedy in remedies else error.remedy
            remedies.add(remedy)
            error = InputError(error.path, error.line, error.problem, remedy)
        lines.append(str(error))
    return lines
