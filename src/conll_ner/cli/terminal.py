"""The consoles, option types and argument parsers that the commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from ..catalog import CATALOG, PACKAGE_NAME

# No markup: paths and corpus text are printed verbatim.
console, error_console = (
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)
    for stderr in (False, True)
)

ASSETS_DIRECTORY = Path("assets")
READY_MADE = PACKAGE_NAME

Model = Annotated[
    str, typer.Option(help=f"{', '.join(CATALOG)}, or a pipeline's directory, package or Hub name.")
]
DisabledPipes = Annotated[list[str] | None, typer.Option(help="Pipes to skip: parser,lemmatizer")]
Device = Annotated[str, typer.Option(help="cpu, cuda, cuda:N, mps, or auto: a GPU if present.")]


class Switch(StrEnum):
    """A boolean option that takes a value, so that a project variable can set it."""

    ON = "true"
    OFF = "false"


Nested = Annotated[Switch, typer.Option(help="Allow nested entities.", case_sensitive=False)]


def strip_quotes(value: str) -> str:
    """Remove the quotes around a project variable, which spaCy passes through on Windows."""
    return value.strip('"')


def parse_optional(value: str) -> str | None:
    """Return None for `auto` and `none`: a project step cannot omit an option."""
    return None if value in ("auto", "none") else str(value)


def split_commas(*texts: str) -> list[str]:
    """Return the non-empty comma-separated values of `texts`."""
    return [part.strip() for text in texts for part in text.split(",") if part.strip()]


def print_skipped(step: str) -> None:
    """Report that the workflow step `step` has nothing to do."""
    console.print(f"Skipping '{step}': nothing changed")
