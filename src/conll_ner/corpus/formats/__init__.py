"""The annotation formats. Each is a module that is an `AnnotationFormat`, listed in `FORMATS`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from ...runtime.errors import UserError
from ..articles import Article
from ..docs import Document
from ..input_file import InputFile, describe_option
from ..invalid_records import report_errors
from ..standoff.alignment import tokenize_texts
from ..standoff.annotation import Annotation, Status
from ..standoff.conventions import parse_convention
from ..standoff.merging import Version, merge_versions
from ..standoff.validation import validate_annotations
from . import (
    brat,
    columns,
    csv_records,
    docbin,
    hugging_face,
    inception,
    json_records,
    python_records,
    webanno,
)


class AnnotationFormat(Protocol):
    def matches_file(self, file: InputFile) -> bool:
        """Return whether the name or the content of `file` indicates this format."""

    def read_file(self, file: InputFile) -> Sequence[Document | Annotation]:
        """Return the content of `file`, and record on it what was inferred or is invalid."""


# With their names for --format. The first that matches is read, or else the last of that name.
FORMATS: tuple[tuple[str, AnnotationFormat], ...] = (
    ("docbin", docbin),
    ("arrow", hugging_face),
    ("brat", brat),
    ("webanno", webanno),
    ("json", python_records),
    ("json", json_records),
    ("csv", csv_records),
    ("columns", columns),
    ("csv", columns),
)


def read_documents(*inputs: InputFile) -> list[Document]:
    """Return the documents in `inputs`, which share their options, with each text merged.

    Raises one error that lists the problems of all the files.
    """
    files = [replace(f, invalid_records=[], is_only_file=len(inputs) == 1) for f in inputs]
    options = files[0].options
    parse_convention(options.offsets)  # so that a mistake in it is reported once
    documents: list[Document] = []
    versions: list[Version] = []
    failures: list[UserError] = []
    for file in files:
        try:
            items = _read_file(replace(file))  # the copy caches the text, and is then released
            annotations = [item for item in items if isinstance(item, Annotation)]
            documents += [item for item in items if not isinstance(item, Annotation)]
            del items
            versions += [Version(file, a) for a in validate_annotations(file, annotations)]
        except UserError as error:
            failures.append(error)
    failures += _find_mixed_layers(versions)
    texts = list(merge_versions(versions))
    has_output = bool(documents) or any(text.entities for text in texts)
    if not (has_output or failures or any(file.invalid_records for file in files)):
        failures.append(_create_no_entities_error(files[0], versions))
    if has_output and not failures:
        is_refused = not options.skip_invalid and any(file.invalid_records for file in files)
        documents += [] if is_refused else [[sentence] for sentence in tokenize_texts(texts)]
    report_errors(files, failures, has_output)
    return [
        [replace(sentence, nested=True) for sentence in document]
        if options.nested and isinstance(document, list)
        else document
        for document in documents
    ]


def read_articles(path: Path) -> list[Article]:
    """Return the articles in `path`, which has any format but DocBin."""
    return [document for document in read_documents(InputFile(path)) if isinstance(document, list)]


def list_source_files(path: Path) -> list[Path]:
    """Return `path`, and the file of its text or its state if that is separate."""
    if project_file := inception.find_parent_project_file(path):
        return [path, project_file]
    is_brat = brat.matches_file(InputFile(path)) and brat.get_text_path(path).is_file()
    return [path, brat.get_text_path(path)] if is_brat else [path]


def _read_file(file: InputFile) -> Sequence[Document | Annotation]:
    *others, last = (module for name, module in FORMATS if file.options.format in (None, name))
    return next((module for module in others if module.matches_file(file)), last).read_file(file)


def _find_mixed_layers(versions: list[Version]) -> list[UserError]:
    """Return an error if files take their labels from different layers, which mean other things."""
    file_by_layer = {a.layer: file for file, a in reversed(versions) if a.layer and a.spans}
    if len(file_by_layer) < 2:
        return []
    (layer, file), (other_layer, other_file), *_ = file_by_layer.items()
    problem = f"its labels are those of {layer}, but {other_file.path} has those of {other_layer}."
    return [
        file.create_error(None, problem, f"To choose, {describe_option('tag-column', 'LAYER')}.")
    ]


def _create_no_entities_error(first_file: InputFile, versions: list[Version]) -> UserError:
    for file, annotation in versions:
        if annotation.status == Status.PREDICTED and not file.options.accept_predictions:
            return file.create_error(
                None,
                "it has only predictions, and no annotated entity.",
                "Correct them in the annotation tool, and convert its export. To train on the "
                "model's labels, convert with --accept-predictions.",
            )
    scope = "" if first_file.is_only_file else ", here or in another file"
    notes = {message for (_, message), lines in first_file.notes.items() if lines}
    causes = sorted(
        note.partition(". ")[0]
        for note in notes
        if note.startswith(("Skipped", "A span", "No layer"))
    )
    return first_file.create_error(
        None,
        ". ".join([f"no record has an entity{scope}", *causes]) + ".",
        "Export submitted annotations, or give 'tokens' and 'ner_tags', or 'text' and 'spans' that "
        "each have a 'start', an 'end' and a 'label'. If the spans have another key, "
        f"{describe_option('tag-column', 'NAME')}.",
    )
