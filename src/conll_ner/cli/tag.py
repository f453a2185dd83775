"""`conll-ner tag` and `conll-ner ask`."""

import os
import signal
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from ..corpus.rows.row import ENTS_FIELD, BadRow, RowFormat, RowSource
from ..corpus.rows.sources import STANDARD_INPUT, find_sources, get_total_bytes
from ..extras import require_extra
from ..runtime.errors import UserError
from ..serving.outputs.destination import check_destination, open_output
from ..serving.outputs.formats import (
    PREANNOTATION_FORMATS,
    TOKEN_FORMATS,
    Format,
    Writer,
    choose_format,
    get_annotations,
    get_writer,
)
from .progress import TaggingProgress
from .terminal import READY_MADE, Device, DisabledPipes, Model, split_commas

if TYPE_CHECKING:
    from ..serving.annotator import Annotator, PipelineOptions, Query
    from ..serving.batches import TaggedRow

type _RowBatches = Generator[list[TaggedRow | BadRow]]

_BAD_ROWS_EXIT_STATUS = 3  # 2 means a usage error
_FORMAT_HELP = f"{', '.join(Format)}. Default: by --output; text on a terminal; otherwise jsonl."

_input_option = partial(typer.Option, rich_help_panel="Input")
_output_option = partial(typer.Option, rich_help_panel="Output")
_ray_option = partial(typer.Option, rich_help_panel="Ray")

Inputs = Annotated[
    list[str] | None,
    typer.Argument(help="Files or directories. Reads standard input if omitted or -."),
]
InputFormat = Annotated[
    RowFormat | None, _input_option(help="lines: one text per line. Default: by file extension.")
]
Column = Annotated[str | None, _input_option(help="Field that contains the text. Default: text.")]
Encoding = Annotated[str | None, _input_option(help="Input encoding. Default: UTF-8.")]
Output = Annotated[
    Path | None, _output_option("--output", "-o", help="Output file. Default: standard output.")
]
OutputField = Annotated[
    str, _output_option(help="Result field in JSONL or Parquet. Never replaces an input field.")
]
Quiet = Annotated[bool, _output_option("--quiet", "-q", help="Do not show progress.")]


def tag(
    inputs: Inputs = None,
    model: Model = READY_MADE,
    labels: Annotated[
        list[str] | None,
        typer.Option(help="Labels to find: PER,ORG. open_ner finds any that the pipeline lacks."),
    ] = None,
    threshold: Annotated[float | None, typer.Option(help="Minimum score, from 0 to 1.")] = None,
    disable: DisabledPipes = None,
    device: Device = "auto",
    input_format: InputFormat = None,
    column: Column = None,
    encoding: Encoding = None,
    output: Output = None,
    output_format: Annotated[
        Format | None, _output_option("--format", metavar="FORMAT", help=_FORMAT_HELP)
    ] = None,
    output_field: OutputField = ENTS_FIELD,
    quiet: Quiet = False,
    ray: Annotated[bool, _ray_option("--ray", help="Distribute the work with Ray.")] = False,
    address: Annotated[
        str | None, _ray_option(help="Cluster: auto or HOST:PORT. Default: RAY_ADDRESS, or local.")
    ] = None,
    workers: Annotated[
        int, _ray_option(min=0, help="Number of actors. 0: one per GPU, or else one per core.")
    ] = 0,
) -> None:
    """Find the entities in text, JSONL, CSV or Parquet files, or in standard input."""
    job = TaggingJob(output, quiet)
    output_format = choose_format(output_format, job.output, sys.stdout.isatty())
    if (address or workers) and not ray:
        raise UserError("--address and --workers apply only to Ray. Add --ray.")
    if ray:
        require_extra("ray", "--ray")
        if output_format in TOKEN_FORMATS:
            raise UserError(f"--ray returns no tokens for {output_format}. Write jsonl or parquet.")
    job.find_sources(inputs, input_format, column, encoding, model)

    from ..runtime.prompts.labels import validate_labels
    from ..serving.annotator import PipelineOptions, Query

    label_names = None if labels is None else validate_labels(split_commas(*labels))
    query = Query(label_names, threshold)
    annotations = get_annotations(output_format)
    options = PipelineOptions(model, device, split_commas(*disable or ()), annotations)
    if ray:
        from ..serving.cluster import annotate_on_ray
        from ..serving.connection import LOCAL

        address = address or os.environ.get("RAY_ADDRESS") or LOCAL
        batches = annotate_on_ray(job.sources, options, query, address, workers)
    else:
        batches = job.annotate_locally(options, query)
    result_field = output_field if output_format in (Format.JSONL, Format.PARQUET) else None
    job.write_output(batches, job.get_writer(output_format, output_field), result_field)


