"""Runs one pipeline in a process of its own, which needs only spaCy and that pipeline.

Arguments: annotate|time|start MODEL. It reads the texts as JSON from standard input, and prints
the result as JSON.
"""

import json
import sys
from collections import deque
from functools import partial
from statistics import median
from time import time
from typing import Any

import spacy
from spacy.language import Language

from ..timing import time_task
from .annotations import extract_annotations


def time_cases(nlp: Language, cases: dict[str, list[list[str]]]) -> dict[str, float]:
    """Return the seconds for the timed texts of each case, after its warm-up texts."""
    seconds = {}
    for case, (warm_up_texts, texts) in cases.items():
        deque(nlp.pipe(warm_up_texts), maxlen=0)
        if case == "sentence":
            seconds[case] = median(time_task(partial(nlp, text)) for text in texts)
        else:
            seconds[case] = time_task(partial(deque, nlp.pipe(texts), maxlen=0))
    return seconds


if __name__ == "__main__":
    imported_at, (task, model), texts = time(), sys.argv[1:], json.load(sys.stdin)
    nlp = spacy.load(model)
    result: Any
    if task == "annotate":
        result = list(map(extract_annotations, nlp.pipe(texts)))
    elif task == "time":
        result = time_cases(nlp, texts)
    else:
        nlp(texts[0])
        result = {"imported_at": imported_at, "finished_at": time()}
    print(json.dumps(result))
