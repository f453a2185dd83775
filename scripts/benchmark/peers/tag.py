"""Times one contender's inference, and prints the result as JSON.

Arguments: CASE wheel|bare|spacy|cnn|pipeline|import MODEL cpu|gpu TEXTS.json
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from time import time
from typing import Any

from ..timing import Task, read_peak_megabytes, time_task

Tagger = Callable[[list[str], int | None], Task]  # from texts and a batch size to the timed task


def load_spacy_tagger(kind: str, model: str, gpu: bool) -> Tagger:
    """Load `model`. The kind `bare` times only its network, and `import` only importing spaCy."""
    import spacy

    if kind == "import":
        return lambda texts, batch_size: list
    if gpu:
        spacy.require_gpu()
    nlp: Any = spacy.load(model)

    def tag_texts(texts: list[str], batch_size: int | None) -> object:
        docs = nlp.pipe(texts, batch_size=batch_size) if len(texts) > 1 else map(nlp, texts)
        return [[(entity.text, entity.label_) for entity in doc.ents] for doc in docs]

    def prepare_task(texts: list[str], batch_size: int | None) -> Task:
        if kind != "bare":
            return partial(tag_texts, texts, batch_size)
        encoder = nlp.get_pipe("encoder").model
        build_batches = import_module(f"{model}.runtime.models.encoder").build_batches
        batches = list(build_batches(encoder, [*map(nlp.make_doc, texts)], is_train=False))
        ops = encoder.ops  # copying a row back waits for a GPU
        return lambda: encoder.shims[0].run(batches, ops, lambda _, rows: ops.to_numpy(rows[:1]))

    return prepare_task


def load_transformers_tagger(kind: str, model: str, gpu: bool) -> Tagger:
    """Load `model` in bfloat16 if the hardware has it. Without a stride, it would truncate."""
    import torch
    from transformers import pipeline

    has_bfloat16 = gpu or torch.cpu.get_capabilities().get("avx512_bf16")
    tag = pipeline(
        "token-classification",
        model,
        device="cuda" if gpu else "cpu",
        dtype=torch.bfloat16 if has_bfloat16 else torch.float32,
        aggregation_strategy="simple",
        stride=32,
    )
    return lambda texts, batch_size: partial(tag, texts, batch_size=batch_size)


def measure_case(tagger: Tagger, kind: str, case: str, gpu: bool, texts: Any) -> dict[str, Any]:
    """Return the latency or throughput on `texts`, with a peer's fastest batch size."""
    trial, timed = texts
    sizes = [1, 4, 16, 64] if kind in ("spacy", "pipeline") else []
    # A wheel opens a second session for its first large input. Like loading, that is not timed.
    warm_up_copies = 1 if sizes or case == "sentence" else 4
    if needs_large_batches := gpu and case in ("messages", "articles"):
        trial = trial * 16
    if kind == "spacy":  # it batches Docs, so a size that the trial cannot fill would win by chance
        sizes = [size for size in sizes if size <= len(trial) and case != "long"]
    sizes = sizes[-2:] if needs_large_batches else sizes
    tagger(trial * warm_up_copies, None)()
    if case == "sentence":
        return {"value": 1000 * median(time_task(tagger([text], None)) for text in timed)}
    size = min(sizes, key=lambda size: time_task(tagger(trial, size)), default=None)
    words = sum(len(text.split()) for text in timed)
    return {"value": words / time_task(tagger(timed, size)), "words": words, "batch_size": size}


if __name__ == "__main__":
    case, kind, model, device, texts_path = sys.argv[1:]
    load_tagger = load_transformers_tagger if kind == "pipeline" else load_spacy_tagger
    tagger = load_tagger(kind, model, gpu := device == "gpu")
    if case == "cold":
        tagger(["Ada Okafor left Siemens to open a bakery in New York."], None)()
        result = {"timestamp": time()}
    else:
        texts = json.loads(Path(texts_path).read_bytes())[case]
        result = measure_case(tagger, kind, case, gpu, texts)
    print(json.dumps(result | {"peak": read_peak_megabytes()}))
