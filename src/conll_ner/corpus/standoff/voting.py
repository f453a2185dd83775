"""Resolves the disagreements between the annotators of one text, and measures their agreement."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...runtime.annotations import LabeledSpan
from ..overlaps import SpanIndex
from .annotation import NO_LABEL


class Ballot(NamedTuple):
    """One annotator's labeled spans in a text."""

    spans: set[LabeledSpan]
    rejected: set[LabeledSpan]
    labels: Container[str] | None  # those whose omission is a vote against a span; None is all


class Tally(NamedTuple):
    """The indices of the ballots for and against a span. The others abstain."""

    supporters: list[int]
    opponents: list[int]


@dataclass
class Agreement:
    """The F1 of exact spans between two annotators, pooled over all pairs, for each label."""

    matched: Counter[str] = field(default_factory=Counter)
    compared: Counter[str] = field(default_factory=Counter)
    span_counts: Counter[str] = field(default_factory=Counter)
    disputed_counts: Counter[str] = field(default_factory=Counter)

    def add_tallies(self, tallies: dict[LabeledSpan, Tally]) -> None:
        for span, (supporters, opponents) in tallies.items():
            if other_count := len(supporters) + len(opponents) - 1:
                self.matched[span.label] += len(supporters) * (len(supporters) - 1)
                self.compared[span.label] += len(supporters) * other_count
                self.span_counts[span.label] += 1
                self.disputed_counts[span.label] += bool(opponents)

    def format_lines(self) -> list[str]:
        return [
            f"Agreement between annotators on {label}: F1 {self.matched[label] / count:.1%}, with "
            f"{self.disputed_counts[label]:,} of {self.span_counts[label]:,} spans in conflict"
            for label, count in sorted(self.compared.items())
        ]


def count_votes(ballots: Sequence[Ballot], nested: bool) -> dict[LabeledSpan, Tally]:
    """Return the tally of each span in `ballots`, from left to right."""
    spans = sorted({span for ballot in ballots for span in ballot.spans})
    tallies = {span: Tally([], []) for span in spans}
    for index, ballot in enumerate(ballots):
        relabeled = set() if nested else {span[:2] for span in ballot.spans}
        for span, tally in tallies.items():
            is_in_scope = ballot.labels is None or span.label in ballot.labels
            if span in ballot.spans:
                tally.supporters.append(index)
            elif is_in_scope or span in ballot.rejected or span[:2] in relabeled:
                tally.opponents.append(index)
    return tallies


def elect_spans(
    ballots: Sequence[Ballot], tallies: dict[LabeledSpan, Tally], is_chronological: bool
) -> list[LabeledSpan]:
    """Return the spans that have a majority, and with `NO_LABEL` those that stay undecided.

    The last ballot decides a tie if `is_chronological`. Otherwise a tied span is kept, since
    missing an entity is the usual mistake, unless an opponent rejected it or has a competing span.
    """
    distinctive = [
        SpanIndex(span for span in ballot.spans if len(tallies[span].supporters) < len(ballots))
        for ballot in ballots
    ]
    elected, undecided, defeated = list[LabeledSpan](), list[LabeledSpan](), list[LabeledSpan]()
    for span, (supporters, opponents) in tallies.items():
        if len(supporters) != len(opponents):
            is_elected = len(supporters) > len(opponents)
        elif is_chronological:
            is_elected = supporters[-1] > opponents[-1]
        elif any(distinctive[i].overlaps(span) or span in ballots[i].rejected for i in opponents):
            undecided.append(span)
            continue
        else:
            is_elected = True
        (elected if is_elected else defeated).append(span)
    elected_index = SpanIndex(elected)
    for span in defeated:  # most annotators may see an entity there, each with other boundaries
        marking_count = sum(index.overlaps(span) for index in distinctive)
        if 2 * marking_count > len(ballots) and not elected_index.overlaps(span):
            undecided.append(span)
    return elected + [span._replace(label=NO_LABEL) for span in undecided]
