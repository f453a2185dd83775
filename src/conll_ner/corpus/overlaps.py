"""Finds and resolves spans that overlap."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from ..runtime.annotations import LabeledSpan
from ..runtime.errors import quote_value
from .input_file import InputFile, Line, describe_option


class SpanIndex:
    """Tests in logarithmic time whether a span overlaps any of `spans`."""

    def __init__(self, spans: Iterable[LabeledSpan]) -> None:
        ordered = sorted(spans)
        self._starts = [span.start for span in ordered]
        self._max_ends = [0, *accumulate((span.end for span in ordered), max)]

    def overlaps(self, span: LabeledSpan) -> bool:
        return self._max_ends[bisect_left(self._starts, span.end)] > span.start


def resolve_overlaps(
    file: InputFile, line: Line, spans: list[LabeledSpan], units: Sequence[str], separator: str = ""
) -> list[LabeledSpan]:
    """Apply --overlaps and --nested to `spans`, which index `units`: characters or words."""

    def describe_span(span: LabeledSpan) -> str:
        return f"{quote_value(separator.join(units[span.start : span.end]))} ({span.label})"

    distinct = list(dict.fromkeys(spans))
    if len(distinct) < len(spans):
        file.add_note("Removed a duplicate span", line)
    if file.options.nested:
        return distinct
    ordered = sorted(distinct)
    if all(a.end <= b.start for a, b in pairwise(ordered)):
        return ordered
    kept: list[LabeledSpan] = []
    for span in sorted(distinct, key=lambda span: (span.start - span.end, span.start)):
        index = bisect_left(kept, span)
        neighbors = kept[max(index - 1, 0) : index + 1]
        longer = next((s for s in neighbors if s.start < span.end and span.start < s.end), None)
        if longer is None:
            kept.insert(index, span)
        elif file.options.overlaps == "longest":
            file.add_note("Skipped a span that overlaps a longer one", line, describe_span(span))
        else:
            raise file.create_error(
                line,
                f"{describe_span(span)} overlaps {describe_span(longer)}, and a token can be in "
                "only one entity.",
                f"To keep the longer, {describe_option('overlaps', 'longest')}. "
                f"To learn both, {describe_option('nested', 'true')}.",
            )
    return kept
