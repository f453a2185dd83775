"""Scores a pipeline on untokenized text, by exact character offsets."""

import random
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle
from math import ceil
from pathlib import Path
from typing import Annotated

import numpy as np
import spacy
from spacy.scorer import PRFScore
from spacy.tokens import Doc
from typer import Argument

from conll_ner.corpus.articles import Article
from conll_ner.corpus.formats import read_articles
from conll_ner.corpus.typography import curl_quotes
from conll_ner.runtime.calibration import compute_calibration_error

from .table import Table
from .texts import Entities, Size, render_article
from .timing import read_peak_megabytes, time_task

Model = Annotated[str, Argument(help="A pipeline's package name or directory.")]
ColumnFile = Annotated[Path, Argument(help="Annotated articles, such as eng.testb.")]
MARKUP = {  # the prefix and the suffix
    "HTML tags": ("<b>", "</b>"),
    "Markdown links": ("[", "](https://example.com/page)"),
    "Markdown emphasis": ("**", "**"),
    "Wiki links": ("[[", "]]"),
    "Footnote marks": ("", "[1]"),
}


def wrap_lines(text: str) -> str:
    """Wrap `text` at 72 columns. Only spaces become line breaks, so offsets stay valid."""
    fill = partial(textwrap.fill, width=72, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(fill, text.split("\n")))


def curl_text_quotes(text: str) -> str:
    """Replace the straight quotes in each line of `text` with curly ones."""
    lines = (re.findall(r'"|[^"]+', line) for line in text.split("\n"))
    return "\n".join("".join(curl_quotes(parts)) for parts in lines)


FORMS: dict[str, tuple[str, Callable[[str], str]]] = {  # the sentence separator and the transform
    "One sentence per line": ("\n", str),
    "The same, curly quotes": ("\n", curl_text_quotes),
    "No line breaks": (" ", str),
    "Each sentence wrapped at 72": ("\n", wrap_lines),
    "Running text wrapped at 72": (" ", wrap_lines),
    "Lower case": ("\n", str.lower),
    "Upper case": ("\n", str.upper),
}


def mark_entities(article: Article, prefix: str, suffix: str) -> Iterator[tuple[str, str]]:
    """Yield the affixes of each token that enclose every entity of `article`."""
    for sentence in article:
        spans = sentence.entities or []
        starts, ends = {span[0] for span in spans}, {span[1] for span in spans}
        for i in range(len(sentence.words)):
            yield prefix * (i in starts), suffix * (i + 1 in ends)


def mark_random_words(article: Article, prefix: str, suffix: str) -> Iterator[tuple[str, str]]:
    """Yield the affixes of each token that enclose a tenth of the words, seeded by `article`."""
    words = [word for sentence in article for word in sentence.words]
    rng = random.Random(" ".join(words))
    for word in words:
        yield (prefix, suffix) if word[0].isalnum() and rng.random() < 0.1 else ("", "")


def score_entities(docs: Iterable[Doc], gold: Iterable[Entities]) -> dict[str, str]:
    """Return the table cells for the entities of `docs`."""
    score, confidences, correct = PRFScore(), list[float](), []
    for doc, expected in zip(docs, gold, strict=True):
        predicted = {(e.start_char, e.end_char, e.label_): e._.score for e in doc.ents}
        score.score_set(set(predicted), expected)
        confidences.extend(predicted.values())
        correct += [entity in expected for entity in predicted]
    error = compute_calibration_error(np.array(confidences), np.array(correct))
    cells = {"Recall": f"{100 * score.recall:.2f}", "F1": f"{100 * score.fscore:.2f}"}
    return cells | {"Calibration error": f"{error:.3f}"}


def score_real_text(model: Model, file: ColumnFile, size: Size = 1) -> None:
    """Score a pipeline on natural spacing, line wrapping, casing and markup."""
    nlp, articles = spacy.load(model), read_articles(file)
    articles = articles[: ceil(size * len(articles))]
    forms, markup = Table("Form"), Table("Markup")
    for name, (separator, transform) in FORMS.items():
        texts, gold = zip(*(render_article(a, separator) for a in articles), strict=True)
        forms.add_cells(name, score_entities(nlp.pipe(map(transform, texts)), gold))
    markup.add_cells("None", forms.rows["One sentence per line"])
    for scope, mark in (("every entity", mark_entities), ("a tenth of words", mark_random_words)):
        for name, affixes in MARKUP.items():
            rendered = (render_article(a, markup=mark(a, *affixes)) for a in articles)
            texts, gold = zip(*rendered, strict=True)
            markup.add_cells(f"{name}, {scope}", score_entities(nlp.pipe(texts), gold))
    print(forms, markup, sep="\n")


def time_long_text(model: Model, file: ColumnFile, characters: int) -> None:
    """Time one text of CHARACTERS characters, which repeats the articles of FILE."""
    nlp, rendered = spacy.load(model), cycle(map(render_article, read_articles(file)))
    text, gold, docs, table = "", set(), [], Table("Characters")
    while len(text) < characters:
        article, entities = next(rendered)
        gold |= {(len(text) + start, len(text) + end, label) for start, end, label in entities}
        text += article + "\n\n"
    nlp(text[:5000])
    seconds = time_task(lambda: docs.append(nlp(text[:characters])))
    cells = {"Seconds": f"{seconds:.1f}", "Peak, MB": f"{read_peak_megabytes():,.0f}"}
    cells |= score_entities(docs, [{entity for entity in gold if entity[1] <= characters}])
    table.add_cells(f"{characters:,}", {"Tokens": f"{len(docs[0]):,}"} | cells)
    print(table)
