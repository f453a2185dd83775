"""Runs a pipeline on rows in batches, and keeps their order."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from queue import Empty, Queue
from threading import Thread
from typing import NamedTuple

from spacy.tokens import Doc

from ..corpus.rows.row import BadRow, Row, RowSource
from ..corpus.rows.sources import get_total_bytes, read_rows
from ..runtime.errors import UserError, summarize_error
from .annotator import Annotator, Prediction, Query
from .results import SpanDict

BATCH_COST = 50_000  # in characters: enough to keep the threads busy

_MAX_BATCH_CHARACTERS = 20_000_000  # in all fields of a batch's rows
_PREFETCH_ROWS = 16
_IDLE_SECONDS = 0.002

Batch = list[Row | BadRow]


class TaggedRow(NamedTuple):
    row: Row
    spans: list[SpanDict]
    doc: Doc | None  # valid until the next batch is requested


def annotate_sources(
    sources: Sequence[RowSource], annotator: Annotator, query: Query
) -> Generator[list[TaggedRow | BadRow]]:
    """Yield the rows of `sources` in batches, with the predictions for `query`."""
    rows = read_rows(sources)
    for batch in batch_rows(_prefetch(rows) if get_total_bytes(sources) is None else rows, query):
        with annotator.annotate(get_texts(batch), query) as outcomes:
            yield attach_outcomes(batch, outcomes)


def batch_rows(rows: Iterable[Row | BadRow | None], query: Query) -> Iterator[Batch]:
    """Group `rows` into batches of bounded cost and memory. None ends the current batch."""
    batch: Batch = []
    cost = character_count = 0
    for row in rows:
        if row is not None:
            batch.append(row)
            cost += query.get_cost(row.text if isinstance(row, Row) else "")
        if isinstance(row, Row):
            values = (row.json, *row.fields.values())
            character_count += sum(len(value) for value in values if isinstance(value, str))
        is_full = cost >= BATCH_COST or character_count >= _MAX_BATCH_CHARACTERS
        if batch and (row is None or is_full):
            yield batch
            batch, cost, character_count = [], 0, 0
    if batch:
        yield batch


def get_texts(batch: Batch) -> list[str]:
    """Return the texts of the valid rows in `batch`."""
    return [row.text for row in batch if isinstance(row, Row)]


def describe_error(error: Exception) -> str:
    """Return the cause of `error`, as the message for a bad row."""
    if isinstance(error, UserError):
        return str(error)
    return f"the pipeline failed on this text: {summarize_error(error)} ({type(error).__name__})."


def attach_outcomes(
    batch: Batch, outcomes: Iterable[Prediction | Exception]
) -> list[TaggedRow | BadRow]:
    """Combine the rows of `batch` with `outcomes`, which has one item for each of its texts."""
    remaining = iter(outcomes)

    def attach_next(row: Row) -> TaggedRow | BadRow:
        if isinstance(outcome := next(remaining), Exception):
            return BadRow(row.source, row.line, describe_error(outcome))
        return TaggedRow(row, *outcome)

    return [attach_next(row) if isinstance(row, Row) else row for row in batch]


def _prefetch(rows: Iterator[Row | BadRow]) -> Iterator[Row | BadRow | None]:
    """Yield `rows`, and None when the stream is idle: its writer may be waiting for results."""
    queue: Queue[Row | BadRow | Exception] = Queue(_PREFETCH_ROWS)

    def fill_queue() -> None:
        try:
            while True:
                queue.put(next(rows))
        except Exception as error:
            queue.put(error)

    Thread(target=fill_queue, daemon=True).start()  # a blocking read cannot be interrupted
    while True:
        try:
            item = queue.get(timeout=_IDLE_SECONDS)
        except Empty:
            yield None
            item = queue.get()
        if isinstance(item, StopIteration):
            return
        if isinstance(item, Exception):
            raise item
        yield item
