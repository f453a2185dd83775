"""Connects the selection of texts to an annotator and to a stream of rows."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from ..corpus.rows.row import Row
from ..pipelines import get_entity_predictors
from ..runtime.errors import UserError
from ..selection.strategies import Candidate, select_informative, select_random
from ..selection.uncertainty import Uncertainty, estimate_from_scores, estimate_from_tags
from .annotator import Annotator, Query
from .batches import TaggedRow, batch_rows, describe_error, get_texts

_MIN_SPAN_SCORE = 0.02  # a span below the pipe's threshold may be uncertain too


class Suggester:
    """Selects rows by the uncertainty of `annotator` or, with a `seed`, at random.

    The uncertainty comes from the tag probabilities of `ner`, which then need not decode them.
    For open types it comes from the scores of the spans.
    """

    def __init__(self, annotator: Annotator, seed: int | None) -> None:
        self._annotator, self._seed = annotator, seed
        pipe_names, predictors = annotator.nlp.pipe_names, get_entity_predictors(annotator.nlp)
        self._ner, self.scan_query = None, Query()
        if seed is not None:
            self._skipped_pipes = pipe_names
        elif predictors and not annotator.query.is_prompted:
            name, self._ner = next(iter(predictors.items()))
            self._skipped_pipes = pipe_names[pipe_names.index(name) :]
        else:
            self._skipped_pipes = []
            self.scan_query = replace(annotator.query, threshold=_MIN_SPAN_SCORE)
            try:
                annotator.check_query(self.scan_query)
            except UserError as error:
                raise UserError(
                    "The pipeline predicts no scores, so its uncertainty is unknown. Add --random, "
                    "or use another --model."
                ) from error

    def select_rows(
        self, batches: Iterable[list[TaggedRow]], count: int, excluded: Container[bytes]
    ) -> list[Row]:
        """Return up to `count` rows whose text's digest is not in `excluded`.

        `batches` is a generator that runs the annotator with `scan_query`.
        """
        candidates = (each for batch in batches for each in self._build_candidates(batch))
        with self._annotator.nlp.select_pipes(disable=self._skipped_pipes):
            if self._seed is None:
                return select_informative(candidates, count, excluded)
            return select_random(candidates, count, excluded, self._seed)

    def annotate_rows(self, rows: list[Row]) -> Iterator[list[TaggedRow]]:
        """Yield `rows` in batches, with the predictions for the annotator's own query."""
        query, remaining = self._annotator.query, iter(rows)
        for batch in batch_rows(rows, query):
            with self._annotator.annotate(get_texts(batch), query) as outcomes:
                tagged_rows = []
                for outcome, row in zip(outcomes, remaining, strict=False):
                    if isinstance(outcome, Exception):
                        location = row.source.format_location(row.line)
                        raise UserError(f"{location}: {describe_error(outcome)}") from outcome
                    tagged_rows.append(TaggedRow(row, *outcome))
                yield tagged_rows

    def _build_candidates(self, batch: list[TaggedRow]) -> Iterator[Candidate[Row]]:
        for (row, _, _), uncertainty in zip(batch, self._estimate(batch), strict=True):
            # An Arrow row would keep its whole record batch in memory.
            yield Candidate(replace(row, arrow_row=None), row.text, uncertainty)

    def _estimate(self, batch: list[TaggedRow]) -> Iterable[Uncertainty | None]:
        if self._seed is not None:
            return [None] * len(batch)
        docs = [doc for _, _, doc in batch if doc is not None]
        if self._ner:
            return estimate_from_tags(self._ner, docs, self._annotator.query.selected_labels)
        return (
            estimate_from_scores(doc, [(s["start"], s["end"], s["score"] or 0) for s in each.spans])
            for doc, each in zip(docs, batch, strict=True)
        )
