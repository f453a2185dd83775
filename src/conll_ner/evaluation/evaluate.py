"""Evaluates one pipeline on one corpus, as `conll-ner evaluate` does."""

from pathlib import Path
from typing import NamedTuple

from spacy.language import Language

from ..corpus.input_file import ReadOptions
from ..corpus.writing import format_column_lines
from ..files import stage_output
from ..pipelines import Pipeline, get_entity_predictors
from .analysis import ScoringOptions, analyze_entities, find_excluded_labels
from .data import GoldCorpus
from .matching import Matching, match_entities
from .open_ner import analyze_open_ner, configure_open_ner, get_scored_open_ner
from .scores import Predictions, Scores, predict_corpus
from .statistics import compare_f1


class Evaluation(NamedTuple):
    predictions: Predictions
    scores: Scores  # spaCy's, with `measured`, and with `analysis` if there are entities
    matching: Matching

    def write_predictions(self, path: Path) -> None:
        """Write each token with its gold and predicted tag to `path`, without nested entities."""
        groups = self.matching.select(lambda entity: entity.is_flat).group_by_doc()
        with stage_output(path) as staged, staged.open("w", encoding="utf-8", newline="\n") as file:
            for index, example in enumerate(self.predictions.examples):
                layers = ([(e.start, e.end, e.label) for e in group] for group in groups[index])
                for line in format_column_lines(example.reference, *layers):
                    file.write(f"{line}\n")


def get_read_options(nlp: Language) -> ReadOptions:
    """Return the options that read a corpus in the language of `nlp`, nested if `nlp` is."""
    is_nested = any(pipe.nested for pipe in get_entity_predictors(nlp).values())
    return ReadOptions(lang=nlp.lang, nested=is_nested or bool(get_scored_open_ner(nlp)))


def evaluate_pipeline(
    pipeline: Pipeline,
    corpus: GoldCorpus,
    options: ScoringOptions | None = None,
    baseline: Pipeline | None = None,
) -> Evaluation:
    """Score `pipeline` on `corpus`, and test its difference from `baseline`."""
    options = options or ScoringOptions()
    labels, label_map = options.labels, options.label_map
    with configure_open_ner(pipeline.nlp, corpus, labels, label_map):
        predictions = predict_corpus(pipeline, corpus, options.tokens)
        scores = predictions.compute_scores()
    if options.tokens or labels or label_map:
        scores["measured"]["model"] = None  # so that `package` rejects these as test scores
    matching = match_entities(predictions.examples, label_map)
    excluded = find_excluded_labels(predictions, matching, labels)
    matching = matching.select(lambda entity: entity.label not in excluded)
    if scores.get("ents_f") is not None:
        scores["analysis"] = analyze_entities(predictions, matching, excluded, options)
        scores["analysis"] |= analyze_open_ner(predictions, matching, label_map)
    if baseline and "analysis" in scores:
        with configure_open_ner(baseline.nlp, corpus, labels, label_map):
            other = predict_corpus(baseline, corpus, options.tokens)
        other_matching = match_entities(other.examples, label_map).select(
            lambda entity: entity.label in labels if labels else entity.label not in excluded
        )
        scores["against"] = compare_f1(matching, other_matching) | {
            "model": baseline.name,
            "speed": other.words_per_second,
            "analysis": analyze_entities(other, other_matching, excluded, options),
        }
    return Evaluation(predictions, scores, matching)
