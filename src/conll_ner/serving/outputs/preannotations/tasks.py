"""What the tasks of all annotation tools have in common."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from spacy.tokens import Doc

from ....corpus.rows.row import Row
from ...results import SpanDict, serialize_entities
from ..formats import Batches
from ..records import dump_json, dump_other_fields, join_members


class Task(NamedTuple):
    """One text to annotate."""

    row: Row
    doc: Doc
    entities: list[SpanDict]  # with offsets in code points

    @property
    def score(self) -> float | None:
        """The lowest score of an entity, by which a tool can sort its tasks."""
        return min((e["score"] for e in self.entities if e["score"] is not None), default=None)

    def dump_with_fields(self, members: Mapping[str, Any]) -> str:
        """Return a JSON object of `members`, and of the row's other fields under `fields`.

        At the top level, a field such as `id`, `label` or `answer` would be read by the tool.
        """
        encoded = {name: dump_json(value) for name, value in members.items()}
        return join_members(encoded | {"fields": dump_other_fields(self.row)})


def iter_tasks(batches: Batches) -> Iterator[Task]:
    """Yield a task for each text of `batches` that is not blank.

    Of the overlapping spans of `open_ner`, only those in `doc.ents` are kept, because training
    data overlaps only for a nested pipeline.
    """
    for row, _, doc in chain.from_iterable(batches):
        if doc is not None and row.text.strip():
            yield Task(row, doc, serialize_entities(doc))
