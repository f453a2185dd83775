"""Writes DocBins, their summary, and the manifest of what they were converted from."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from spacy.tokens import Doc, DocBin

from ..files import check_outputs, compute_digest, stage_output, write_text
from ..runtime.errors import UserError
from .docs import Document, make_docs
from .formats import list_source_files, read_documents
from .input_file import InputFile
from .sources import CONLLPP, CorpusSource
from .splits import MANIFEST_FILE, SUMMARY_FILE, read_manifest
from .summary import MAX_PRINTED_LOCATIONS, Statistics, format_summary
from .tag_names import NAME_FILES

_METADATA_FILES = (*NAME_FILES, "dataset_dict.json", "state.json", MANIFEST_FILE, SUMMARY_FILE)
_ARTICLE_ATTRIBUTES = ("TAG", "POS", "SENT_START", "ENT_IOB", "ENT_TYPE")


def convert_file(file: InputFile, output: Path) -> str:
    """Convert `file` to `output`, a `.spacy` file or a directory, and return the summary."""
    target = output if output.suffix == ".spacy" else output / f"{file.path.name}.spacy"
    summary_path = target.with_name(f"{target.name}.{SUMMARY_FILE}")
    check_outputs([target, summary_path], list_source_files(file.path))
    documents = read_documents(file)
    with stage_output(target) as staged:
        statistics = {file.path.name: _write_docbin(documents, staged)}
    summary = format_summary(statistics, file.notes, MAX_PRINTED_LOCATIONS)
    if (full_summary := format_summary(statistics, file.notes)) == summary:
        return f"{summary}\nWrote {target}"
    write_text(summary_path, f"{full_summary}\n")
    return f"{summary}\nWrote {target}, and every note to {summary_path}"


def convert_corpus(source: CorpusSource, directory: Path) -> str:
    """Write a DocBin for each split of `source`, all or none, and return the summary."""
    targets = {split: directory / f"{split}.spacy" for split in source.splits}
    manifest_path, summary_path = directory / MANIFEST_FILE, directory / SUMMARY_FILE
    stale_conllpp = find_conllpp_docbin(targets["test"]) if CONLLPP not in targets else None
    outputs = [*targets.values(), manifest_path, summary_path, stale_conllpp]
    check_outputs(outputs, source.list_inputs())
    _check_unrelated_files(directory)
    splits = _read_splits(source)
    origin, digests, statistics = _describe_origin(source), {}, {}
    with ExitStack() as stack:
        # Renamed last, so no other process can replace a split between two renames.
        manifest = stack.enter_context(stage_output(manifest_path, exclusive=True))
        for split, target in targets.items():
            staged = stack.enter_context(stage_output(target))
            statistics[split] = _write_docbin(splits.pop(split), staged)
            digests[target.name] = compute_digest(staged)
        summary = f"{origin}\n{format_summary(statistics, source.notes)}\n"
        stack.enter_context(stage_output(summary_path)).write_text(summary, "utf-8")
        manifest.write_text(json.dumps(_build_manifest(source, digests), indent=2), "utf-8")
    if stale_conllpp:
        stale_conllpp.unlink()
    return (
        f"{origin}\n{format_summary(statistics, source.notes, MAX_PRINTED_LOCATIONS)}\n"
        f"Wrote {', '.join(digests)} to {directory}, and every note to {summary_path}"
    )


def is_converted(source: CorpusSource, directory: Path) -> bool:
    """Return whether `directory` holds an unmodified conversion of `source` by this code."""
    paths = (directory / f"{split}.spacy" for split in source.splits)
    digests = {path.name: compute_digest(path) for path in paths if path.exists()}
    return read_manifest(directory) == _build_manifest(source, digests)


def get_corpus_name(docbin: Path) -> str:
    """Return the corpus that `docbin` was converted from or, if that is unknown, its file name."""
    return str(_find_manifest(docbin).get("corpus", docbin.name))


def get_corpus_language(docbin: Path) -> str | None:
    """Return the --lang that `docbin` was converted with, if any."""
    return _find_manifest(docbin).get("lang")


def find_conllpp_docbin(docbin: Path) -> Path | None:
    """Return the DocBin of CoNLL++, if it was converted along with the test split `docbin`."""
    conllpp = docbin.with_name(f"{CONLLPP}.spacy")
    is_test_split = docbin.stem == "test" and _find_manifest(docbin)
    return conllpp if is_test_split and _find_manifest(conllpp) else None


def _read_splits(source: CorpusSource) -> dict[str, list[Document]]:
    """Return the documents of each split, or raise one error with the problems of all."""
    splits, errors = {}, []
    for split in source.files:
        try:
            splits[split] = source.read_split(split)
        except UserError as error:
            errors.append(str(error))
    if errors:
        raise UserError("\n".join(errors))
    return splits | {split: source.read_split(split) for split in source.held_out}


def _write_docbin(documents: list[Document], path: Path) -> Statistics:
    has_docs = any(isinstance(document, Doc) for document in documents)
    docbin = DocBin(store_user_data=True) if has_docs else DocBin(_ARTICLE_ATTRIBUTES)
    statistics = Statistics()
    for doc in make_docs(documents):
        docbin.add(doc)
        statistics.add_doc(doc)
    docbin.to_disk(path)
    return statistics


def _check_unrelated_files(directory: Path) -> None:
    """Raise if the manifest or the summary would replace a file that `convert` did not write."""
    manifest, summary = directory / MANIFEST_FILE, directory / SUMMARY_FILE
    is_summary = summary.is_file() and summary.read_bytes().startswith(b"train: ")
    for path, is_replaceable in ((manifest, read_manifest(directory)), (summary, is_summary)):
        if path.exists() and not is_replaceable:
            remedy = "Move it, or give another output directory."
            raise UserError(
                f"{path} was not written by convert, and would be overwritten. {remedy}"
            )


def _describe_origin(source: CorpusSource) -> str:
    origin = "; ".join(
        f"{split}: {files[0].name if len(files) == 1 else f'{len(files):,} files'}"
        for split, files in source.files.items()
    )
    if held_out := " or ".join(source.held_out):
        origin += f". No {held_out} file: split by document, with seed {source.options.seed}."
    inputs = {part for path in source.list_inputs() for part in (path, *path.parents)}
    directories = [path for path in inputs if path.is_relative_to(source.path) and path.is_dir()]
    others = {path for directory in directories for path in directory.glob("[!.]*")} - inputs
    if unread := sorted(
        str(p.relative_to(source.path)) for p in others if p.name not in _METADATA_FILES
    ):
        origin += f"\nNot read: {', '.join(unread[:10])}{', ...' * (len(unread) > 10)}"
    return origin


def _build_manifest(source: CorpusSource, digests: dict[str, str]) -> dict[str, Any]:
    splits = [f"{split} {len(files)}" for split, files in source.files.items()]
    return {
        "corpus": source.name,
        "lang": source.options.lang,
        "input": compute_digest(*source.list_inputs(), *splits, repr(source.options)),
        # `spacy project` reruns the steps that depend on this file, so a code change reaches them.
        "code": compute_digest(*sorted(Path(__file__).parent.parent.rglob("*.py"))),
        "docbins": digests,
    }


def _find_manifest(docbin: Path) -> dict[str, Any]:
    """Return the manifest beside `docbin` if it has the digest of that file, or else {}."""
    manifest = read_manifest(docbin.parent)
    expected = manifest.get("docbins", {}).get(docbin.name)
    return manifest if expected and docbin.is_file() and expected == compute_digest(docbin) else {}
