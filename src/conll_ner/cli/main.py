"""The `conll-ner` command. Each subcommand imports spaCy and torch only when it runs."""

import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Annotated

import typer

from ..runtime.errors import UserError
from ..runtime.version import __version__
from .corpus import convert, fetch, mix
from .distill import distill
from .evaluate import evaluate, score
from .importing import import_
from .package import init, package
from .serve import serve
from .suggest import suggest
from .tag import ask, tag
from .train import train

_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Inference": (tag, ask, serve),
    "Data": (fetch, convert, suggest, mix),
    "Training": (init, train, distill, import_, package),
    "Evaluation": (evaluate, score),
}
_CONFIG_OVERRIDES = {"allow_extra_args": True, "ignore_unknown_options": True}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in _PANELS.items():
    for command in commands:
        settings = _CONFIG_OVERRIDES if command in (train, distill) else None
        name = command.__name__.removesuffix("_")  # `import` is a keyword
        app.command(name, rich_help_panel=panel, context_settings=settings)(command)


@app.callback(invoke_without_command=True)
def handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Find named entities in text. Train, evaluate and package NER pipelines for spaCy."""
    if version:
        print(f"conll-ner {__version__}")
        raise typer.Exit


def main() -> None:
    """Run the command line. An error that the user can fix is printed without a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):  # a log in a legacy encoding must not abort a run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="conll-ner")
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
