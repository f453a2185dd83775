"""The student's corpus reader, which streams the teacher's shards beside the gold data."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from spacy.attrs import MORPH, POS, TAG
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from ..runtime.annotations import CHUNKS_KEY
from ..training.augment import Augment
from ..training.batching import SHUFFLE_GROUP_KEY, Reader
from .entity_swap import NameSampler, swap_entities
from .label_cache import Manifest, read_manifest, read_shard
from .teachers import create_head

SHARDS_PER_GROUP = 16  # about 550,000 words, which the batcher shuffles in memory

_SWAP_PROBABILITY = 0.6  # for each name in a Doc that is selected for swapping
_ATTRIBUTES: dict[str, list[Any]] = {"tagger": [TAG], "morphologizer": [POS, MORPH]}  # by head


@dataclass
class DistillationReader:
    """Reads the manifest `lesson`, and `gold_copies` copies of `gold`.

    It swaps names in the fraction `swapped` of the Docs, and then applies `augmenter`. An epoch
    is a series of shuffle groups, each with random shards and an equal part of the gold data.
    """

    gold: Reader
    lesson: Path
    augmenter: Augment
    gold_copies: int
    swapped: float

    def __post_init__(self) -> None:
        self._gold_docs: list[Doc] = []

    def __call__(self, nlp: Language) -> Iterator[Example]:
        for index, group in enumerate(self.get_groups(nlp)):
            for example in group(nlp):
                example.predicted.user_data[SHUFFLE_GROUP_KEY] = index
                yield example

    def get_groups(self, nlp: Language) -> list[Reader]:
        if self.gold_copies and not self._gold_docs:
            self._gold_docs = [example.reference for example in self.gold(nlp)]
            _drop_foreign_annotations(self._gold_docs, self._manifest.labels)
        shard_names, gold_docs = list(self._manifest.shares), self._gold_docs * self.gold_copies
        count = ceil(len(shard_names) / SHARDS_PER_GROUP)
        if count > 1:
            random.shuffle(shard_names)
            random.shuffle(gold_docs)
        return [
            partial(self._read_group, gold_docs[index::count], shard_names[index::count])
            for index in range(count)
        ]

    @cached_property
    def _manifest(self) -> Manifest:
        return read_manifest(Path(self.lesson))

    @cached_property
    def _names(self) -> NameSampler:
        return NameSampler(self._manifest.names)

    def _read_group(
        self, gold_docs: list[Doc], shard_names: list[str], nlp: Language
    ) -> Iterator[Example]:
        labeled_docs = (
            doc
            for name in shard_names
            for index, doc in enumerate(read_shard(Path(self.lesson).with_name(name), nlp.vocab))
            if index not in self._manifest.held_out.get(name, ())
        )
        for doc in chain(gold_docs, labeled_docs):
            if random.random() < self.swapped:
                example = swap_entities(nlp, doc, self._names, _SWAP_PROBABILITY)
            else:
                example = Example(doc, doc)  # the augmenter reads only the reference
            yield from self.augmenter(nlp, example)


def _drop_foreign_annotations(docs: list[Doc], labels: dict[str, list[str]]) -> None:
    """Remove the tags or chunks of `docs` if they have others than the teacher's `labels`."""
    for name in labels.keys() & {*_ATTRIBUTES, "chunker"}:
        head, known = create_head(name), set(labels[name])
        if all(head.get_gold_labels(doc) <= known for doc in docs):
            continue
        for doc in docs:
            if attributes := _ATTRIBUTES.get(name):
                zeros: Any = np.zeros((len(doc), len(attributes)), np.uint64)
                doc.from_array(attributes, zeros)
            else:
                doc.spans.pop(CHUNKS_KEY, None)


build_distillation_reader = DistillationReader  # the entry point of `conll_ner.Taught.v1`
