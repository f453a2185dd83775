"""`conll-ner init` and `conll-ner package`."""

from pathlib import Path
from typing import Annotated

import typer

from ..catalog import CATALOG, PACKAGE_NAME, find_ready_made
from ..extras import require_extra
from ..packaging.template import write_project
from .terminal import console


def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Project directory to create.")],
) -> None:
    """Create a spaCy project with the configs and the sample corpus."""
    write_project(directory)
    console.print(f"Wrote a project to {directory}. In that directory, run one of:")
    console.print("  spacy project run all                          (CoNLL-2003)")
    console.print("  spacy project run all . --vars.corpus sample   (the sample, a few minutes)")


def package(
    model: Annotated[
        str, typer.Argument(help=f"A trained pipeline's directory, or {', '.join(CATALOG)}.")
    ] = "training/model-best",
    out: Annotated[Path, typer.Argument(help="Output directory.")] = Path("packages"),
    metrics: Annotated[Path, typer.Option(help="JSON file from 'evaluate --output'.")] = Path(
        "metrics/test.json"
    ),
    dev: Annotated[
        Path | None,
        typer.Option(help="DocBin that validates a new ONNX export. Default: the config's."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(help="Package name after LANG_. Default: conll_ner; for web, conll_ner_web."),
    ] = None,
    version: Annotated[str | None, typer.Option(help="Default: derived from the model.")] = None,
) -> None:
    """Build a wheel that spacy.load loads offline, without conll-ner or torch."""
    from ..packaging.card import CARD_FILE
    from ..packaging.release import package_pipeline, package_ready_made

    if ready_made := find_ready_made(model):
        name = ready_made.package_name if name is None else name
        wheel = package_ready_made(ready_made.require_directory(), out, name, version)
    else:
        require_extra("train")
        name = PACKAGE_NAME if name is None else name
        wheel = package_pipeline(Path(model), metrics, dev, out, name, version, console.print)
    console.print(f"Wheel: {wheel}")
    console.print(f"Model card: {wheel.with_name(CARD_FILE)}")
    console.print(f'Install it with pip, then call spacy.load("{wheel.parent.name}").')
