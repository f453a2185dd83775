"""`conll-ner fetch`, `conll-ner convert` and `conll-ner mix`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..runtime.errors import UserError
from .terminal import (
    ASSETS_DIRECTORY,
    Nested,
    Switch,
    console,
    parse_optional,
    print_skipped,
    strip_quotes,
)

Format = StrEnum("Format", "auto columns csv json brat webanno arrow docbin")
Documents = StrEnum("Documents", "auto marks sentences")
Conflicts = StrEnum("Conflicts", "vote latest refuse")
Empty = StrEnum("Empty", "auto keep skip")
Overlaps = StrEnum("Overlaps", "refuse longest")

_argument = partial(typer.Argument, parser=strip_quotes)
_split_option = partial(typer.Option, rich_help_panel="Splitting")
_input_option = partial(typer.Option, rich_help_panel="Input")
_annotation_option = partial(typer.Option, rich_help_panel="Annotations")
_column_option = partial(typer.Option, rich_help_panel="Columns", parser=strip_quotes)

Corpus = Annotated[str, _argument(help="conll2003, sample, a file, or a directory of splits.")]


def fetch(
    corpus: Corpus = "conll2003",
    name: Annotated[
        str, typer.Option(help="Package name, to validate before training.", parser=strip_quotes)
    ] = "conll_ner",
) -> None:
    """Locate a corpus. Download CoNLL-2003 if it is not in assets/ or CONLL2003_DIR."""
    from ..corpus import sources
    from ..packaging.wheel import check_names

    check_names(name, None)
    existing = sources.find_corpus(corpus, ASSETS_DIRECTORY)
    if not existing:
        console.print("Downloading CoNLL-2003. Its text is copyright Reuters, for research use.")
        sources.download_conll2003(ASSETS_DIRECTORY)
        try:
            sources.download_conllpp(ASSETS_DIRECTORY)
        except UserError as error:
            console.print(str(error))
    source = existing or sources.require_corpus(corpus, ASSETS_DIRECTORY)
    console.print(f"Corpus: {source.name}, in {source.path}")
    if corpus == sources.SAMPLE:
        console.print("This corpus is synthetic: its scores do not predict those on CoNLL-2003.")
    if source.is_official and sources.CONLLPP not in source.files:
        console.print(f"To score CoNLL++ too, add {sources.CONLLPP_NAME} to that directory.")
    if existing:
        console.print("Skipping 'fetch': nothing to download")


def convert(
    file: Corpus,
    out: Annotated[Path, typer.Argument(help="Output .spacy file or directory.")],
    format: Annotated[Format, _input_option(help="auto: inferred from the file.")] = Format.auto,
    encoding: Annotated[str, _input_option(help="Text encoding, such as cp1252.")] = "UTF-8",
    documents: Annotated[
        Documents,
        _input_option(help="marks: use the file's document boundaries. sentences: one each."),
    ] = Documents.auto,
    word_column: Annotated[
        str, _column_option(help="Column of the tokens: a number from 1, a header or a JSON key.")
    ] = "auto",
    tag_column: Annotated[str, _column_option(help="Column of the tags, likewise.")] = "auto",
    tag_names: Annotated[
        str, _column_option(help="Names of integer tags or labels: O,B-PER,I-PER or 7=PER,8=LOC")
    ] = "auto",
    offsets: Annotated[
        str,
        _annotation_option(
            help="Offset convention, comma-separated: a unit (characters, utf-16, bytes, "
            "graphemes), from-1, inclusive, and exact to accept spans that cut words."
        ),
    ] = "auto",
    conflicts: Annotated[
        Conflicts, _annotation_option(help="How to resolve annotators' disagreements on a text.")
    ] = Conflicts.vote,
    empty: Annotated[
        Empty,
        _annotation_option(help="Texts without spans. auto: skip those that may be unannotated."),
    ] = Empty.auto,
    accept_predictions: Annotated[
        bool,
        _annotation_option(
            "--accept-predictions", help="Read a model's predictions where no annotation exists."
        ),
    ] = False,
    skip_invalid: Annotated[
        bool, _annotation_option("--skip-invalid", help="Omit and count invalid records.")
    ] = False,
    split: Annotated[
        bool, _split_option("--split", help="Split a single file into train, dev and test.")
    ] = False,
    seed: Annotated[int, _split_option(help="Random seed for the held-out documents.")] = 0,
    overlaps: Annotated[
        Overlaps, _annotation_option(help="Reject overlapping spans, or keep the longest.")
    ] = Overlaps.refuse,
    nested: Nested = Switch.OFF,
    lang: Annotated[str, typer.Option(help="spaCy language code. auto: English.")] = "auto",
) -> None:
    """Convert an annotated corpus or an annotation tool's export to DocBins, with statistics."""
    from ..corpus import sources
    from ..corpus.convert import convert_corpus, convert_file, is_converted
    from ..corpus.input_file import InputFile, ReadOptions

    options = ReadOptions(
        format=parse_optional(format),
        encoding=parse_optional(encoding),
        word_column=parse_optional(word_column),
        tag_column=parse_optional(tag_column),
        tag_names=parse_optional(tag_names),
        documents=parse_optional(documents),
        overlaps=parse_optional(overlaps),
        offsets=parse_optional(offsets),
        conflicts=str(conflicts),
        empty=parse_optional(empty),
        accept_predictions=accept_predictions,
        skip_invalid=skip_invalid,
        nested=nested == Switch.ON,
        lang=parse_optional(lang),
        seed=seed,
    )
    if Path(file).is_file() and not split:
        console.print(convert_file(InputFile(Path(file), options), out))
        if out.suffix != ".spacy":
            console.print("To split it into train, dev and test, add --split.")
        return None
    source = sources.require_corpus(file, ASSETS_DIRECTORY, options)
    if out.suffix == ".spacy":
        raise UserError(f"{file} gives one DocBin per split. Give a directory instead of {out}.")
    if is_converted(source, out):
        return print_skipped("convert")
    return console.print(convert_corpus(source, out))


def mix(
    mixture: Annotated[str, _argument(help="TOML file that lists the source corpora.")],
    directory: Annotated[str, _argument(help="Directory that contains their files.")],
    out: Annotated[Path, typer.Argument(help="Output directory for the DocBins.")],
) -> None:
    """Convert several corpora with different label sets into training data for open_ner."""
    from ..corpus.mixture import convert_mixture, read_mixture
    from ..corpus.summary import format_table

    rows = convert_mixture(read_mixture(Path(mixture)), Path(directory).expanduser(), out)
    header = "Split", "Source", "Documents", "Tokens", "Spans", "Types", "Held out elsewhere"
    console.print(f"{format_table([header, *rows])}\nWrote {out}")
