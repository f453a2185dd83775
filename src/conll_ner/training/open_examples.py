"""Samples the training examples of `open_ner`: passages with positive and negative labels."""

import random
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example

from ..corpus.mixture import Coverage
from ..runtime.annotations import OPEN_NER_KEY, LabeledSpan
from ..runtime.prompts.labels import LABELS_KEY, Labels
from ..runtime.prompts.targets import WEIGHTS_KEY, get_gold_spans, get_missing_mask

_PASSAGE_WORD_COUNT = 50  # a long Doc is split at the next sentence end
_NEGATIVE_COUNTS = (1, 3, 5, 9, 14)  # how many more types are sampled, beside the positive ones
_MAX_POSITIVE_TYPES, _MAX_TYPES = 14, 20
_DROP_PROBABILITY = 0.1  # that a positive type is omitted from the prompt
_PARENT_PROBABILITY = 0.15  # that its parent type is added
_SIBLING_PROBABILITY = 0.2  # that a negative type has the same parent as a positive one
_CROSS_SOURCE_PROBABILITY = 0.3  # that a negative type is sampled from all sources
_SYNONYM_PROBABILITY, _DESCRIPTION_PROBABILITY = 0.25, 0.12
_COARSEN_PROBABILITY = 0.08  # that all types are replaced by their parents
_SINGLE_TYPE_PROBABILITY = 0.05
_WEAK_NEGATIVE_WEIGHT = 0.25  # of `O` for a rare type that the source does not annotate
_MIN_COMMON_SOURCES = 3  # a type in this many sources may occur anywhere, so is no weak negative
_MIN_SPARSE_TYPES = 101  # in a source with this many types, each is rare


class Passage(NamedTuple):
    words: list[str]
    spaces: list[bool]
    spans: list[LabeledSpan]
    is_missing: NDArray[np.bool_]  # the tokens without annotation


@dataclass
class Source:
    """One corpus of a mixture. `marks` and `repeat` are keys of the mixture's guide file."""

    docs: list[Doc]
    marks: Coverage = Coverage.ALL
    repeat: float = 1.0

    def __post_init__(self) -> None:
        self.types = list_types(self.docs)


