"""Runs a pipeline on an unbounded stream of texts, in constant memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NamedTuple

from spacy.tokens import Doc

from ..corpus.limits import check_text
from ..corpus.rows.row import ENTS_FIELD
from ..pipelines import ANSWERER, find_pipe_names, load_pipeline, load_qa_pipeline, move_to_device
from ..runtime.annotations import OPEN_NER_KEY
from ..runtime.components.open_ner import OPEN_NER_DEFAULTS
from ..runtime.confidence import validate_threshold
from ..runtime.errors import UserError
from ..runtime.prompts.labels import Labels
from .label_selection import filter_entities, list_entity_labels, split_labels
from .outputs.formats import Annotations
from .pipe_selection import remove_named_pipes, remove_unused_pipes
from .results import SpanDict, serialize_entities, serialize_span

# spaCy caches no word inside a memory zone, which would cost a tenth of the speed. So the first
# texts, which contain the common words, are tagged outside.
CACHE_WARMUP_CHARACTERS = 500_000

_FACTORIES_WITH_THRESHOLD = ("conll_ner_ner", "conll_ner_span_ner", OPEN_NER_KEY)
_MIN_TEXT_COST = 100  # in characters: a shorter text takes hardly less time


@dataclass(frozen=True)
class Query:
    """What to predict for each text. Without `labels` or `question`, the pipeline's entities.

    `Annotator.resolve_query` moves the pipeline's own labels from `labels` to `selected_labels`.
    """

    labels: Labels | None = None
    threshold: float | None = None
    question: str | None = None
    k: int = 1
    selected_labels: frozenset[str] | None = None

    @property
    def is_prompted(self) -> bool:
        return self.labels is not None or self.question is not None

    @property
    def needs_trained_pipes(self) -> bool:
        return not self.is_prompted or self.selected_labels is not None

    @property
    def result_key(self) -> str:
        return ENTS_FIELD if self.question is None else "answers"

    @property
    def pass_count(self) -> int:
        return ceil(len(self.labels or [1]) / int(OPEN_NER_DEFAULTS["labels_per_pass"]))

    def get_cost(self, text: str) -> int:
        """Return the number of characters that the model reads for `text`, over all passes."""
        return max(len(text), _MIN_TEXT_COST) * self.pass_count


@dataclass(frozen=True)
class PipelineOptions:
    """The pipeline that a command names, and the pipes of it that run."""

    model: str
    device: str
    disabled_pipes: Sequence[str] = ()
    annotations: Annotations = Annotations.ENTITIES


class Prediction(NamedTuple):
    spans: list[SpanDict]
    doc: Doc | None = None


class Annotator:
    """Serves one thread at a time, and resolved queries that need no more pipes than `query`."""

    def __init__(self, options: PipelineOptions, query: Query) -> None:
        self.nlp = (load_pipeline if query.question is None else load_qa_pipeline)(options.model)
        self._model, self._total_cost = options.model, 0
        remove_named_pipes(self.nlp, options.disabled_pipes)
        self.pipeline_labels = list_entity_labels(self.nlp)
        self.query = self.resolve_query(query)
        self._select_pipes(self.query, options.annotations)
        for pipe in self._get_pipes(OPEN_NER_KEY):
            pipe.ents = True  # for the output formats that have one tag per token
        pipes = self._get_pipes(*_FACTORIES_WITH_THRESHOLD)
        self._default_thresholds = [(pipe, pipe.threshold) for pipe in pipes]
        move_to_device(self.nlp, options.device)

    def resolve_query(self, query: Query) -> Query:
        """Return `query` with only open types in `labels`, which is None if there are none."""
        selected, open_types = split_labels(query.labels or {}, self.pipeline_labels)
        if not selected:
            return query
        return replace(query, labels=open_types or None, selected_labels=selected)

    def check_query(self, query: Query) -> None:
        """Raise for each error in `query` that can be detected without running the model."""
        if query.labels == {}:
            raise UserError("The labels are empty. Give at least one label, or omit them.")
        if not self.nlp.pipe_names:
            raise UserError(f"'{self._model}' predicts no entities unless it is given labels.")
        if query.threshold is not None:
            validate_threshold(query.threshold)
            if not self._default_thresholds:
                raise UserError(f"'{self._model}' predicts no scores. Omit the threshold.")

    def load_prompt_model(self, query: Query) -> None:
        """Load, and if necessary download, the model for the prompt of `query`."""
        for pipe in self._get_pipes(OPEN_NER_KEY if query.question is None else ANSWERER):
            pipe.shim.load()

    def warm_up(self) -> None:
        """Run `self.query` on an empty text, to raise its errors before any input is read."""
        self.check_query(self.query)
        self._predict([""], self.query)

    @contextmanager
    def annotate(
        self, texts: Sequence[str], query: Query
    ) -> Iterator[list[Prediction | Exception]]:
        """Yield the prediction or the error of each text. The Docs are valid inside the block."""
        self._total_cost += sum(map(query.get_cost, texts))
        is_warm = self._total_cost > CACHE_WARMUP_CHARACTERS
        with self.nlp.memory_zone() if is_warm else nullcontext():
            yield self._predict_or_bisect(texts, query)

    def _predict_or_bisect(
        self, texts: Sequence[str], query: Query
    ) -> list[Prediction | Exception]:
        try:
            for text in texts:
                check_text(text)
            return [*self._predict(texts, query)]
        except Exception as error:  # a third-party pipe may raise anything
            if len(texts) == 1:
                return [error]
        halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
        return [outcome for half in halves for outcome in self._predict_or_bisect(half, query)]

    def _predict(self, texts: Sequence[str], query: Query) -> list[Prediction]:
        if query.question is not None:
            questions = [(self.nlp.make_doc(text), query.question) for text in texts]
            return [
                Prediction([serialize_span(span, with_label=False) for span in answers])
                for answers in self._get_pipes(ANSWERER)[0].answer_all(questions, query.k)
            ]
        for pipe, default in self._default_thresholds:
            pipe.threshold = default if query.threshold is None else query.threshold
        span_keys = find_pipe_names(self.nlp, OPEN_NER_KEY)
        if not query.needs_trained_pipes:
            docs = list(map(self.nlp.make_doc, texts))
        elif query.selected_labels is None:
            docs = list(self.nlp.pipe(texts))
        else:
            docs = list(self.nlp.pipe(texts, disable=span_keys))
            for doc in docs:
                filter_entities(doc, query.selected_labels)
        if query.labels is not None:
            docs = list(self._get_pipes(OPEN_NER_KEY)[0].pipe(docs, labels=query.labels))
        elif query.selected_labels is not None:
            span_keys = []
        return [Prediction(serialize_entities(doc, span_keys), doc) for doc in docs]

    def _get_pipes(self, *factories: str) -> list[Any]:
        return [self.nlp.get_pipe(name) for name in find_pipe_names(self.nlp, *factories)]

    def _select_pipes(self, query: Query, annotations: Annotations) -> None:
        """Keep the pipes that `query` needs. A prompt needs one `open_ner` and one `answerer`."""
        nlp, factories = self.nlp, (OPEN_NER_KEY, ANSWERER)
        prompt_names = find_pipe_names(nlp, *factories)
        kept = set(nlp.pipe_names).difference(prompt_names) if query.needs_trained_pipes else set()
        if query.is_prompted:
            kept.update(*(find_pipe_names(nlp, factory)[:1] for factory in factories))
        else:
            kept.update(pipe.name for pipe in self._get_pipes(OPEN_NER_KEY) if pipe.labels)
        for name in set(nlp.component_names) - kept:
            nlp.remove_pipe(name)
        remove_unused_pipes(nlp, annotations)
        if query.is_prompted:
            for factory in (f for f in factories if not find_pipe_names(nlp, f)):
                nlp.add_pipe(factory)
