"""Writes JSONL for Prodigy's recipes `ner.manual` and `spans.manual`."""

from typing import BinaryIO

from ..formats import Batches
from ..records import encode_line
from .tasks import iter_tasks


def write_prodigy(batches: Batches, file: BinaryIO, model_name: str) -> None:
    """Write a task for each text. Offsets count code points, and `token_end` is inclusive.

    The tokens are included, because Prodigy rejects a span that its own tokenizer would split.
    """
    for task in iter_tasks(batches):
        tokens = [
            {
                "text": token.text,
                "start": token.idx,
                "end": token.idx + len(token),
                "id": token.i,
                "ws": bool(token.whitespace_),
            }
            for token in task.doc
        ]
        starts, ends = ({token[key]: token["id"] for token in tokens} for key in ("start", "end"))
        spans = [
            entity | {"token_start": starts[entity["start"]], "token_end": ends[entity["end"]]}
            for entity in task.entities
        ]
        meta = {"predicted_by": model_name} | ({} if task.score is None else {"score": task.score})
        record = {"text": task.row.text, "tokens": tokens, "spans": spans, "meta": meta}
        file.write(encode_line(task.dump_with_fields(record)))
