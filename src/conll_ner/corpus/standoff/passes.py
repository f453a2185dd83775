"""Detects an annotation in one pass per label, and the texts that lack a pass."""

from collections.abc import Iterable, Sequence

from ...runtime.annotations import LabeledSpan
from ..overlaps import SpanIndex
from .annotation import NO_LABEL, Annotation, Status


class LabelPasses:
    """The passes over a corpus. An export does not record which labels a pass offered.

    Labels that share a record are from one pass, and form a group. Several groups are several
    passes if, in most texts whose records differ, the records have different groups.
    """

    def __init__(self, annotations_by_text: Iterable[Sequence[Annotation]]) -> None:
        all_passes = list(map(_select_passes, annotations_by_text))
        self._group_by_label: dict[str, frozenset[str]] = {}
        for labels in {_get_labels(a) for passes in all_passes for a in passes}:
            group = labels.union(*(self._group_by_label.get(label, ()) for label in labels))
            self._group_by_label |= dict.fromkeys(group, group)
        all_labeled = ([a for a in passes if _get_labels(a)] for passes in all_passes)
        group_counts = [
            1 if _is_relabeling(passes) else self._count_groups(passes)
            for passes in all_labeled
            if any(annotation.spans != passes[0].spans for annotation in passes)
        ]
        is_per_label = 2 * sum(count > 1 for count in group_counts) > len(group_counts)
        self._pass_count = max(group_counts) if is_per_label else 1

    def lacks_pass(self, annotations: Sequence[Annotation]) -> bool:
        """Return whether `annotations`, which are those of one text, omit a group of labels."""
        if self._pass_count == 1 or not (passes := _select_passes(annotations)):
            return False
        if any(a.is_complete and not _is_label_pass(a) for a in annotations):
            return False
        empty_count = sum(not _get_labels(annotation) for annotation in passes)
        return self._count_groups(passes) + empty_count < self._pass_count

    def _count_groups(self, passes: list[Annotation]) -> int:
        return len({self._group_by_label[label] for a in passes for label in _get_labels(a)})


def _is_label_pass(annotation: Annotation) -> bool:
    is_submitted = annotation.status == Status.SUBMITTED
    return annotation.has_empty_passes and annotation.is_complete and is_submitted


def _select_passes(annotations: Sequence[Annotation]) -> list[Annotation]:
    return list(filter(_is_label_pass, annotations))


def _get_labels(annotation: Annotation) -> frozenset[str]:
    return frozenset(span.label for span in annotation.spans) - {NO_LABEL}


def _is_relabeling(passes: list[Annotation]) -> bool:
    """Return whether the last of `passes` relabels a span of the first, as a correction does."""
    first, last = passes[0], passes[-1]
    index = SpanIndex(LabeledSpan(*span[:3]) for span in first.spans)
    is_disjoint = _get_labels(first).isdisjoint(_get_labels(last))
    return is_disjoint and all(index.overlaps(LabeledSpan(*span[:3])) for span in last.spans)
