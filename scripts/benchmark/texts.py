"""The benchmarks' input texts, and the arguments that select them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import srsly
from typer import Argument, Option

from conll_ner.corpus.articles import Article
from conll_ner.corpus.typography import infer_spaces
from conll_ner.runtime.errors import UserError

NewsFile = Annotated[Path, Argument(help='Gzipped JSONL of articles: {"text": ...}.')]
Size = Annotated[float, Option(min=0.0001, help="Scales the amount of input by this factor.")]
Entities = set[tuple[int, int, str]]  # start and end character offsets, and label


def read_news(path: Path) -> list[str]:
    """Return the articles in the `NewsFile` at `path`."""
    return [row["text"] for row in srsly.read_gzip_jsonl(path)]


def count_words(texts: Iterable[str]) -> int:
    """Return the number of whitespace-separated words in `texts`."""
    return sum(len(text.split()) for text in texts)


def split_sentences(texts: Iterable[str], min_words: int = 3, max_words: int = 40) -> Iterator[str]:
    """Yield the sentences of `texts` that have `min_words` to `max_words` words."""
    sentences = (s for text in texts for s in re.split(r"(?<=[.!?])\s+|\n+", text))
    return (s for s in sentences if min_words <= len(s.split()) <= max_words)


def take_words(texts: Iterator[str], word_count: float) -> list[str]:
    """Consume and return the first `texts` that have at least `word_count` words in total."""
    selected = []
    for text in texts:
        selected.append(text)
        if (word_count := word_count - len(text.split())) <= 0:
            return selected
    raise UserError("The news file has too little text. Use a larger file or a smaller --size.")


def render_article(
    article: Article, separator: str = "\n", markup: Iterable[tuple[str, str]] | None = None
) -> tuple[str, Entities]:
    """Return the text of `article` with natural spacing, and its entities.

    `separator` joins the sentences. `markup` has a prefix and a suffix for each token.
    """
    text, entities, affixes = "", set(), iter(markup or ())
    for sentence in article:
        offsets = []
        for word, space in zip(sentence.words, infer_spaces(sentence.words), strict=True):
            prefix, suffix = next(affixes, ("", ""))
            start = len(text) + len(prefix)
            offsets.append((start, start + len(word)))
            text += prefix + word + suffix + " " * space
        text = text.rstrip(" ") + separator
        entities |= {(offsets[s][0], offsets[e - 1][1], x) for s, e, x in sentence.entities or []}
    return text.rstrip(), entities
