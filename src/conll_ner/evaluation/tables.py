"""Formats scores as tables and sentences, for both the terminal and the report."""

from collections.abc import Iterator

from ..corpus.sources import CONLL2003
from .scores import Scores, format_label_rows

Table = list[tuple[str, ...]]  # the first row is the header

# The row titles for the entries of `analysis` that group the entities.
_GROUP_TITLES = {"nesting": "{}", "names": "{} in training", "types": "types {} in training"}


def format_title(scores: Scores) -> str:
    """Return the file and the corpus on which `scores` were measured."""
    return "{path} ({corpus})".format_map(scores["measured"])


def build_tables(scores: Scores) -> Iterator[Table]:
    """Yield the entity table and the chunk table, for those that `scores` has."""
    if analysis := scores.get("analysis"):
        rows = [*analysis["labels"].items(), ("all", analysis["all"])]
        if "marked" in analysis:
            rows.append(("all labels in the corpus", analysis["marked"]))
        for key, title in _GROUP_TITLES.items():
            rows += [(title.format(group), row) for group, row in analysis.get(key, {}).items()]
        if against := scores.get("against"):
            rows.append((f"all, by {against['model']}", against["analysis"]["all"]))
        body = [(name, f"{row['gold']:,}", *_format_prf(row)) for name, row in rows]
        yield [("Label", "Gold", "P", "R", "F1"), *body]
    if scores.get("spans_chunks_f") is not None:
        yield [("Chunk", "P", "R", "F1"), *format_label_rows(scores, "spans_chunks")]


def format_remarks(scores: Scores) -> Iterator[str]:
    """Yield the sentences that follow the tables, then those for the other corpora in `scores`."""
    if analysis := scores.get("analysis"):
        yield from _format_entity_remarks(analysis, scores["ents_f"])
    for name, key in (("Tag", "tag_acc"), ("Universal POS", "pos_acc")):
        if scores.get(key) is not None:
            yield f"{name} accuracy: {100 * scores[key]:.2f}"
    if scores["measured"]["corpus"] == CONLL2003 and scores.keys() & {"tag_acc", "spans_chunks_f"}:
        yield "CoNLL-2003's POS tags and chunks were made by a tagger, not by people."
    yield f"Speed: {scores['speed']:,.0f} words/s on {scores['measured']['device']}."
    yield from _format_comparison(scores)
    for name, other in scores.get("also", {}).items():
        if analysis := other.get("analysis"):
            yield "{}: P {}, R {}, F1 {}".format(name, *_format_prf(analysis["all"]))
            for group, row in analysis.get("types", {}).items():
                yield f"F1 on types {group} in training: {_format_prf(row)[-1]}"
            yield from _format_token_f1(analysis)
            yield from _format_comparison(other)


def _format_entity_remarks(analysis: Scores, spacy_f1: float) -> Iterator[str]:
    text = "gold tokens" if analysis["tokens"] == "gold" else "raw text"
    yield f"On {text}, by exact match. In parentheses: 95% intervals over {analysis['resampled']}."
    if analysis["left_out"]:
        yield f"Not scored: {', '.join(analysis['left_out'])}."
    if analysis["unmarked"]:
        yield (
            f"The corpus has no {', '.join(analysis['unmarked'])}, so each prediction is an error. "
            "--labels selects the labels to score, and --rename maps a label to the corpus's."
        )
    if "nesting" in analysis:
        yield f"Nested entities count. F1 on doc.ents alone: {100 * spacy_f1:.2f}."
    elif abs(spacy_f1 - analysis["all"]["f"]) > 5e-5:
        yield (
            f"spaCy's scorer gives F1 {100 * spacy_f1:.2f}: it neither selects nor renames labels, "
            "and expands a prediction to whole gold tokens."
        )
    yield from _format_token_f1(analysis)
    if unseen := analysis.get("unseen_types"):
        yield f"Unseen in training: {', '.join(unseen)}."
    yield f"Errors: {', '.join(f'{n:,} {kind}' for kind, n in analysis['errors'].items())}."
    if calibration := analysis["calibration"]:
        yield (
            f"Calibration error of the entities' scores: {calibration['error']:.4f}. Sampling "
            f"noise alone would give {calibration['noise']:.4f}."
        )


def _format_token_f1(analysis: Scores) -> Iterator[str]:
    if by_group := analysis.get("token_f"):
        parts = (f"{100 * f1:.2f} on {group} types" for group, f1 in by_group.items())
        yield f"Token F1: {', '.join(parts)}."


def _format_comparison(scores: Scores) -> Iterator[str]:
    if against := scores.get("against"):
        low, high = (100 * bound for bound in against["interval"])
        yield (
            f"Against {against['model']} ({against['speed']:,.0f} words/s): F1 "
            f"{100 * against['difference']:+.2f} ({low:+.2f} to {high:+.2f}), "
            f"p = {against['p_value']:.4f} by a paired randomization test."
        )


def _format_prf(row: Scores) -> list[str]:
    values = ((row[metric], *row[f"{metric}_interval"]) for metric in "prf")
    return [f"{100 * value:.2f} ({100 * low:.1f}-{100 * high:.1f})" for value, low, high in values]
