"""The teacher's labels on disk, in shards that are named by a hash of the teacher and the text.

HASH.spacy            a shard: a DocBin with the best tags, and any soft tags in its user data
lesson-HASH.json      a manifest: the shards of one run, the labels and the replacement names
lesson-HASH.spacy     the Docs that it holds out as the dev split, if any
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from spacy.attrs import LEMMA
from spacy.tokens import Doc, DocBin, Span
from spacy.vocab import Vocab

from ..files import compute_digest, stage_output
from ..runtime.annotations import CHUNKS_KEY
from ..runtime.decoding.tag_scheme import parse_tags
from ..runtime.errors import UserError
from ..runtime.version import FORMAT, LABEL_CACHE_FORMAT, check_format
from ..training.words import tag_spans
from .entity_swap import Names
from .teachers import Teacher

_MANIFEST_KEY = "lesson"
# A shard without user data has its chunks in this unused column, as IOB2 tags. spaCy needs a
# millisecond to read each span group, which would be a third of the time to prepare a batch.
_CHUNK_TAG = LEMMA


class Manifest(NamedTuple):
    """The field names are the keys of the stored file."""

    shares: list[str]  # the file names of the shards
    labels: dict[str, list[str]]  # by head name
    names: Names
    held_out: Mapping[str, Sequence[int]] = MappingProxyType({})  # Doc indices, by shard


def get_manifest_path(directory: Path, *inputs: str) -> Path:
    """Return the path in `directory` of the manifest that `inputs` identify."""
    return directory / f"{_MANIFEST_KEY}-{compute_digest(*inputs)}.json"


def read_manifest(path: Path) -> Manifest:
    """Return the manifest at `path`."""
    content = json.loads(path.read_bytes())
    check_format(content, str(path))
    return Manifest(**content[_MANIFEST_KEY])


def write_manifest(path: Path, manifest: Manifest) -> None:
    """Write `manifest` to `path`, atomically."""
    with stage_output(path) as draft:
        draft.write_text(json.dumps({"format": FORMAT, _MANIFEST_KEY: manifest._asdict()}), "utf-8")


def get_shard_path(directory: Path, teacher: Teacher, *inputs: str | Path) -> Path:
    """Return the path in `directory` of the labels that `teacher` gives to `inputs`."""
    name = compute_digest(str(LABEL_CACHE_FORMAT), teacher.fingerprint, *inputs)
    return directory / f"{name}.spacy"


def write_shard(path: Path, docs: Iterable[Doc]) -> None:
    """Write `docs` with their soft tags to `path`, atomically."""
    docs = list(docs)
    shard = DocBin(store_user_data=any(doc.user_data for doc in docs))
    for doc in docs:
        if shard.store_user_data or CHUNKS_KEY not in doc.spans:
            shard.add(doc)
            continue
        chunks = doc.spans.pop(CHUNKS_KEY)
        tags = map(doc.vocab.strings.add, tag_spans(chunks, ["O"] * len(doc)))
        column: Any = np.fromiter(tags, np.uint64)
        shard.add(doc.from_array([_CHUNK_TAG], column))
        doc.from_array([_CHUNK_TAG], np.zeros_like(column)).spans[CHUNKS_KEY] = chunks
    with stage_output(path) as draft:
        shard.to_disk(draft)


def read_shard(path: Path, vocab: Vocab) -> Iterator[Doc]:
    """Yield the Docs of the shard at `path`, in `vocab`."""
    try:
        shard = DocBin(store_user_data=True).from_disk(path)
    except ValueError as error:
        raise UserError(f"{path} is damaged. Delete it, and run the command again.") from error
    for doc in shard.get_docs(vocab):
        if (column := doc.to_array(_CHUNK_TAG)).any():
            chunks = parse_tags(list(map(vocab.strings.__getitem__, column.tolist())))
            doc.spans[CHUNKS_KEY] = [Span(doc, *chunk) for chunk in chunks]
            doc.from_array([_CHUNK_TAG], column * np.uint64(0))
        yield doc
