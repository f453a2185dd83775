"""Runs a pipeline on a gold corpus, and scores it as `spacy evaluate` does."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

from spacy.scorer import Scorer, get_ner_prf
from spacy.training import Example

from ..pipelines import Pipeline
from ..runtime.errors import UserError
from .data import GoldCorpus, make_example

Scores = dict[str, Any]


@dataclass(frozen=True)
class Predictions:
    pipeline: Pipeline
    corpus: GoldCorpus
    tokens: str | None  # gold, raw, or None for the rule of `spacy evaluate`
    examples: list[Example]
    words_per_second: float

    def compute_scores(self) -> Scores:
        """Return spaCy's scores, with `speed` and `measured`."""
        scores = Scorer(self.pipeline.nlp).score(self.examples)
        if "ents_f" not in scores and any(eg.predicted.ents for eg in self.examples):
            scores |= get_ner_prf(self.examples)  # for a third-party pipe without a scorer
        if all(scores.get(key) is None for key in ("ents_f", "spans_chunks_f", "tag_acc")):
            raise UserError(
                f"Nothing to score: {self.corpus.path} has no entities, chunks or POS tags that "
                f"'{self.pipeline.name}' predicts."
            )
        provenance = self.pipeline.get_provenance(self.corpus.name, self.corpus.path)
        return scores | {"speed": self.words_per_second, "measured": provenance}


def predict_corpus(pipeline: Pipeline, corpus: GoldCorpus, tokens: str | None) -> Predictions:
    """Run `pipeline` on `corpus`. The speed includes creating the Docs, but not a warm-up call."""
    nlp = pipeline.nlp
    references = corpus.load_references(nlp, tokens)
    nlp(references[0][:20].text)
    start_time = perf_counter()
    examples = [make_example(nlp, reference, tokens) for reference in references]
    for example, doc in zip(examples, nlp.pipe(eg.predicted for eg in examples), strict=True):
        example.predicted = doc
    seconds = perf_counter() - start_time
    word_count = sum(not token.is_space for reference in references for token in reference)
    return Predictions(pipeline, corpus, tokens, examples, word_count / seconds)


def format_label_rows(scores: Scores, key: str) -> list[tuple[str, ...]]:
    """Return P, R and F1 in percent for each label of `key` (`ents`, `spans_chunks`), then all."""
    overall = {metric: scores[f"{key}_{metric}"] for metric in "prf"}
    rows = [*sorted(scores[f"{key}_per_type"].items()), ("all", overall)]
    return [(label, *(f"{100 * row[metric]:.2f}" for metric in "prf")) for label, row in rows]
