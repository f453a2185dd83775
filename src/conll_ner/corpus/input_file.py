"""An annotated input file: its options and text, and the errors and notes that cite its lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import spacy
from pydantic import ValidationError
from spacy.language import Language

from ..files import get_format_suffix
from ..runtime.errors import UserError, summarize_error
from ..runtime.tokenizer import configure_tokenizer
from .limits import check_text
from .records.text import UNSUPPORTED_FORMATS, format_location, read_text

MAX_LINE_LENGTH = 100_000  # characters, where a line holds one token
ARROW_SUFFIXES = (".parquet", ".arrow")  # these files have rows instead of lines

Line = int | str  # a line number, alone or with the number of a record on that line
# What was inferred, repaired or skipped: (file, message) to the line and detail of each occurrence.
Notes = dict[tuple[Path, str], list[tuple[Line, str]]]


@dataclass(frozen=True)
class ReadOptions:
    """The options of `convert`. The reader infers each that is None."""

    format: str | None = None
    encoding: str | None = None
    word_column: str | None = None
    tag_column: str | None = None
    tag_names: str | None = None
    documents: str | None = None
    overlaps: str | None = None
    offsets: str | None = None
    conflicts: str | None = None
    empty: str | None = None
    accept_predictions: bool = False
    skip_invalid: bool = False
    nested: bool = False
    lang: str | None = None
    seed: int = 0
    labels: tuple[str, ...] = ()  # if any are given, another label is an error


class InputError(UserError):
    """An error at `line` of `path`. A list of errors prints each `remedy` only once."""

    def __init__(self, path: Path, line: Line | None, problem: str, remedy: str = "") -> None:
        super().__init__(path, line, problem, remedy)  # so that it can be pickled
        self.path, self.line, self.problem, self.remedy = path, line, problem, remedy

    def __str__(self) -> str:
        return f"{describe_location(self.path, self.line)}: {self.problem} {self.remedy}".rstrip()


@dataclass(frozen=True)
class InputFile:
    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: Notes = field(default_factory=dict)
    invalid_records: list[InputError] = field(default_factory=list)  # reading continues past them
    is_only_file: bool = True  # of its split

    @cached_property
    def text(self) -> str:
        """The decoded content, with `\\n` as the line ending."""
        if remedy := UNSUPPORTED_FORMATS.get(get_format_suffix(self.path)):
            raise self.create_error(None, f"this format is not read. {remedy}.")
        return read_text(self.path, self.options.encoding, describe_option("encoding", "NAME"))

    def read_verbatim(self, path: Path) -> str:
        """Return the decoded content of `path` with its line endings, which offsets count."""
        remedy = describe_option("encoding", "NAME")
        return read_text(path, self.options.encoding, remedy, keep_line_endings=True)

    def create_error(self, line: Line | None, problem: str, remedy: str = "") -> InputError:
        """Return an error about `line`, or about the file if `line` is None."""
        return InputError(self.path, line, problem, remedy)

    def add_invalid_record(self, line: Line | None, problem: str, remedy: str = "") -> None:
        """Record an error that affects only the record at `line`."""
        self.invalid_records.append(self.create_error(line, problem, remedy))

    def add_note(self, message: str, line: Line | None = None, detail: str = "") -> None:
        """Record `message` for the summary, with `line` and `detail` if it has a location."""
        occurrences = self.notes.setdefault((self.path, message), [])
        if line is not None:
            occurrences.append((line, detail))

    @contextmanager
    def locate_errors(self, line: Line | None) -> Iterator[None]:
        """Prefix each `UserError` of the block with the path and `line`."""
        try:
            yield
        except UserError as error:
            raise self.create_error(line, str(error)) from error

    def check_text(self, line: Line | None, text: str) -> None:
        """Raise an error at `line` if spaCy cannot process `text`."""
        try:
            check_text(text)
        except UserError as error:
            raise self.create_error(line, str(error)) from error


def create_blank_pipeline(lang: str) -> Language:
    """Return a pipeline with only the tokenizer of `lang`."""
    try:
        return configure_tokenizer(spacy.blank(lang))
    except ImportError as error:
        remedy = 'pip install ".[train,ja]"' if lang == "ja" else "see spacy.io/usage/models"
        cause = summarize_error(error)
        raise UserError(f"Cannot tokenize the language '{lang}' ({remedy}): {cause}.") from error


def describe_location(path: Path, line: Line | None) -> str:
    """Return the prefix of a message about `line` of `path`, or about the file if it is None."""
    return format_location(path, line, "row" if path.suffix.lower() in ARROW_SUFFIXES else "line")


def describe_option(name: str, value: str) -> str:
    """Return the remedy of setting the option `name` to `value`, in `convert` or the workflow."""
    return f"convert with --{name} {value} (--vars.{name.replace('-', '_')} in the workflow)"


def describe_validation_error(error: ValidationError) -> str:
    """Return the key path and the message of the first problem in `error`."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'the top level'}: {first['msg']}"
