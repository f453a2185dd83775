"""Decodes lists that were written as JSON or as Python literals. No code is run."""

import ast
import json
import warnings
from typing import Any

MAX_LITERAL_LENGTH = 20_000_000  # characters: a syntax tree takes far more memory than its source
LITERAL_ERRORS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def parse_python(source: str) -> list[ast.stmt]:
    """Return the statements in `source`, or raise one of `LITERAL_ERRORS`."""
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        return ast.parse(source).body


def decode_literal(node: ast.expr) -> Any:
    """Return the value of `node` with lists for its tuples, or raise one of `LITERAL_ERRORS`."""
    return json.loads(json.dumps(ast.literal_eval(node)))


def decode_list(source: str) -> list[Any] | None:
    """Return the list in `source`, or None if it holds anything else."""
    try:
        try:
            value = json.loads(source)
        except json.JSONDecodeError:
            match parse_python(source) if len(source) <= MAX_LITERAL_LENGTH else None:
                case [ast.Expr(node)]:
                    value = decode_literal(node)
                case _:
                    return None
    except LITERAL_ERRORS:
        return None
    return value if isinstance(value, list) else None
