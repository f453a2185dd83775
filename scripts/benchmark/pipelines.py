"""Times whole spaCy pipelines side by side, in one process."""

from functools import partial
from statistics import median
from typing import Annotated

from spacy.language import Language
from typer import Argument

from conll_ner.pipelines import load_pipeline

from .table import Table
from .texts import NewsFile, Size, count_words, read_news, split_sentences, take_words
from .timing import time_interleaved

Models = Annotated[list[str], Argument(help="Names or paths. The factors compare with the first.")]
_ROUND_COUNT, _ROUND_WORDS, _SENTENCE_COUNT = 5, 20_000, 200


def time_pipelines(news: NewsFile, models: Models, size: Size = 1) -> None:
    """Time MODELS, with all their pipes, on articles, on short messages and on one sentence."""
    pipelines, articles = {model: load_pipeline(model) for model in models}, iter(read_news(news))
    warm_up, *rounds = (take_words(articles, size * _ROUND_WORDS) for _ in range(1 + _ROUND_COUNT))
    sentences = split_sentences(articles, 18, 28)
    messages = [take_words(sentences, size * _ROUND_WORDS / 4) for _ in range(_ROUND_COUNT)]
    sentence_texts = take_words(sentences, size * _SENTENCE_COUNT * 23)
    for nlp in pipelines.values():
        _consume_docs(nlp, warm_up), nlp(sentence_texts[0])

    table = Table("Median")
    for column, batches in (("Articles, words/s", rounds), ("Short messages, words/s", messages)):
        tasks = {n: [partial(_consume_docs, p, b) for b in batches] for n, p in pipelines.items()}
        speeds = {
            name: median(count_words(batch) / s for batch, s in zip(batches, times, strict=True))
            for name, times in time_interleaved(tasks).items()
        }
        for name, speed in speeds.items():
            table.add_cells(name, {column: f"{speed:,.0f} ({speed / speeds[models[0]]:.2f}x)"})
    latencies = {}
    for name, nlp in pipelines.items():  # not interleaved: each would evict the others' weights
        calls = {name: [partial(nlp, text) for text in sentence_texts]}
        latencies[name] = 1000 * median(time_interleaved(calls)[name])
        factor = latencies[models[0]] / latencies[name]
        table.add_cells(name, {"One sentence, ms": f"{latencies[name]:.2f} ({factor:.2f}x)"})
    print(table)


def _consume_docs(nlp: Language, texts: list[str]) -> int:
    return sum(1 for _ in nlp.pipe(texts))
