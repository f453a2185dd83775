"""Selects the output format and its writer. `--help` imports this, so the writers load lazily."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ...extras import require_extra
from ...files import get_format_suffix, is_gzipped
from ...runtime.errors import UserError

if TYPE_CHECKING:
    from ..batches import TaggedRow

type Batches = Iterable[list[TaggedRow]]
type Writer = Callable[[Batches, BinaryIO], None]


class Format(StrEnum):
    JSONL = "jsonl"
    PARQUET = "parquet"
    CSV = "csv"
    CONLL = "conll"
    DOCBIN = "docbin"
    HTML = "html"
    TEXT = "text"
    LABEL_STUDIO = "label-studio"
    DOCCANO = "doccano"
    PRODIGY = "prodigy"


PREANNOTATION_FORMATS = (Format.LABEL_STUDIO, Format.DOCCANO, Format.PRODIGY)
TOKEN_FORMATS = (Format.CONLL, Format.DOCBIN, *PREANNOTATION_FORMATS)  # their writers need the Docs

Annotations = StrEnum("Annotations", "ENTITIES SENTENCES ALL")  # each includes the previous one

_SUFFIXES = {f".{name}": Format(name) for name in ("jsonl", "parquet", "csv", "conll", "html")}
_SUFFIXES |= {".ndjson": Format.JSONL, ".spacy": Format.DOCBIN, ".txt": Format.TEXT}


def choose_format(requested: Format | None, output: Path | None, is_terminal: bool) -> Format:
    """Return `requested`, or the format of the suffix of `output`, or that of standard output."""
    default = Format.TEXT if is_terminal else Format.JSONL
    result = requested or (_SUFFIXES.get(get_format_suffix(output)) if output else default)
    if not result:
        raise UserError(
            f"Cannot infer the format of {output}. Use one of {', '.join(_SUFFIXES)}, or add "
            "--format."
        )
    if result == Format.LABEL_STUDIO and output and output.suffix not in (".json", ""):
        raise UserError(f"Label Studio would not import {output} as tasks. End its name in .json.")
    is_binary = result in (Format.PARQUET, Format.DOCBIN)
    if is_binary and (is_gzipped(output) if output else is_terminal):
        raise UserError(f"{result} is binary and compressed. Give --output a file without .gz.")
    if result == Format.PARQUET:
        require_extra("parquet", "Parquet")
    return result


def get_annotations(output_format: Format) -> Annotations:
    """Return the annotations that `output_format` writes, which the pipeline must predict."""
    by_format = {Format.CONLL: Annotations.SENTENCES, Format.DOCBIN: Annotations.ALL}
    return by_format.get(output_format, Annotations.ENTITIES)


def get_writer(output_format: Format, result_field: str) -> Writer:
    """Return the writer of `output_format`. JSONL and Parquet put the spans in `result_field`."""
    from . import highlighted, records, tokens

    if output_format == Format.PARQUET:
        from .parquet import write_parquet

        return partial(write_parquet, result_field=result_field)
    writers: dict[Format, Writer] = {
        Format.JSONL: partial(records.write_jsonl, result_field=result_field),
        Format.CSV: records.write_csv,
        Format.CONLL: tokens.write_conll,
        Format.DOCBIN: tokens.write_docbin,
        Format.HTML: highlighted.write_html,
        Format.TEXT: highlighted.write_text,
    }
    return writers[output_format]
