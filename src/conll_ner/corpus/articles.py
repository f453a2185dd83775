"""What the annotation formats return: articles of annotated sentences."""

from dataclasses import dataclass
from typing import NamedTuple

from ..runtime.annotations import LabeledSpan


@dataclass(frozen=True, slots=True)
class Sentence:
    """A tokenized sentence or, with `spaces`, a whole raw text, which is alone in its article."""

    words: list[str]
    entities: list[LabeledSpan] | None
    pos: list[str] | None = None
    chunks: list[LabeledSpan] | None = None
    spaces: list[bool] | None = None
    unknown: tuple[int, ...] = ()  # the indices of the tokens without entity annotation
    nested: bool = False  # whether the corpus's entities may overlap


Article = list[Sentence]


class Counts(NamedTuple):
    articles: int
    tokens: int
    entities: int

    def __str__(self) -> str:
        return f"{self.articles:,} articles, {self.tokens:,} tokens, {self.entities:,} entities"


def count_articles(articles: list[Article]) -> Counts:
    """Count `articles`, their tokens and their entities."""
    sentences = [sentence for article in articles for sentence in article]
    token_count = sum(len(sentence.words) for sentence in sentences)
    entity_count = sum(len(sentence.entities or []) for sentence in sentences)
    return Counts(len(articles), token_count, entity_count)
