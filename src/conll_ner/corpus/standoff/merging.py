"""Merges all the annotations of one text into one document."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...runtime.annotations import LabeledSpan
from ...runtime.errors import quote_value
from ..input_file import InputError, InputFile, Line
from ..overlaps import SpanIndex, resolve_overlaps
from .annotation import NO_LABEL, Annotation, Status
from .passes import LabelPasses
from .voting import Agreement, Ballot, Tally, count_votes, elect_spans

_UNCONFIRMED_NOTE = (
    "Skipped a text without spans, which may be unannotated. If each was reviewed, convert with "
    "--empty keep"
)
_PREDICTED_NOTE = (
    "Skipped a text that has only predictions. To train on them, convert with --accept-predictions"
)
_MISSING_PASS_NOTE = (
    "Each pass has its own labels, and a text lacks a pass, so only its spans are annotated. If it "
    "has no other entities, convert with --empty keep"
)


class Version(NamedTuple):
    """A validated annotation, and the file that it is from."""

    file: InputFile
    annotation: Annotation

    @property
    def annotator(self) -> str:
        return self.annotation.annotator or str(self.file.path)


class MergedText(NamedTuple):
    file: InputFile
    line: Line
    text: str
    entities: list[LabeledSpan]
    unknown: list[LabeledSpan]  # where no entity covers them, these tokens are unannotated


class _Merger:
    """Merges texts, and accumulates the agreement of their annotators."""

    def __init__(self, versions: Sequence[Version]) -> None:
        self.agreement = Agreement()
        self._used_labels: dict[str, set[str]] = defaultdict(set)
        for version in versions:
            self._used_labels[version.annotator].update(s.label for s in version.annotation.spans)

    def merge_spans(self, versions: list[Version], status: Status) -> list[LabeledSpan]:
        """Return the spans of a text, as those of its `versions` that have `status` decide."""
        ordered = sorted(versions, key=lambda version: version.annotation.revision or ("", 0))
        deciding = [version for version in ordered if version.annotation.status == status]
        file, first = deciding[0]
        ballots = self._cast_ballots(ordered)
        tallies = all_tallies = count_votes(ballots, file.options.nested)
        if status >= Status.UNFINISHED:
            self.agreement.add_tallies(all_tallies)
        if len(deciding) < len(ordered):
            ballots = self._cast_ballots(deciding)
            tallies = count_votes(ballots, file.options.nested)
        if file.options.conflicts == "latest":
            spans = [s for s, (pro, con) in tallies.items() if pro[-1] > max(con, default=-1)]
        else:
            is_chronological = all(version.annotation.revision for version in deciding)
            spans = elect_spans(ballots, tallies, is_chronological)
        if file.options.conflicts == "refuse":
            for span, tally in tallies.items():
                if tally.opponents:
                    problem = f"the annotators disagree on {_describe_vote(first, span, tally)}."
                    raise file.create_error(first.line, problem, "Correct it in the tool.")
        _note_conflicts(deciding[0], all_tallies, set(spans))
        return spans + [s for v in deciding for s in _get_spans(v) if s.label == NO_LABEL]

    def _cast_ballots(self, versions: list[Version]) -> list[Ballot]:
        """Return a ballot for each annotator, ordered by their last versions."""
        ballots: dict[str, Ballot] = {}
        for version in versions:
            annotation, previous = version.annotation, ballots.pop(version.annotator, None)
            labels = self._used_labels[version.annotator] if annotation.is_pass else None
            ballot = Ballot(
                {span for span in _get_spans(version) if span.label != NO_LABEL},
                {LabeledSpan(*span[:3]) for span in annotation.spans if span.is_rejected},
                labels if annotation.is_complete else (),
            )
            if previous and annotation.is_pass:
                ballot = _add_pass(version, previous, ballot)
            ballots[version.annotator] = ballot
        return list(ballots.values())


def merge_versions(versions: Sequence[Version]) -> Iterator[MergedText]:
    """Yield each text that `versions` annotate, in the order of first occurrence."""
    groups: dict[str, list[Version]] = defaultdict(list)
    for version in versions:
        groups[version.annotation.text].append(version)
    merger = _Merger(versions if len(groups) < len(versions) else [])
    passes = LabelPasses([v.annotation for v in group] for group in groups.values())
    for text, group in groups.items():
        group = _drop_unedited_copies(group)
        status = max(version.annotation.status for version in group)
        min_status = min(status, Status.SUBMITTED)
        group = [version for version in group if version.annotation.status >= min_status]
        file, first = group[0]
        if not _admit_text(file, first, status):
            continue
        is_repeated = _is_repeated(group)
        if not is_repeated:
            message = "Merged the records or the several annotations of one text"
            file.add_note(message, first.line, f"{len(group)} annotations")
        try:
            spans = _get_spans(group[0]) if is_repeated else merger.merge_spans(group, status)
            entities = [span for span in spans if span.label != NO_LABEL]
            unknown = [span for span in spans if span.label == NO_LABEL]
            entities = resolve_overlaps(file, first.line, entities, text)
        except InputError as error:
            file.invalid_records.append(error)
            continue
        annotations = [version.annotation for version in group]
        if lacks_pass := file.options.empty != "keep" and passes.lacks_pass(annotations):
            file.add_note(_MISSING_PASS_NOTE, first.line)
        if lacks_pass or not any(annotation.is_complete for annotation in annotations):
            if not entities:
                continue
            unknown = [LabeledSpan(0, len(text), NO_LABEL)]
        for version in group if is_repeated else group[:1]:
            yield MergedText(file, version.annotation.line, text, entities, unknown)
    files = {version.file.path: version.file for version in versions}
    for message in merger.agreement.format_lines():
        for file in files.values():
            file.add_note(message)


def _drop_unedited_copies(group: list[Version]) -> list[Version]:
    """Return `group` without the copies of its predictions that opening the text created."""
    predictions = [a.spans for _, a in group if a.status == Status.PREDICTED]
    return [
        version
        for version in group
        if version.annotation.status != Status.UNFINISHED
        or version.annotation.spans not in predictions
    ]


def _admit_text(file: InputFile, annotation: Annotation, status: Status) -> bool:
    """Return whether a text whose highest status is `status` becomes a document, and note why."""
    line, options = annotation.line, file.options
    if not annotation.text.strip():
        file.add_note("Skipped an empty text", line)
        return False
    if status == Status.PREDICTED:
        message = "Model-labelled: read the predictions of a text that has no annotation"
        file.add_note(message if options.accept_predictions else _PREDICTED_NOTE, line)
        return options.accept_predictions
    if status in (Status.UNCONFIRMED, Status.ASSUMED_EMPTY) and options.empty != "keep":
        if status == Status.UNCONFIRMED or options.empty == "skip":
            file.add_note(_UNCONFIRMED_NOTE, line)
            return False
        message = "Read as having no entities. If it is unannotated, convert with --empty skip"
        file.add_note(message, line)
    if status == Status.UNFINISHED:
        file.add_note("No annotator has marked this text as finished, so it may lack spans", line)
    return status != Status.INVALID


def _is_repeated(group: list[Version]) -> bool:
    """Return whether `group` is one record, or copies of it in a file that names no annotator."""
    file, first = group[0]
    return len(group) == 1 or all(
        other_file is file and not other.annotator and other.spans == first.spans
        for other_file, other in group
    )


def _get_spans(version: Version) -> list[LabeledSpan]:
    return [LabeledSpan(*span[:3]) for span in version.annotation.spans if not span.is_rejected]


def _add_pass(version: Version, earlier: Ballot, later: Ballot) -> Ballot:
    """Return the union of one annotator's passes, without the spans that `later` corrects."""
    file, annotation = version
    by_label = defaultdict(list)
    for span in later.spans:
        by_label[span.label].append(span)
    indexes = {label: SpanIndex(spans) for label, spans in by_label.items()}
    relabeled = set() if file.options.nested else {span[:2] for span in later.spans}
    spans = set(later.spans)
    for span in sorted(earlier.spans - later.spans):
        is_moved = span.label in indexes and indexes[span.label].overlaps(span)
        if is_moved or span[:2] in relabeled or span in later.rejected:
            detail = _describe_span(annotation, span)
            file.add_note("Conflict: a later record replaces a span", annotation.line, detail)
        else:
            spans.add(span)
    labels = later.labels if annotation.is_complete else earlier.labels
    return Ballot(spans, (earlier.rejected | later.rejected) - spans, labels)


def _note_conflicts(
    version: Version, tallies: dict[LabeledSpan, Tally], merged: set[LabeledSpan]
) -> None:
    file, annotation = version
    for span, tally in tallies.items():
        if tally.opponents:
            is_undecided = span._replace(label=NO_LABEL) in merged
            outcome = "kept" if span in merged else "undecided" if is_undecided else "dropped"
            detail = f"{_describe_vote(annotation, span, tally)}: {outcome}"
            file.add_note("Conflict: the annotators disagree on a span", annotation.line, detail)


def _describe_span(annotation: Annotation, span: LabeledSpan) -> str:
    return f"{quote_value(annotation.text[span.start : span.end])} ({span.label})"


def _describe_vote(annotation: Annotation, span: LabeledSpan, tally: Tally) -> str:
    voter_count = len(tally.supporters) + len(tally.opponents)
    return f"{_describe_span(annotation, span)}, marked by {len(tally.supporters)} of {voter_count}"
