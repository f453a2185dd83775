"""`conll-ner import`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ..extras import require_extra
from .terminal import ASSETS_DIRECTORY, console, parse_optional, print_skipped, split_commas

Scheme = StrEnum("Scheme", "auto iob1 iob2")
Spacing = StrEnum("Spacing", "auto text words none")

_model_option = partial(typer.Option, rich_help_panel="How the model was trained")


def import_(
    name: Annotated[
        str, typer.Argument(help="A token classifier: OWNER/NAME[@REVISION], or a directory.")
    ],
    output_directory: Annotated[Path, typer.Argument(help="A new or empty directory.")],
    dev: Annotated[
        str | None,
        typer.Option(help="Annotated data, to choose settings, check int8 and calibrate scores."),
    ] = None,
    int8: Annotated[bool, typer.Option(help="Use int8 if it agrees with float32.")] = True,
    lang: Annotated[str, _model_option(help="spaCy language code. auto: from the card.")] = "auto",
    tag_names: Annotated[
        str, _model_option(help="Replaces id2label, in its order: O,B-PER,I-PER")
    ] = "",
    scheme: Annotated[
        Scheme, _model_option(help="auto: from the tags and the predictions.", case_sensitive=False)
    ] = Scheme.auto,
    window: Annotated[
        int | None, _model_option(min=36, help="Subwords of context. Default: 128, or from --dev.")
    ] = None,
    spacing: Annotated[
        Spacing, _model_option(help="Prefix spaces: as in the text, on all words, or on none.")
    ] = Spacing.auto,
) -> None:
    """Convert a Hugging Face token classifier to a pipeline that runs without torch."""
    require_extra("train")
    from ..importing.command import import_model
    from ..importing.pipeline import Settings

    scheme_name: Any = None if scheme == Scheme.auto else scheme.upper()
    spacing_name: Any = None if spacing == Spacing.auto else spacing.value
    names = tuple(split_commas(tag_names))
    settings = Settings(parse_optional(lang), names, scheme_name, window, spacing_name, int8)
    if not import_model(name, output_directory, settings, dev, ASSETS_DIRECTORY, console.print):
        print_skipped("import")
    console.print(f"Pipeline: {output_directory}")
