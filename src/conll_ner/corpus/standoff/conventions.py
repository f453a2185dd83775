"""Offset conventions: parses --offsets, and detects a file that follows another convention."""

from collections.abc import Sequence
from typing import NamedTuple

from ...runtime.errors import UserError, quote_value
from ..input_file import InputError, InputFile
from .annotation import Annotation, OffsetSpan, Unit
from .boundaries import count_loose_edges, cuts_word, describe_coverage, fits_text
from .units import UNIT_DESCRIPTIONS, convert_spans

EXACT_REMEDY = "If the offsets are correct, convert with --offsets exact."

_FLAGS = ("from-1", "inclusive", "exact")
_MAX_SHIFT = 10  # characters
_SAMPLE_SIZE = 100  # annotations with a misfit, on which each convention is tried first
_MIN_CUT_COUNT = 3

Reading = tuple[Annotation, Sequence[OffsetSpan]]  # with its spans in code points


class Convention(NamedTuple):
    unit: Unit | None = None  # None is inferred
    origin: int = 0  # the offset of the first character
    is_inclusive: bool = False
    is_exact: bool = False  # no unit is inferred, and spans may cut words

    def shift_spans(self, spans: Sequence[OffsetSpan]) -> Sequence[OffsetSpan]:
        """Return `spans` with offsets from 0 and exclusive ends."""
        if not (self.origin or self.is_inclusive):
            return spans
        end_shift = self.is_inclusive - self.origin
        return [s._replace(start=s.start - self.origin, end=s.end + end_shift) for s in spans]


_ALTERNATIVES = [
    *(
        Convention(unit, origin, is_inclusive)
        for unit in (None, Unit.BYTES, Unit.UTF16)
        for origin in (0, 1)
        for is_inclusive in (False, True)
    ),
    *(Convention(origin=n) for n in range(-_MAX_SHIFT, _MAX_SHIFT + 1) if n not in (0, 1)),
]


def parse_convention(option: str | None) -> Convention:
    """Return the convention that `option`, the value of --offsets, names."""
    names = [name.strip().lower() for name in option.split(",")] if option else []
    units = [name for name in names if name not in _FLAGS]
    if len(units) > 1 or not set(units) <= set(Unit):
        raise UserError(
            f"--offsets is {quote_value(option)}. Give at most one of {', '.join(Unit)}, and any "
            f"of {', '.join(_FLAGS)}, separated by commas."
        )
    unit = Unit(units[0]) if units else None
    return Convention(unit, int("from-1" in names), "inclusive" in names, "exact" in names)


def find_convention_error(file: InputFile, readings: list[Reading]) -> InputError | None:
    """Return an error if the offsets of `readings` are wrong systematically."""
    misfits = [(a, spans) for a, spans in readings if any(_count_faults(a.text, s) for s in spans)]
    if not misfits:
        return None
    sample = misfits[:: 1 + len(misfits) // _SAMPLE_SIZE]
    plausible = (c for c in _ALTERNATIVES if _score_convention(c, sample))
    scores = {convention: _score_convention(convention, readings) for convention in plausible}
    if any(scores.values()):
        cause, remedy = _describe_convention(max(scores, key=scores.__getitem__))
    else:
        starts = [(a.text, s) for a, spans in readings for s in spans if s.text is None]
        cut_count = sum(cuts_word(text, span.start) for text, span in starts)
        if cut_count < _MIN_CUT_COUNT or 4 * cut_count <= len(starts):
            return None
        cause = f"{cut_count:,} of {len(starts):,} spans start inside a word"
        remedy = "Export the texts exactly as they were annotated."
    annotation, spans = misfits[0]
    pairs = zip(spans, annotation.spans, strict=True)
    span, original = next(pair for pair in pairs if _count_faults(annotation.text, pair[0]))
    return file.create_error(
        span.line or annotation.line,
        f"{describe_coverage(annotation.text, span, original)} {cause}.",
        f"{remedy} {EXACT_REMEDY}" if span.text is None else remedy,
    )


def _count_faults(text: str, span: OffsetSpan) -> int:
    """Return how many of the two offsets of `span` are suspect. A quoted text confirms both."""
    if not fits_text(text, span):
        return 2
    return cuts_word(text, span.start) + cuts_word(text, span.end) if span.text is None else 0


def _score_convention(convention: Convention, readings: list[Reading]) -> int:
    """Return the number of faults that `convention` removes, or 0 if chance could explain them."""
    removed_count = remaining_count = added_count = 0
    for annotation, spans in readings:
        text, shifted = annotation.text, convention.shift_spans(annotation.spans)
        converted = convert_spans(text, shifted, convention.unit or annotation.unit)
        for span, alternative in zip(spans, converted, strict=True):
            if alternative == span:
                continue
            fault_count = _count_faults(text, span)
            is_loose = span.text is None and count_loose_edges(text, alternative)
            if not (is_loose or _count_faults(text, alternative)):
                removed_count += fault_count
            elif fault_count:
                remaining_count += fault_count
            else:
                added_count += 1
    is_explained = removed_count >= max(2, remaining_count) and removed_count > 2 * added_count
    return removed_count if is_explained else 0


def _describe_convention(convention: Convention) -> tuple[str, str]:
    """Return the cause and the remedy for a file that follows `convention`."""
    unit, origin = convention.unit, convention.origin
    if origin not in (0, 1):
        return (
            f"The offsets are shifted by {origin:+} characters",
            "Export the texts exactly as they were annotated, or correct the offsets.",
        )
    traits: dict[str, str] = {unit: f"count {UNIT_DESCRIPTIONS[unit]}"} if unit else {}
    if origin:
        traits["from-1"] = "count from 1"
    if convention.is_inclusive:
        traits["inclusive"] = "have inclusive ends"
    if not traits:
        return "The offsets count from 0 and have exclusive ends", "Convert without --offsets."
    alternative = ", or add 1 to each end" * (list(traits) == ["inclusive"])
    remedy = f"Convert with --offsets {','.join(traits)}{alternative}."
    return f"The offsets {' and '.join(traits.values())}", remedy
