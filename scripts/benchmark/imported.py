"""Compares an imported token classifier with `transformers.pipeline` on the same raw text."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from math import ceil
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import spacy
from spacy.scorer import PRFScore
from typer import Argument, Option

from conll_ner.corpus.formats import read_articles
from conll_ner.runtime.pretrained.hub import open_model
from conll_ner.runtime.threads import get_thread_count

from .real_text import ColumnFile
from .table import Table
from .texts import Entities, Size, count_words, render_article
from .timing import time_interleaved, time_task

Predict = Callable[[Sequence[str]], list[Entities]]

BATCH_SIZES = (1, 4, 16, 64)
ROUND_COUNT = 4
SEARCH_ARTICLE_COUNT = 8
# `first` keeps words whole. Without a stride, the text after 512 subwords would be ignored.
PIPELINE_OPTIONS: dict[str, Any] = {"aggregation_strategy": "first", "stride": 64, "device": "cpu"}
OURS, ARTICLES, SENTENCES = "conll-ner", "transformers, articles", "transformers, sentences"
LOAD_OURS = "import spacy; spacy.load(sys.argv[1])('Ada left Oslo.')"
COLD_STARTS = {
    # spaCy imports torch wherever it is installed, which the default installation avoids.
    OURS: f"import sys; sys.modules['torch'] = None; {LOAD_OURS}",
    f"{OURS}, torch installed": f"import sys; {LOAD_OURS}",
    ARTICLES: "import sys; from transformers import pipeline; "
    f"pipeline('ner', sys.argv[2], **{PIPELINE_OPTIONS})('Ada left Oslo.')",
}


def predict_articles(pipeline: Any, batch_size: int, texts: Sequence[str]) -> list[Entities]:
    """Return the entities that the transformers `pipeline` finds in each of `texts`."""
    results = pipeline(list(texts), batch_size=batch_size)
    return [{(e["start"], e["end"], e["entity_group"]) for e in result} for result in results]


def predict_sentences(pipeline: Any, batch_size: int, texts: Sequence[str]) -> list[Entities]:
    """Like `predict_articles`, but give it each line separately, sorted to minimize padding."""
    lines = [
        (line, index, offset)
        for index, parts in enumerate(text.split("\n") for text in texts)
        for line, offset in zip(parts, accumulate((len(p) + 1 for p in parts), initial=0))  # noqa: B905
    ]
    lines.sort(key=lambda entry: len(entry[0]))
    results: list[Entities] = [set() for _ in texts]
    predictions = predict_articles(pipeline, batch_size, [line for line, _, _ in lines])
    for (_, index, offset), entities in zip(lines, predictions, strict=True):
        results[index] |= {(offset + start, offset + end, label) for start, end, label in entities}
    return results


def select_evenly[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Return `count` evenly spaced `items`, or all of them."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(count, len(items)), dtype=int)]


def load_contenders(
    model: Path, directory: Path, sample: Sequence[str], table: Table
) -> dict[str, Predict]:
    """Return the predictors by name. transformers gets the batch size that is best on `sample`."""
    import torch
    import transformers

    torch.set_num_threads(get_thread_count(0))
    nlp = spacy.load(directory)
    pipeline = transformers.pipeline("token-classification", str(model), **PIPELINE_OPTIONS)

    def predict_ours(texts: Sequence[str]) -> list[Entities]:
        return [{(e.start_char, e.end_char, e.label_) for e in doc.ents} for doc in nlp.pipe(texts)]

    contenders: dict[str, Predict] = {OURS: predict_ours}
    predict_ours(sample)
    encoder: Any = nlp.get_pipe("encoder")
    table.add_cells(OURS, {"Setting": "int8" if encoder.shim.uses_int8 else "float32"})
    for name, predict in ((ARTICLES, predict_articles), (SENTENCES, predict_sentences)):
        predict(pipeline, 1, sample[:1])
        seconds = {n: time_task(partial(predict, pipeline, n, sample)) for n in BATCH_SIZES}
        batch_size = min(seconds, key=seconds.__getitem__)
        contenders[name] = partial(predict, pipeline, batch_size)
        table.add_cells(name, {"Setting": f"batch size {batch_size}"})
    return contenders


def measure_contenders(
    contenders: dict[str, Predict], texts: Sequence[str], gold: Sequence[Entities], table: Table
) -> None:
    """Add the F1 by exact offsets, and the speed, of one pass of each contender to `table`."""
    scores, round_count = {name: PRFScore() for name in contenders}, min(ROUND_COUNT, len(texts))

    def run_round(name: str, index: int) -> None:
        predictions = contenders[name](texts[index::round_count])
        for predicted, expected in zip(predictions, gold[index::round_count], strict=True):
            scores[name].score_set(predicted, expected)

    tasks = {name: [partial(run_round, name, i) for i in range(round_count)] for name in contenders}
    for name, seconds in time_interleaved(tasks).items():
        speed = count_words(texts) / sum(seconds)
        table.add_cells(
            name, {"F1": f"{100 * scores[name].fscore:.2f}", "Words/s": f"{speed:,.0f}"}
        )


def compare_import(
    model: Annotated[str, Argument(help="A token classifier's Hub name or directory.")],
    file: ColumnFile,
    pipeline: Annotated[Path | None, Option(help="Keeps the import, for the next run.")] = None,
    size: Size = 1,
    cold_starts: Annotated[int, Option(min=0, help="The median of this many is reported.")] = 3,
) -> None:
    """Compare `conll-ner import` with transformers.pipeline: F1, words/s and cold start."""
    articles = read_articles(file)
    articles = select_evenly(articles, ceil(size * len(articles)))
    texts, gold = zip(*map(render_article, articles), strict=True)
    table = Table(f"{count_words(texts):,} words, {get_thread_count(0)} threads")
    with open_model(model) as snapshot:
        pass
    with TemporaryDirectory() as temporary:
        directory = pipeline or Path(temporary, "pipeline")
        if not directory.exists():
            command = [sys.executable, "-m", "conll_ner", "import", model, str(directory)]
            subprocess.run(command, check=True, stdout=2)
        sample = select_evenly(texts, SEARCH_ARTICLE_COUNT)
        measure_contenders(load_contenders(snapshot, directory, sample, table), texts, gold, table)
        arguments = str(directory), str(snapshot)
        tasks = {
            name: [partial(subprocess.check_call, [sys.executable, "-c", code, *arguments])]
            * cold_starts
            for name, code in COLD_STARTS.items()
        }
        for name, seconds in time_interleaved(tasks).items() if cold_starts else ():
            table.add_cells(name, {"Cold start, s": f"{median(seconds):.2f}"})
    print(table)
