"""Scores pipelines against gold entities and against a teacher, by character offsets."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import ceil
from pathlib import Path

import spacy
from spacy.scorer import PRFScore
from spacy.tokens import DocBin

from conll_ner.corpus.formats import read_articles
from conll_ner.runtime.errors import UserError

from ..table import Table
from ..texts import Entities, render_article
from .annotations import TOKEN_ATTRIBUTES, extract_annotations
from .contender import Contender

# The labels of CoNLL-2003, OntoNotes and WNUT 2017 that count as each class.
LABELS_BY_CLASS = {
    "People": ("PER", "PERSON", "person"),
    "Organizations": ("ORG", "corporation", "group"),
    "Locations": ("LOC", "GPE", "FAC", "location"),
}
_CLASS_BY_LABEL = {label: name for name, labels in LABELS_BY_CLASS.items() for label in labels}
# OntoNotes includes these affixes in a name, and the other corpora do not.
_NAME = re.compile(r"(?:the\s+)?(.+?)(?:['’]s?)?", re.IGNORECASE | re.DOTALL)

GOLD_METHOD = (
    "".join(f"{name}: {', '.join(labels)}. " for name, labels in LABELS_BY_CLASS.items())
    + "Other labels are ignored. An initial `the` and a final `'s` are not part of a name."
)


def normalize_entities(text: str, entities: Iterable[tuple[int, int, str]]) -> Entities:
    """Return the `entities` of `text` that `GOLD_METHOD` counts, each with its class."""
    return {
        (*match.span(1), _CLASS_BY_LABEL[label])
        for start, end, label in entities
        if label in _CLASS_BY_LABEL and (match := _NAME.fullmatch(text, start, end))
    }


def score_gold(contenders: Sequence[Contender], file: Path, size: float) -> Table:
    """Return the F1 of each class in the annotated `file`, as text with natural spacing."""
    articles, table = read_articles(file), Table(f"F1 on {file.parent.name}/{file.name}")
    rendered = list(map(render_article, articles[: ceil(size * len(articles))]))
    gold = [normalize_entities(text, entities) for text, entities in rendered]
    if not any(gold):
        raise UserError(
            f"{file} has no entity with one of the labels {', '.join(_CLASS_BY_LABEL)}."
        )
    texts = [text for text, _ in rendered]
    for contender in contenders:
        scores = {name: PRFScore() for name in LABELS_BY_CLASS}
        results = contender.run_task("annotate", texts)
        for text, result, expected in zip(texts, results, gold, strict=True):
            predicted = normalize_entities(text, result["Entities"])
            for name, score in scores.items():
                score.score_set(*({e for e in s if e[2] == name} for s in (predicted, expected)))
        scores["All"] = sum(scores.values(), PRFScore())
        table.add_cells(contender.name, {n: f"{100 * s.fscore:.1f}" for n, s in scores.items()})
    return table


def score_agreement(contenders: Sequence[Contender], file: Path, size: float) -> Table:
    """Return the agreement with each kind of annotation that the DocBin `file` has."""
    docs = list(DocBin().from_disk(file).get_docs(spacy.blank("en").vocab))
    docs, table = docs[: ceil(size * len(docs))], Table("Against the teacher")
    gold = list(map(extract_annotations, docs))
    for contender in contenders:
        scores = defaultdict[str, PRFScore](PRFScore)
        results = contender.run_task("annotate", [doc.text for doc in docs])
        for result, expected in zip(results, gold, strict=True):
            for title, items in expected.items():
                scores[title].score_set(set(map(tuple, result.get(title, ()))), set(items))
        cells = {
            title: f"{100 * (score.recall if title in TOKEN_ATTRIBUTES else score.fscore):.1f}"
            for title, score in scores.items()
            if score.tp + score.fn
        }
        table.add_cells(contender.name, cells)
    return table
