"""The speed, size and cold start of pipelines with all their pipes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from math import ceil
from pathlib import Path
from statistics import median
from time import time

from conll_ner.files import list_files

from ..table import Table
from ..texts import count_words, read_news, split_sentences, take_words
from .contender import Contender

_BASELINE = "en_core_web_sm"
_THROUGHPUT_TITLES = {"articles": "Articles, words/s", "messages": "Messages, words/s"}
_SENTENCE_TITLE = "One sentence, ms"


def select_cases(news: Path, size: float) -> dict[str, list[list[str]]]:
    """Return the warm-up texts and the timed texts of each case. No text occurs twice."""
    articles = iter(read_news(news))
    messages, sentences = split_sentences(articles), split_sentences(articles, 18, 28)
    return {
        "articles": [take_words(articles, size * count) for count in (4000, 20_000)],
        "messages": [take_words(messages, size * count) for count in (2000, 10_000)],
        "sentence": [list(islice(sentences, ceil(size * count))) for count in (10, 100)],
    }


def measure_round(contender: Contender, cases: dict[str, list[list[str]]]) -> dict[str, float]:
    """Return one measurement for each column."""
    seconds = contender.run_task("time", cases)
    values = {t: count_words(cases[c][1]) / seconds[c] for c, t in _THROUGHPUT_TITLES.items()}
    started_at = time()
    times = contender.run_task("start", cases["sentence"][1])
    return values | {
        _SENTENCE_TITLE: 1000 * seconds["sentence"],
        "Cold start, s": times["finished_at"] - started_at,
        "Without importing spaCy, s": times["finished_at"] - times["imported_at"],
        "Size, MB": sum(file.stat().st_size for file in list_files(contender.directory)) / 1e6,
    }


def compare_speed(contenders: Sequence[Contender], news: Path, size: float, rounds: int) -> Table:
    """Return the medians of `rounds` rounds. Speeds have their factor over `en_core_web_sm`."""
    cases, runs, table = select_cases(news, size), defaultdict(list), Table("Pipeline")
    for _ in range(rounds):  # interleaved, so that background load affects all equally
        for contender in contenders:
            runs[contender.name].append(measure_round(contender, cases))
    medians = {
        name: {title: median(run[title] for run in rows) for title in rows[0]}
        for name, rows in runs.items()
    }
    for name, values in medians.items():
        cells = {title: f"{v:,.0f}" if v >= 100 else f"{v:.2f}" for title, v in values.items()}
        if name != _BASELINE and (baseline := medians.get(_BASELINE)):
            for title in _THROUGHPUT_TITLES.values():
                cells[title] += f" ({values[title] / baseline[title]:.1f}x)"
            cells[_SENTENCE_TITLE] += (
                f" ({baseline[_SENTENCE_TITLE] / values[_SENTENCE_TITLE]:.1f}x)"
            )
        table.add_cells(name, cells)
    return table
