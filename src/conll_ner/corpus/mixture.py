"""Converts many corpora, each with different entity types, into training data for `open_ner`."""

import json
import random
import tomllib
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, PositiveInt, ValidationError
from spacy.tokens import Doc, DocBin, Span

from ..files import check_outputs, list_files, remove_path, stage_output
from ..runtime.annotations import ENTITIES_KEY, get_all_entities
from ..runtime.errors import UserError
from .docs import make_docs, set_nested_entities
from .formats import read_documents
from .input_file import InputFile, ReadOptions, describe_validation_error
from .records.text import read_text
from .splits import SPLITS

GUIDE_FILE = "guide.json"  # beside the training DocBins

_MIN_SHARED_LENGTH = 6  # tokens: shorter sentences recur by chance


class Coverage(StrEnum):
    """Which mentions a corpus annotates."""

    ALL = "all"  # every mention of each of its types
    PRESENT = "present"  # every mention of the types that are annotated in the passage
    SOME = "some"


class MixtureSource(BaseModel, extra="forbid", frozen=True):
    files: list[str]
    marks: Coverage = Coverage.ALL
    repeat: Annotated[float, Field(ge=0, le=1000)] = 1.0  # how often an epoch reads it
    max_documents: Annotated[PositiveInt | None, Field(alias="most")] = None  # sampled at random
    only_marked: bool = False  # skips the documents that have no span
    only_names: bool = False  # for a corpus that also annotates noun phrases and pronouns
    rename: dict[str, str] = {}  # an empty name drops the type


class Mixture(BaseModel, extra="forbid", frozen=True):
    train: dict[str, MixtureSource]
    dev: dict[str, MixtureSource]
    test: dict[str, MixtureSource] = {}
    rename: dict[str, str] = {}
    narrower: dict[str, list[str]] = {}
    wordings: dict[str, list[str]] = {}
    descriptions: dict[str, str] = {}


def is_mixture_split(path: Path) -> bool:
    """Return whether `path` is the directory of one split of a converted mixture."""
    return path.is_dir() and (path.parent / "train" / GUIDE_FILE).is_file()


def read_mixture(path: Path) -> Mixture:
    """Return the validated settings in the TOML file `path`."""
    try:
        return Mixture.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not TOML: {error}. Correct that line.") from error
    except ValidationError as error:
        cause = describe_validation_error(error)
        raise UserError(f"{path}, {cause}. Correct that setting.") from error


def convert_mixture(mixture: Mixture, directory: Path, output: Path) -> list[tuple[str, ...]]:
    """Convert the files of `mixture` in `directory` to `output/SPLIT/NAME.spacy`.

    Training documents that share a sentence with dev or test are dropped. Returns table rows.
    """
    splits = {"test": mixture.test, "dev": mixture.dev, "train": mixture.train}
    existing_files = list_files(output) if output.exists() else []
    sources = [source for sources in splits.values() for source in sources.values()]
    check_outputs(existing_files, [directory / name for s in sources for name in s.files])
    guide = output / "train" / GUIDE_FILE
    docbins = (file for split in SPLITS for file in output.glob(f"{split}/*.spacy"))
    if not set(existing_files) <= ({*docbins, guide} if guide.exists() else set()):
        raise UserError(f"{output} holds other files, which would be lost. Give another directory.")
    rows, held_out, output = [], set[str](), output.resolve()
    with stage_output(output, exclusive=True) as staged:
        for split, source_by_name in splits.items():
            (staged / split).mkdir(parents=True)
            for name, source in source_by_name.items():
                docs = all_docs = _read_docs(source, directory, mixture.rename | source.rename)
                if split == "train":
                    docs = [doc for doc in docs if held_out.isdisjoint(_get_sentence_keys(doc))]
                else:
                    held_out |= {key for doc in docs for key in _get_sentence_keys(doc)}
                dropped_count, size = len(all_docs) - len(docs), source.max_documents or len(docs)
                docs = random.Random(0).sample(docs, min(size, len(docs)))
                labels = [span.label for doc in docs for span in get_all_entities(doc)]
                if not labels or not name.replace("-", "_").isidentifier():
                    raise UserError(
                        f"{split}.{name} needs spans, and a name of letters and digits."
                    )
                DocBin(docs=docs).to_disk(staged / split / f"{name}.spacy")
                counts = (
                    len(docs),
                    sum(map(len, docs)),
                    len(labels),
                    len(set(labels)),
                    dropped_count,
                )
                rows.append((split, name, *(f"{count:,}" for count in counts)))
        (staged / "train" / GUIDE_FILE).write_text(json.dumps(_build_guide(mixture)), "utf-8")
        remove_path(output)
    return rows


def _build_guide(mixture: Mixture) -> dict[str, Any]:
    return {
        "sources": {k: {"marks": v.marks, "repeat": v.repeat} for k, v in mixture.train.items()},
        "broader": {name: parent for parent, names in mixture.narrower.items() for name in names},
        "wordings": mixture.wordings,
        "descriptions": mixture.descriptions,
    }


def _read_docs(source: MixtureSource, directory: Path, rename: Mapping[str, str]) -> list[Doc]:
    files = (InputFile(directory / name, ReadOptions(nested=True)) for name in source.files)
    docs = list(make_docs([document for file in files for document in read_documents(file)]))
    for doc in docs:
        spans = list(_rename_spans(doc, rename, source.only_names))
        set_nested_entities(doc, spans, [token.i for token in doc if not token.ent_iob])
        if len(doc.spans[ENTITIES_KEY]) == len(doc.ents):
            del doc.spans[ENTITIES_KEY]  # spaCy is slow to serialize a span group
    return [doc for doc in docs if doc.ents or not source.only_marked]


def _rename_spans(doc: Doc, rename: Mapping[str, str], only_names: bool) -> Iterator[Span]:
    for span in get_all_entities(doc):
        start = span.start + (only_names and span[0].text.lower() == "the" and len(span) > 1)
        words = [token.text for token in doc[start : span.end]]
        is_name = all(word[0].isupper() and word != "I" for word in words) and span.end > 1
        if (label := rename.get(span.label_, span.label_)) and (is_name or not only_names):
            yield Span(doc, start, span.end, label)


def _get_sentence_keys(doc: Doc) -> set[str]:
    sentences = doc.sents if doc.has_annotation("SENT_START") else [doc[:]]
    return {"".join(s.text.lower().split()) for s in sentences if len(s) >= _MIN_SHARED_LENGTH}