def ask(
    question: Annotated[str, typer.Argument(help="The question, which is asked of each text.")],
    inputs: Inputs = None,
    model: Annotated[
        str, typer.Option(help="A spaCy pipeline, or a Hugging Face question-answering model.")
    ] = "answerer",
    k: Annotated[int, typer.Option("-k", min=1, help="Maximum number of answers per text.")] = 1,
    device: Device = "auto",
    input_format: InputFormat = None,
    column: Column = None,
    encoding: Encoding = None,
    output: Output = None,
    as_json: Annotated[bool, _output_option("--json", help="Write JSONL.")] = False,
    output_field: OutputField = "answers",
    quiet: Quiet = False,
) -> None:
    """Extract the answer to a question from each text, with its score and offsets."""
    job = TaggingJob(output, quiet)
    output_format = choose_format(Format.JSONL if as_json else None, job.output, is_terminal=True)
    if output_format not in (Format.JSONL, Format.TEXT):
        raise UserError(f"Answers cannot be written as {output_format}. Use .jsonl or .txt.")
    job.find_sources(inputs, input_format, column, encoding, model)

    from ..serving.annotator import PipelineOptions, Query
    from ..serving.outputs.highlighted import write_answers

    batches = job.annotate_locally(PipelineOptions(model, device), Query(question=question, k=k))
    if output_format == Format.JSONL:
        job.write_output(batches, get_writer(output_format, output_field), output_field)
    else:
        job.write_output(batches, partial(write_answers, with_location=len(job.sources) > 1), None)


class TaggingJob:
    """The inputs, output and progress of one `tag`, `ask` or `suggest` command."""

    def __init__(self, output: Path | None, quiet: bool) -> None:
        self.output = None if output == Path("-") else output
        self._progress = TaggingProgress(quiet, not self.output and sys.stdout.isatty())

    def find_sources(
        self,
        inputs: list[str] | None,
        input_format: RowFormat | None,
        column: str | None,
        encoding: str | None,
        model: str,
    ) -> None:
        """Set `sources` from `inputs`, and check that the output replaces none, nor `model`."""
        if not inputs and sys.stdin.isatty():
            raise UserError("Give a file or a directory, or pipe text in. To type text, give -.")
        names, warn = inputs or [STANDARD_INPUT], self._progress.print_warning
        self.sources, skipped = find_sources(names, input_format, column, encoding)
        check_destination(self.output, self.sources, model)
        if skipped:
            warn(
                f"Skipped {len(skipped):,} file(s) of unknown format, such as {skipped[0]}. "
                "With --input-format, all regular files are read."
            )
        directories = [Path(name) for name in inputs or [] if Path(name).is_dir()]
        parents = {parent for source in self.sources for parent in Path(source.name).parents}
        for link in sorted(filter(Path.is_symlink, parents)):
            if not set(link.parents).isdisjoint(directories):
                warn(f"Following the symbolic link {link} to {link.resolve()}.")
        for path in directories:
            if self.output and self.output.resolve().is_relative_to(path.resolve()):
                warn(f"{self.output} is in the input directory {path}: a later run may read it.")

    def annotate_locally(self, options: "PipelineOptions", query: "Query") -> _RowBatches:
        """Load the pipeline now, and return a generator that tags the sources in this process."""
        from ..serving.batches import annotate_sources

        annotator = self.load_annotator(options, query)
        return annotate_sources(self.sources, annotator, annotator.query)

    def load_annotator(self, options: "PipelineOptions", query: "Query") -> "Annotator":
        """Load the pipeline of `options`, and raise the errors of `query`."""
        from ..serving.annotator import Annotator

        with redirect_stdout(sys.stderr):
            annotator = Annotator(options, query)
            open_types = annotator.query.labels or {}
            # An uppercase label was probably meant as a filter, and open_ner downloads a model.
            if annotator.pipeline_labels and (missing := list(filter(str.isupper, open_types))):
                self._progress.print_warning(
                    f"open_ner finds {', '.join(missing)}, because the labels of "
                    f"'{options.model}' are {', '.join(annotator.pipeline_labels)}."
                )
            annotator.warm_up()
        self._annotator, self._model = annotator, options.model
        return annotator

    def get_writer(self, output_format: Format, result_field: str) -> Writer:
        """Return the writer of `output_format`. Pre-annotations need `load_annotator` first."""
        if output_format not in PREANNOTATION_FORMATS:
            return get_writer(output_format, result_field)
        from .preannotations import get_config_path, get_preannotation_writer

        if config_path := get_config_path(output_format, self.output):
            check_destination(config_path, self.sources, self._model)
        return get_preannotation_writer(output_format, self._annotator, self._model, config_path)

    def write_output(self, batches: _RowBatches, writer: Writer, result_field: str | None) -> None:
        """Pass the good rows to `writer`. Warn of bad rows, and of a `result_field` conflict."""
        # An exception removes the temporary file and stops Ray.
        previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            tracking = self._progress.track(get_total_bytes(self.sources))
            with tracking, closing(batches), open_output(self.output) as file:
                writer(self._filter_rows(batches, file, result_field), file)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
            return
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
        if count := self._progress.bad_row_count:
            self._progress.print_warning(f"Skipped {count:,} bad row(s) or file(s).")
            raise typer.Exit(_BAD_ROWS_EXIT_STATUS)

    def _filter_rows(
        self, batches: _RowBatches, file: BinaryIO, field: str | None
    ) -> "Iterator[list[TaggedRow]]":
        from ..serving.outputs.records import choose_result_field

        reported_sources: set[RowSource] = set()
        for batch in map(self._progress.record_batch, batches):
            for row, _, _ in batch:
                if field is not None and field in row.fields and row.source not in reported_sources:
                    reported_sources.add(row.source)
                    self._progress.print_warning(
                        f"{row.source.format_location(row.line)}: the row has a field {field!r} "
                        "already. It is kept, and the results of such rows are in "
                        f"{choose_result_field(field, row.fields)!r}. --output-field sets a name."
                    )
            yield batch
            if not self.output:
                file.flush()
        if self._progress.bad_row_count and not self._progress.row_count:
            raise UserError("No row could be read, so nothing was written.")
