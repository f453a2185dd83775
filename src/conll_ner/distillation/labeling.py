"""Streams texts through a teacher into the label cache, in one process or several."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from heapq import nsmallest
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import torch
from filelock import FileLock
from spacy.tokens import DocBin

from ..device import activate_thinc_device
from ..files import stage_output
from ..runtime.batching.doc_batch import iter_batches
from ..runtime.confidence import get_score
from ..runtime.errors import UserError
from ..runtime.threads import get_thread_count
from .entity_swap import serialize_name
from .label_cache import (
    Manifest,
    get_manifest_path,
    get_shard_path,
    read_shard,
    write_manifest,
    write_shard,
)
from .teachers import Teacher, create_head, label_texts, load_teacher

SHARD_CHARACTERS = 200_000
MAX_NAME_COUNT = 20_000  # replacement names for each label

_MIN_NAME_SCORE = 0.95  # a replacement name becomes a hard label
_MIN_DEV_STRIDE, _MAX_DEV_WORDS = 10, 100_000  # the dev split is a tenth of the texts, or less
_GPU_BYTES_PER_WORKER = 5 * 2**30

Name = tuple[str, ...]


class Shard(NamedTuple):
    path: Path
    texts: list[str]
    held_out: Sequence[int]  # indices into `texts`


class ShardSummary(NamedTuple):
    labels: dict[str, set[str]]  # by head name, for the heads that declare none
    names: dict[str, set[Name]]  # by entity label
    dev_docs: bytes  # a DocBin
    word_count: int
    is_cached: bool


@dataclass(frozen=True)
class Labeler:
    """Labels texts with `teacher`, which was loaded from `teacher_names`, into `directory`."""

    teacher: Teacher
    teacher_names: tuple[str, ...]
    directory: Path
    device: torch.device
    worker_count: int = 0  # 0 selects a number for `device`

    def cache_labels(
        self,
        get_texts: Callable[[], Iterable[str]],
        dev_stride: int | None,
        on_shard: Callable[[int, bool], None],
    ) -> Path:
        """Write the shards of `get_texts()` that are missing, and return their manifest's path.

        Every `dev_stride`-th text is held out, in a DocBin with the manifest's stem. `on_shard`
        receives each shard's word count, and whether it was cached.
        """
        shards = [
            (shard.path, _count_words(shard.texts), shard.held_out)
            for shard in self._iter_shards(get_texts(), dev_stride)
        ]
        shard_names = [path.name for path, *_ in shards]
        suffix = [str(dev_stride)] if dev_stride else []
        path = get_manifest_path(self.directory, *shard_names, *suffix)
        outputs = [path, *(shard[0] for shard in shards), *[get_dev_path(path)] * len(suffix)]
        self.directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self.directory / ".lock"):  # a second student waits for the same labels
            if all(map(Path.exists, outputs)):
                on_shard(sum(word_count for _, word_count, _ in shards), True)
                return path
            summaries = self._label_shards(self._iter_shards(get_texts(), dev_stride))
            labels, names, dev_docs = _merge_summaries(summaries, on_shard)
            labels = {name: known or labels[name] for name, known in self.teacher.labels.items()}
            if dev_stride:
                with stage_output(get_dev_path(path)) as draft:
                    dev_docs.to_disk(draft)
            held_out = {shard.name: list(indices) for shard, _, indices in shards if indices}
            labels = {name: head_labels for name, head_labels in labels.items() if head_labels}
            write_manifest(path, Manifest(shard_names, labels, names, held_out))
        return path

    def _iter_shards(self, texts: Iterable[str], dev_stride: int | None) -> Iterator[Shard]:
        text_count = 0
        for batch in iter_batches(texts, sys.maxsize, SHARD_CHARACTERS):
            held_out = range(-text_count % dev_stride, len(batch), dev_stride) if dev_stride else ()
            yield Shard(get_shard_path(self.directory, self.teacher, *batch), batch, held_out)
            text_count += len(batch)

    def _label_shards(self, shards: Iterable[Shard]) -> Iterator[ShardSummary]:
        """On a GPU, even one worker is a separate process: thinc's device is a global setting."""
        worker_count = self.worker_count or _choose_worker_count(self.device)
        if worker_count == 1 and self.device.type == "cpu":
            yield from (_label_shard(self.teacher, shard) for shard in shards)
            return
        arguments = self.teacher_names, self.device, max(get_thread_count() // worker_count, 1)
        with ProcessPoolExecutor(worker_count, get_context("spawn")) as pool:
            futures: deque[Future[ShardSummary]] = deque()
            for shard in shards:
                futures.append(pool.submit(_label_in_worker, arguments, shard))
                if len(futures) > 2 * worker_count:
                    yield futures.popleft().result()
            yield from (future.result() for future in futures)


def measure_texts(texts: Iterable[str]) -> tuple[int, int]:
    """Return the number of `texts`, and of their words."""
    text_count = word_count = 0
    for text in texts:
        text_count, word_count = text_count + 1, word_count + _count_words([text])
    return text_count, word_count


def choose_dev_stride(text_count: int, word_count: int) -> int:
    """Return the interval of the held-out texts, in a corpus of that size."""
    if text_count < 2:
        raise UserError(
            "There is only one text, so none can be held out as the dev split. Give more text, or "
            "gold data with --paths.dev FILE."
        )
    return max(_MIN_DEV_STRIDE, word_count // _MAX_DEV_WORDS)


def get_dev_path(manifest_path: Path) -> Path:
    """Return the path of the DocBin that the manifest at `manifest_path` holds out."""
    return manifest_path.with_suffix(".spacy")


def _count_words(texts: Iterable[str]) -> int:
    return sum(len(text.split()) for text in texts)


def _choose_worker_count(device: torch.device) -> int:
    """A teacher's Python code cannot keep a GPU busy from one process."""
    if device.type != "cuda":
        return 1
    memory_limit = torch.cuda.mem_get_info(device)[0] // _GPU_BYTES_PER_WORKER
    return max(min(get_thread_count() - 1, memory_limit), 1)


def _label_in_worker(arguments: tuple[Any, ...], shard: Shard) -> ShardSummary:
    return _label_shard(_load_worker_teacher(*arguments), shard)


@cache
def _load_worker_teacher(names: tuple[str, ...], device: torch.device, threads: int) -> Teacher:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    torch.set_num_threads(threads)
    activate_thinc_device(device)
    return load_teacher(names, device)


def _label_shard(teacher: Teacher, shard: Shard) -> ShardSummary:
    """Write `shard` unless it is cached, and summarize it."""
    heads = {name: _get_head(name) for name, known in teacher.labels.items() if not known}
    with teacher.nlp.memory_zone():  # frees the strings of the texts
        if is_cached := shard.path.exists():
            docs = list(read_shard(shard.path, teacher.nlp.vocab))
        else:
            write_shard(shard.path, docs := label_texts(teacher, shard.texts))
        names: dict[str, set[Name]] = {}
        training_docs = (doc for index, doc in enumerate(docs) if index not in shard.held_out)
        for entity in (entity for doc in training_docs for entity in doc.ents):
            score = get_score(entity)
            if (score is None or score >= _MIN_NAME_SCORE) and "\n" not in entity.text:
                names.setdefault(entity.label_, set()).add(serialize_name(entity))
        labels = {
            name: {label for doc in docs for label in head.get_gold_labels(doc)}
            for name, head in heads.items()
        }
        dev_docs = DocBin(docs=(docs[index] for index in shard.held_out)).to_bytes()
    return ShardSummary(labels, names, dev_docs, _count_words(shard.texts), is_cached)


_get_head = cache(create_head)


def _merge_summaries(
    summaries: Iterable[ShardSummary], on_shard: Callable[[int, bool], None]
) -> tuple[dict[str, list[str]], dict[str, list[Name]], DocBin]:
    """Return the labels by head, a bounded sample of the names by label, and the dev Docs."""
    labels: dict[str, set[str]] = {}
    names: dict[str, set[Name]] = {}
    dev_docs = DocBin()
    for summary in summaries:
        for name, head_labels in summary.labels.items():
            labels.setdefault(name, set()).update(head_labels)
        for label, new_names in summary.names.items():
            names.setdefault(label, set()).update(new_names)
            if len(names[label]) > 2 * MAX_NAME_COUNT:
                names[label] = set(_sample_names(names[label]))
        dev_docs.merge(DocBin().from_bytes(summary.dev_docs))
        on_shard(summary.word_count, summary.is_cached)
    return (
        {name: sorted(head_labels) for name, head_labels in labels.items()},
        {label: sorted(_sample_names(label_names)) for label, label_names in names.items()},
        dev_docs,
    )


def _sample_names(names: Iterable[Name]) -> list[Name]:
    """The sample has the least hashes, so it does not depend on the order of the texts."""
    return nsmallest(MAX_NAME_COUNT, names, key=lambda name: (crc32("".join(name).encode()), name))