@dataclass
class ExampleSampler:
    """Uses Python's `random`. The three mappings are keys of the mixture's guide file."""

    sources: list[Source]
    broader: Mapping[str, str] = field(default_factory=dict)  # the parent of each type
    wordings: Mapping[str, list[str]] = field(default_factory=dict)  # its synonyms
    descriptions: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        counts = Counter(name for source in self.sources for name in source.types)
        self._common_types = {name for name in counts if counts[name] >= _MIN_COMMON_SOURCES}
        self._common_types |= set(self.broader.values())
        types = {name for s in self.sources if s.marks != Coverage.SOME for name in s.types}
        self._rare_types = sorted(types - self._common_types)

    def sample_example(self, nlp: Language, source: Source, passages: list[Passage]) -> Example:
        """Return the concatenated `passages` of `source`, with a random prompt and its targets."""
        types = self._sample_types(source, passages)
        prompt = self._sample_prompt(types)
        labels = dict(zip(types, prompt, strict=True))
        words = [word for passage in passages for word in passage.words]
        spaces = [space for passage in passages for space in passage.spaces]
        predicted = Doc(nlp.vocab, words=words, spaces=spaces)
        reference, spans, offset = predicted.copy(), [], 0
        for passage in passages:
            for start, end, name in passage.spans:
                if match := self._match_type(name, types):
                    spans.append(Span(reference, offset + start, offset + end, labels[match]))
            offset += len(passage.words)
        reference.spans[OPEN_NER_KEY] = spans
        weights = [self.compute_weights(source, passage, types) for passage in passages]
        reference.user_data[WEIGHTS_KEY] = np.vstack(weights)
        predicted.user_data[LABELS_KEY] = prompt
        return Example(predicted, reference)

    def compute_weights(
        self, source: Source, passage: Passage, types: list[str]
    ) -> NDArray[np.float32]:
        """Return the loss weights of `passage`, shape (token_count, type_count).

        A token outside the spans counts only as far as `source` annotates each of `types`.
        """
        positives = {span.label for span in passage.spans}
        is_complete = source.marks == Coverage.ALL
        weights = np.empty((len(passage.words), len(types)), dtype=np.float32)
        for column, name in enumerate(types):
            is_annotated = name in source.types or name in map(self.broader.get, positives)
            if is_annotated and is_complete:
                weights[:, column] = 1
            elif name in positives:
                weights[:, column] = source.marks == Coverage.PRESENT
            else:
                is_rare = not is_annotated or len(source.types) >= _MIN_SPARSE_TYPES
                weights[:, column] = (
                    _WEAK_NEGATIVE_WEIGHT * is_rare * (name not in self._common_types)
                )
        for start, end, _ in passage.spans:
            weights[start:end] = 1
        for start, end, name in passage.spans:
            for column in (i for i, child in enumerate(types) if self.broader.get(child) == name):
                weights[start:end, column] = is_complete and types[column] in source.types
        for start, end, name in passage.spans:
            if match := self._match_type(name, types):
                weights[max(start - 1, 0) : end + 1, types.index(match)] = 1
        return weights * ~passage.is_missing[:, None]

    def _sample_types(self, source: Source, passages: list[Passage]) -> list[str]:
        positives: list[str] = []
        for passage in passages:
            names = sorted({span.label for span in passage.spans})
            max_count = random.choice((1, 1, 2)) if source.marks == Coverage.SOME else len(names)
            positives += random.sample(names, min(max_count, len(names)))
        parents = [self.broader[name] for name in positives if name in self.broader]
        siblings = [name for name in source.types if self.broader.get(name) in parents]
        types = [name for name in dict.fromkeys(positives) if random.random() >= _DROP_PROBABILITY]
        types = random.sample(types, min(len(types), _MAX_POSITIVE_TYPES))
        types += [name for name in dict.fromkeys(parents) if random.random() < _PARENT_PROBABILITY]
        label_words = {word for p in passages for span in p.spans for word in span.label.split()}
        for _ in range(random.choice(_NEGATIVE_COUNTS)):
            value = random.random()
            if value < _CROSS_SOURCE_PROBABILITY and self._rare_types:
                name = random.choice(self._rare_types)
                types += [name] * (name in source.types or label_words.isdisjoint(name.split()))
            else:
                use_sibling = value > 1 - _SIBLING_PROBABILITY and siblings
                types.append(random.choice(siblings if use_sibling else source.types))
        if random.random() < _COARSEN_PROBABILITY:
            types = [self.broader.get(name, name) for name in types]
        types = list(dict.fromkeys(types))[:_MAX_TYPES] or [random.choice(source.types)]
        return [random.choice(types)] if random.random() < _SINGLE_TYPE_PROBABILITY else types

    def _match_type(self, name: str, types: list[str]) -> str | None:
        """Return `name` if `types` has it, or else its parent if `types` has that."""
        return next((match for match in (name, self.broader.get(name)) if match in types), None)

    def _sample_prompt(self, types: list[str]) -> Labels:
        prompt: Labels = {}
        for name in types:
            synonyms = [s for s in self.wordings.get(name, ()) if not (s in types or s in prompt)]
            use_synonym = synonyms and random.random() < _SYNONYM_PROBABILITY
            label = random.choice(synonyms) if use_synonym else name
            use_description = random.random() < _DESCRIPTION_PROBABILITY
            prompt[label] = self.descriptions.get(name, "") if use_description else ""
        return prompt


def split_passages(doc: Doc) -> list[Passage]:
    """Split `doc` into passages, at sentence ends where possible and never inside a span."""
    spans = [LabeledSpan(s.start, s.end, s.label_) for s in get_gold_spans(doc, OPEN_NER_KEY)]
    is_inside = np.zeros(len(doc), dtype=bool)
    for start, end, _ in spans:
        is_inside[start + 1 : end] = True
    starts = [0]
    for i in range(len(doc) - 3):
        length = i - starts[-1]
        may_end = (
            length >= 2 * _PASSAGE_WORD_COUNT or doc[i].is_sent_start or doc[i - 1].text == "."
        )
        if length >= _PASSAGE_WORD_COUNT and may_end and not is_inside[i]:
            starts.append(i)
    is_missing = get_missing_mask(doc, OPEN_NER_KEY)
    passages = []
    for start, end in pairwise([*starts, len(doc)]):
        tokens = doc[start:end]
        spaces = [bool(t.whitespace_) or (t.i == end - 1 and not t.is_space) for t in tokens]
        passages.append(Passage([t.text for t in tokens], spaces, [], is_missing[start:end]))
    for span in spans:
        index = bisect_right(starts, span.start) - 1
        passages[index].spans.append(span.shift(-starts[index]))
    return passages


def list_types(docs: list[Doc]) -> list[str]:
    """Return the sorted labels of the gold spans of `docs`."""
    return sorted({span.label_ for doc in docs for span in get_gold_spans(doc, OPEN_NER_KEY)})
