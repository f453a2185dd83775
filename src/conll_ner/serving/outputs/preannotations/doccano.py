"""Writes JSONL for a sequence labeling project of doccano."""

import json
import re
from itertools import accumulate
from typing import BinaryIO

from ..formats import Batches
from ..records import encode_line
from .tasks import iter_tasks

_MAX_BMP_CHARACTER = "\uffff"
# doccano guesses a file's encoding, and can read UTF-8 as cp1252, so these are written as escapes.
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")


def write_doccano(batches: Batches, file: BinaryIO, model_name: str) -> None:
    """Write a record for each text. Offsets count UTF-16 code units, as doccano's editor does.

    A span in doccano has no score, so `scores` lists them as metadata, in the order of `label`.
    """
    for task in iter_tasks(batches):
        text = task.row.text
        offsets = list(accumulate((1 + (c > _MAX_BMP_CHARACTER) for c in text), initial=0))
        record = {
            "text": text,
            "label": [[offsets[e["start"]], offsets[e["end"]], e["label"]] for e in task.entities],
            "scores": [entity["score"] for entity in task.entities],
            "predicted_by": model_name,
        }
        line = _NON_ASCII.sub(
            lambda match: json.dumps(match[0])[1:-1], task.dump_with_fields(record)
        )
        file.write(encode_line(line))
