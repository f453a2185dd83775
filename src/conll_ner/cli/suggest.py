"""`conll-ner suggest`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from ..corpus.rows.row import ENTS_FIELD
from ..files import check_outputs
from ..runtime.errors import UserError
from ..serving.outputs.formats import PREANNOTATION_FORMATS, Batches, Format, choose_format
from .tag import Column, Encoding, InputFormat, Inputs, Output, Quiet, TaggingJob
from .terminal import ASSETS_DIRECTORY, READY_MADE, Device, Model, error_console, split_commas

if TYPE_CHECKING:
    from spacy.language import Language

_FORMATS = (*PREANNOTATION_FORMATS, Format.JSONL, Format.HTML, Format.TEXT)
_FORMAT_HELP = f"{', '.join(_FORMATS)}. Default: by --output; text on a terminal; otherwise jsonl."

_selection_option = partial(typer.Option, rich_help_panel="Selection")


def suggest(
    inputs: Inputs = None,
    model: Model = READY_MADE,
    labels: Annotated[
        list[str] | None, typer.Option(help="Labels to annotate, as for tag. Default: the model's.")
    ] = None,
    device: Device = "auto",
    count: Annotated[int, _selection_option(min=1, help="Number of texts to select.")] = 100,
    exclude: Annotated[
        list[Path] | None,
        _selection_option(help="Annotations or earlier tasks, in addition to the training data."),
    ] = None,
    at_random: Annotated[
        bool, _selection_option("--random", help="Select a uniform sample, as for a test set.")
    ] = False,
    seed: Annotated[int, _selection_option(help="Seed of --random.")] = 0,
    input_format: InputFormat = None,
    column: Column = None,
    encoding: Encoding = None,
    output: Output = None,
    output_format: Annotated[
        Format | None,
        typer.Option("--format", metavar="FORMAT", help=_FORMAT_HELP, rich_help_panel="Output"),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Select the texts that are most worth annotating, and write them with their predictions."""
    job = TaggingJob(output, quiet)
    output_format = choose_format(output_format, job.output, sys.stdout.isatty())
    if output_format not in _FORMATS:
        raise UserError(f"suggest cannot write {output_format}. Use {', '.join(_FORMATS)}.")
    job.find_sources(inputs, input_format, column, encoding, model)

    from ..runtime.prompts.labels import validate_labels
    from ..serving.annotator import PipelineOptions, Query
    from ..serving.batches import annotate_sources
    from ..serving.suggestions import Suggester

    query = Query(None if labels is None else validate_labels(split_commas(*labels)))
    annotator = job.load_annotator(PipelineOptions(model, device), query)
    suggester = Suggester(annotator, seed if at_random else None)
    writer = job.get_writer(output_format, ENTS_FIELD)
    excluded, summary = _read_excluded(annotator.nlp, exclude or [], job.output)

    def write_selection(batches: Batches, file: BinaryIO) -> None:
        if not (rows := suggester.select_rows(batches, count, excluded)):
            raise UserError(f"There is no text to select, so nothing was written. {summary}")
        writer(suggester.annotate_rows(rows), file)
        if not quiet or len(rows) < count:
            amount = f"only the remaining {len(rows):,}" if len(rows) < count else f"{count:,}"
            word_count = sum(len(row.text.split()) for row in rows)
            error_console.print(f"Selected {amount} text(s), with {word_count:,} words. {summary}")

    batches = annotate_sources(job.sources, annotator, suggester.scan_query)
    job.write_output(batches, write_selection, None)


def _read_excluded(
    nlp: "Language", paths: list[Path], output: Path | None
) -> tuple[set[bytes], str]:
    """Return the digests of the texts in `paths` and in the data of `nlp`, and a summary."""
    from ..corpus.input_file import ReadOptions
    from ..corpus.sources import require_corpus
    from ..selection.exclusion import find_training_files, iter_corpus_digests

    paths = list(dict.fromkeys([*find_training_files(nlp), *paths]))
    options = ReadOptions(lang=nlp.lang, nested=True, accept_predictions=True, empty="keep")
    sources = [require_corpus(str(path.absolute()), ASSETS_DIRECTORY, options) for path in paths]
    check_outputs([output], [file for source in sources for file in source.list_inputs()])
    digests = {digest for source in sources for digest in iter_corpus_digests(source)}
    if not paths:
        return digests, "No training data was found to exclude; --exclude names it."
    return digests, f"Excluded the {len(digests):,} text(s) of {', '.join(map(str, paths))}."
