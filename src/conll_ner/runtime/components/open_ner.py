"""The `open_ner` pipe: finds entities of any types, which are given as labels at run time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.scorer import Scorer, get_ner_prf
from spacy.tokens import Doc, Span
from spacy.training import Example
from thinc.api import Model, Optimizer

from ..annotations import OPEN_NER_KEY, ScoredSpan
from ..batching.doc_batch import DocBatch, iter_batches
from ..batching.packed_batch import WindowInput
from ..confidence import SCORE_DIGITS, register_score_extension, set_scores, validate_threshold
from ..decoding.open_tags import compute_open_tag_probabilities, decode_open_spans
from ..decoding.span_selection import select_greedy_spans
from ..errors import UserError
from ..heads.open_tags import compute_open_tag_scores
from ..memory_zone import share_memory_zone
from ..models.prompt_shim import PromptShim, multiply_transposed
from ..prompts.labels import (
    LABELS_KEY,
    Labels,
    Prompt,
    RequestedLabels,
    are_equal_in_config,
    build_prompts,
    can_store_in_config,
    normalize_label,
    validate_labels,
)
from ..prompts.targets import PIPE_LABELS_KEY, build_targets, get_gold_spans
from ..prompts.text import EncodedText
from ..span_groups import AlignedSpanGroup
from ..tokenization.template import WindowOutput
from ..tokenizer import extend_tokenizer
from .prompt_storage import PromptStorageMixin

OPEN_NER_DEFAULTS: dict[str, Any] = {
    "labels": None,
    "threshold": 0.3,
    "ents": False,
    "labels_per_pass": 20,
    "model": "auto",
    "adapter": "auto",
    "window": 384,
    "threads": 0,
    "int8": True,
}

_MAX_BATCH_TOKENS = 20_000  # each token has two probabilities for each label
_MAX_INFERRED_LABELS = 100  # for a pipe that takes its labels from the training data
_CENTERING_SIZE = 8  # the windows on which a new head is centered


class _Pass(NamedTuple):
    """One window of one Doc, with one prompt."""

    doc_index: int
    prompt: Prompt
    window: WindowInput
    words: slice


class _DocOwningGroup(AlignedSpanGroup):
    """Keeps its Doc alive, so that `nlp(text).spans["open_ner"]` can be read."""

    owned_doc: Doc


class OpenNer(PromptStorageMixin, TrainablePipe):
    """A call's labels override those in `doc.user_data`, which override the pipe's."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        labels: Any,
        threshold: float,
        ents: bool,
        labels_per_pass: int,
        model: str,
        adapter: str,
        window: int,
        threads: int,
        int8: bool,
        scorer: Callable[..., dict[str, Any]] | None,
    ) -> None:
        share_memory_zone(nlp)
        extend_tokenizer(nlp)
        self.shim = PromptShim(model, adapter, threads, int8)
        super().__init__(nlp.vocab, Model("pair", _reject_forward, shims=[self.shim]), name)
        if labels_per_pass < 1:
            raise UserError(f"labels_per_pass is {labels_per_pass}. Set it to 1 or more.")
        self.scorer, self.threshold = scorer, validate_threshold(threshold)
        self.ents, self.labels_per_pass, self.window = ents, labels_per_pass, window
        self._config_labels = self._labels = validate_labels(() if labels is None else labels)
        if isinstance(labels, Mapping) and not can_store_in_config(self._labels):
            raise UserError(
                "A spaCy config cannot store these labels, because one has a character of the "
                "config syntax. Add the pipe without them, then set its labels."
            )
        register_score_extension()

    @property
    def labels(self) -> tuple[str, ...]:
        """The default labels. Assign a list, or a mapping from labels to descriptions."""
        return tuple(self._labels)

    @labels.setter
    def labels(self, labels: RequestedLabels) -> None:
        self._labels = validate_labels(labels)

    @property
    def descriptions(self) -> Labels:
        """The description of each default label, which may be empty."""
        return dict(self._labels)

    def add_label(self, label: str) -> int:
        """Add `label` to the default labels. Return 1 if it is new, and otherwise 0."""
        is_new = label not in self._labels
        self.labels = {label: "", **self._labels}
        return int(is_new)

    def get_state(self) -> dict[str, Any]:
        """Return the current labels, and those of the config."""
        return {"labels": self._labels, "configured": self._config_labels}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Restore the labels in `state`, unless the config was overridden with others at load."""
        if not self._config_labels or are_equal_in_config(state["configured"], self._config_labels):
            self._labels = state["labels"]

    def __call__(
        self, doc: Doc, *, labels: RequestedLabels | None = None, threshold: float | None = None
    ) -> Doc:
        """Annotate `doc`. `labels` and `threshold` override the pipe's."""
        self.set_annotations([doc], self.predict([doc], labels=labels, threshold=threshold))
        return doc

    def pipe(
        self,
        stream: Iterable[Doc],
        *,
        batch_size: int = 128,
        labels: RequestedLabels | None = None,
        threshold: float | None = None,
    ) -> Iterator[Doc]:
        """Annotate the Docs of `stream`. `labels` and `threshold` override the pipe's."""
        labels = None if labels is None else validate_labels(labels)
        for docs in iter_batches(stream, batch_size, _MAX_BATCH_TOKENS):
            try:
                self.set_annotations(docs, self.predict(docs, labels=labels, threshold=threshold))
                yield from docs
            except Exception as error:
                self.get_error_handler()(self.name, self, docs, error)

    def predict(
        self,
        docs: Iterable[Doc],
        *,
        labels: RequestedLabels | None = None,
        threshold: float | None = None,
    ) -> list[list[ScoredSpan]]:
        """Return the spans of `labels` in each of `docs` whose score reaches `threshold`."""
        docs = list(docs)
        threshold = validate_threshold(self.threshold if threshold is None else threshold)
        requested = None if labels is None else validate_labels(labels)
        doc_labels = [self._get_labels(doc) if requested is None else requested for doc in docs]
        if not all(doc_labels):
            raise UserError(
                f"'{self.name}' has no labels to look for. Add it with config={{\"labels\": "
                '["drug"]}, or set its labels.'
            )
        texts, passes = self._build_passes(docs, doc_labels)
        head = self.shim.adapter.head_weights
        tags = [
            np.zeros((len(text.word_indices), 2, len(names)), dtype=np.float32)
            for text, names in zip(texts, doc_labels, strict=True)
        ]

        def score_window(index: int, output: WindowOutput) -> None:
            doc_index, prompt, window, words = passes[index]
            word_vectors = output.text[window.first_subwords]
            label_vectors = multiply_transposed(prompt.pooling, output.prompt.T)
            scores = compute_open_tag_scores(head, word_vectors, label_vectors, multiply_transposed)
            tags[doc_index][words, :, prompt.columns] = compute_open_tag_probabilities(scores)

        self.shim.run_windows([each.window for each in passes], score_window)
        rows = zip(texts, map(list, doc_labels), tags, strict=True)
        return [self._decode_spans(text, names, table, threshold) for text, names, table in rows]

    def set_annotations(self, docs: Iterable[Doc], scores: list[list[ScoredSpan]]) -> None:
        """Store `scores`, which `predict` returned, in the span group of each of `docs`."""
        for doc, predicted in zip(docs, scores, strict=True):
            spans = [span for span, _ in predicted]
            attrs = {"scores": [score for _, score in predicted]}  # as in spancat
            group = _DocOwningGroup(doc, name=self.name, attrs=attrs, spans=spans)
            doc.spans[self.name], group.owned_doc = group, doc
            set_scores(doc, predicted)
            if self.ents:
                self._set_entities(doc, predicted)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        rank: int = 16,
        labels: Any = None,
    ) -> None:
        """Set `labels` or infer them, and create an adapter of this `rank` if there is none."""
        if labels is not None:
            self.labels = labels
        if not self._labels:
            types = _collect_types(get_examples())
            self.labels = sorted(types) if len(types) <= _MAX_INFERRED_LABELS else ()
        if self.shim.has_adapter:
            return
        self.shim.initialize_adapter(rank)
        sample = list(islice(filter(self._get_training_labels, get_examples()), _CENTERING_SIZE))
        doc_labels = list(map(self._get_training_labels, sample))
        if passes := self._build_passes([example.predicted for example in sample], doc_labels)[1]:
            self.shim.center_head([each.window for each in passes[:_CENTERING_SIZE]])

    def update(
        self,
        examples: Iterable[Example],
        *,
        drop: float = 0.0,
        sgd: Optimizer | None = None,
        losses: dict[str, float] | None = None,
    ) -> dict[str, float]:
        """Train on `examples`, and add the loss to `losses`. `drop` is ignored."""
        losses = {} if losses is None else losses
        losses.setdefault(self.name, 0.0)
        examples = list(filter(self._get_training_labels, examples))
        doc_labels = list(map(self._get_training_labels, examples))
        texts, passes = self._build_passes([example.predicted for example in examples], doc_labels)
        targets = [
            build_targets(example, list(labels), self.name, text.word_indices)
            for example, labels, text in zip(examples, doc_labels, texts, strict=True)
        ]
        word_count = sum(len(text.word_indices) for text in texts)
        for batch in self.shim.iter_training_outputs([each.window for each in passes]):
            loss: Any = 0
            for index, output in batch:
                doc_index, prompt, window, words = passes[index]
                gold = (table[words][:, prompt.columns] for table in targets[doc_index])
                total = self.shim.network.compute_loss(window, output, prompt.pooling, *gold)
                loss += total / word_count
            loss.backward()
            losses[self.name] += loss.item()
        self.shim.record_types({normalize_label(x) for eg in examples for x in _get_types(eg)})
        if sgd:
            self.finish_update(sgd)
        return losses

    def score(self, examples: Iterable[Example], **options: Any) -> dict[str, Any]:
        """Return the scorer's metrics for `examples`."""
        return self.scorer(examples, key=self.name, ents=self.ents) if self.scorer else {}

    def _get_labels(self, doc: Doc) -> Labels:
        has_labels = LABELS_KEY in doc.user_data
        return validate_labels(doc.user_data[LABELS_KEY]) if has_labels else self._labels

    def _get_training_labels(self, example: Example) -> Labels:
        """Return the example's own labels, or else those of its gold spans and of the pipe."""
        if LABELS_KEY in example.predicted.user_data:
            return self._get_labels(example.predicted)
        gold_spans = get_gold_spans(example.reference, self.name)
        return dict.fromkeys((span.label_ for span in gold_spans), "") | self._labels

    def _build_passes(
        self, docs: Sequence[Doc], doc_labels: list[Labels]
    ) -> tuple[list[EncodedText], list[_Pass]]:
        """Prompt and text each get half a window, so that the labels do not affect the split."""
        tokenizer = self.shim.base.tokenizer
        max_length = self.shim.get_content_length(self.window) // 2
        prompts = {
            key: build_prompts(labels, tokenizer, max_length, self.labels_per_pass)
            for key, labels in {id(labels): labels for labels in doc_labels}.items()
        }
        texts = [EncodedText(doc, tokenizer) for doc in docs]
        return texts, [
            _Pass(index, prompt, window.input._replace(prompt=prompt.ids), window.words)
            for index, (text, labels) in enumerate(zip(texts, doc_labels, strict=True))
            for window in text.get_windows(max_length)
            for prompt in prompts[id(labels)]
        ]

    def _decode_spans(
        self, text: EncodedText, labels: list[str], tags: Any, threshold: float
    ) -> list[ScoredSpan]:
        """Return the spans by start, then longest first, then by descending score."""
        tags[1:, 1][np.diff(text.segments) > 0] = 0
        decoded = decode_open_spans(tags, threshold, self.shim.adapter.calibration)
        rows = zip(*(column.tolist() for column in decoded), strict=True)
        keys = ((start, -end, -round(p, SCORE_DIGITS), labels[i]) for start, end, i, p in rows)
        return [
            ScoredSpan(text.build_span(start, -end, label, self.name), -score)
            for start, end, score, label in sorted(keys)
        ]

    def _set_entities(self, doc: Doc, predicted: list[ScoredSpan]) -> None:
        """Keep other pipes' entities, and replace those of an earlier call of this pipe."""
        doc.set_ents([entity for entity in doc.ents if entity.id_ != self.name])
        is_entity = DocBatch([doc]).get_entity_mask()
        free = [each for each in predicted if not is_entity[each.span.start : each.span.end].any()]
        starts, ends = [span.start for span, _ in free], [span.end for span, _ in free]
        selected = select_greedy_spans(starts, ends, np.array([score for _, score in free]))
        doc.set_ents([*doc.ents, *(free[index].span for index in selected)])


