"""A Python list of records, such as spaCy 2's `TRAIN_DATA = [("text", {"entities": [...]})]`."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..articles import Article
from ..input_file import InputFile, Line
from ..records.literals import LITERAL_ERRORS, MAX_LITERAL_LENGTH, decode_literal, parse_python
from ..schemas import parse_records
from ..standoff.annotation import Annotation
from .json_records import select_records

# What follows the list's bracket cannot start JSON, unless an assignment precedes it.
_START = re.compile(
    r"""(?:[ \t]*(?:#.*)?\n)*+(\w+ *= *\[\s*[(\[{]\s*u?["']|\[\s*(\(\s*u?["']|[\[{]\s*u?'))"""
)
_REMEDY = "Give one list of literals, with no other code, or save the list with json.dump."


def matches_file(file: InputFile) -> bool:
    """Return whether `file` starts with a list of records in Python's syntax."""
    return _START.match(file.text) is not None


def read_file(file: InputFile) -> Sequence[Article | Annotation]:
    """Return the content of the records in `file`."""
    return parse_records(file, select_records(file, _read_items(file)))


def _read_items(file: InputFile) -> Iterator[tuple[Line, Any]]:
    for number, node in enumerate(_parse_list(file), start=1):
        line = f"{node.lineno}, record {number}"
        try:
            yield line, decode_literal(node)
        except LITERAL_ERRORS:
            file.add_invalid_record(line, "this record is not a Python literal.", _REMEDY)


def _parse_list(file: InputFile) -> list[ast.expr]:
    if len(file.text) > MAX_LITERAL_LENGTH:
        problem = f"a Python list may have {MAX_LITERAL_LENGTH:,} characters."
        raise file.create_error(None, problem, "Save it with json.dump.")
    try:
        statements = parse_python(file.text)
    except LITERAL_ERRORS as error:
        line = error.lineno if isinstance(error, SyntaxError) else None
        raise file.create_error(line, "this is not valid Python.", _REMEDY) from error
    match statements:
        case [ast.Expr(ast.List(items)) | ast.Assign(value=ast.List(items))]:
            return items
    raise file.create_error(statements[-1].lineno, "this is more than one list.", _REMEDY)