def make_open_ner_scorer() -> Callable[..., dict[str, Any]]:
    """Return the default scorer of `open_ner`."""
    return score_open_ner


def score_open_ner(
    examples: Iterable[Example], key: str = OPEN_NER_KEY, ents: bool = False, **options: Any
) -> dict[str, Any]:
    """Score the span group `key` of `examples` and, if `ents` is true, `doc.ents` too."""
    examples = list(examples)
    predicted_ids = {id(example.predicted) for example in examples}

    def get_spans(doc: Doc, _: str) -> Iterable[Span]:
        return doc.spans.get(key, []) if id(doc) in predicted_ids else get_gold_spans(doc, key)

    scores = Scorer.score_spans(examples, f"spans_{key}", getter=get_spans, allow_overlap=True)
    return scores | (get_ner_prf(examples) if ents else {})


def _get_types(example: Example) -> set[str]:
    return {span.label_ for span in get_gold_spans(example.reference, OPEN_NER_KEY)}


def _collect_types(examples: Iterable[Example]) -> set[str]:
    types: set[str] = set()
    for example in examples:
        if PIPE_LABELS_KEY in example.reference.user_data:
            return set(example.reference.user_data[PIPE_LABELS_KEY])
        types |= _get_types(example)
    return types


def _reject_forward(model: Model[Any, Any], X: Any, is_train: bool) -> Any:
    raise UserError("The thinc model of open_ner only holds the weights. Call the pipe instead.")
