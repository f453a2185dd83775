"""Converts the offsets of a file's annotations to code points, and validates them."""

from collections import Counter
from collections.abc import Sequence

from ...runtime.errors import quote_value
from ..input_file import InputError, InputFile
from ..tag_names import name_numbered_labels
from .annotation import NO_LABEL, Annotation, OffsetSpan, Status, Unit
from .boundaries import count_loose_edges, cuts_word, describe_coverage, fits_text, is_inside_word
from .conventions import EXACT_REMEDY, Reading, find_convention_error, parse_convention
from .units import UNIT_DESCRIPTIONS, convert_spans

_CUT_WORD_NOTE = (
    "Skipped a span that cuts a word, and left its tokens unannotated. If parts of words are "
    "entities, convert with --offsets exact"
)

_Candidates = dict[Unit, Sequence[OffsetSpan]]  # the format's own unit is first


def validate_annotations(file: InputFile, annotations: list[Annotation]) -> list[Annotation]:
    """Return `annotations` with trimmed spans in code points. Invalid ones are marked as such."""
    convention = parse_convention(file.options.offsets)
    all_spans = [convention.shift_spans(annotation.spans) for annotation in annotations]
    readings = list(zip(annotations, all_spans, strict=True))
    if convention.unit or convention.is_exact:
        readings = [(a, convert_spans(a.text, s, convention.unit or a.unit)) for a, s in readings]
    else:
        readings = _infer_units(file, readings)
    if not convention.is_exact and (convention_error := find_convention_error(file, readings)):
        if len(annotations) > 1:  # even the spans that seem to fit are wrong, so none is skipped
            raise convention_error
        file.invalid_records.append(convention_error)
        return [annotations[0]._replace(spans=(), status=Status.INVALID)]
    names = name_numbered_labels(file, {s.label: a.line for a in annotations for s in a.spans})
    validated = []
    for annotation, spans in readings:
        try:
            _check_spans(file, annotation, spans, convention.is_exact)
        except InputError as error:
            file.invalid_records.append(error)
            validated.append(annotation._replace(spans=(), status=Status.INVALID))
        else:
            if not convention.is_exact:
                spans = [_unlabel_cut_span(file, annotation, span) for span in spans]
            spans = [_trim_span(file, annotation, span, names) for span in spans]
            validated.append(annotation._replace(spans=spans))
    return validated


def _infer_units(file: InputFile, readings: list[Reading]) -> list[Reading]:
    """Convert each of `readings` from the unit that fits it best. The whole file decides a tie.

    One file can mix units, because a tool keeps the offsets of imported spans.
    """
    ambiguous: dict[int, tuple[_Candidates, dict[Unit, int]]] = {}
    gains: Counter[Unit] = Counter()
    for index, (annotation, spans) in enumerate(readings):
        if candidates := _list_candidates(annotation, spans):
            costs = {unit: _count_misfits(annotation.text, s) for unit, s in candidates.items()}
            gains.update({unit: costs[annotation.unit] - cost for unit, cost in costs.items()})
            ambiguous[index] = candidates, costs
    converted = list(readings)
    for index, (candidates, costs) in ambiguous.items():
        annotation = readings[index][0]
        ranks = {
            unit: (costs[unit], -gains[unit], _count_weak_misfits(annotation, spans))
            for unit, spans in candidates.items()
        }
        unit = min(ranks, key=ranks.__getitem__)
        converted[index] = annotation, candidates[unit]
        if candidates[unit] != candidates[annotation.unit]:
            file.add_note(f"Repaired: the offsets count {UNIT_DESCRIPTIONS[unit]}", annotation.line)
    return converted


def _list_candidates(annotation: Annotation, spans: Sequence[OffsetSpan]) -> _Candidates:
    """Return `spans` as each plausible unit reads them, or {} if they need no conversion."""
    text = annotation.text
    if not spans or (text.isascii() and "\n" not in text):
        return {}
    units = [annotation.unit, Unit.CHARACTERS, Unit.UTF16, Unit.COMPOSED]
    if all(span.text is not None for span in spans):
        if all(fits_text(text, span) for span in spans):
            return {}
        # Without quoted texts, these would fit by chance.
        units += [Unit.GRAPHEMES, Unit.CRLF, Unit.COMPOSED_UTF16]
    elif annotation.unit == Unit.UTF16:
        units += [Unit.GRAPHEMES, Unit.COMPOSED_UTF16]  # the first is a project setting of doccano
    candidates = {unit: convert_spans(text, spans, unit) for unit in dict.fromkeys(units)}
    return candidates if any(other != spans for other in candidates.values()) else {}


def _count_misfits(text: str, spans: Sequence[OffsetSpan]) -> int:
    """Count 1 for an offset inside a word, and more for a span that does not fit at all."""
    misfit_count = 0
    for span in spans:
        if not fits_text(text, span):
            misfit_count += 3
        elif span.text is None:
            misfit_count += is_inside_word(text, span.start) + is_inside_word(text, span.end)
            misfit_count += text[span.start].isspace() and text[span.end - 1].isspace()
    return misfit_count


def _count_weak_misfits(annotation: Annotation, spans: Sequence[OffsetSpan]) -> int:
    """Annotators select loose edges too, so these never overrule a unit that a format defines."""
    is_defined = annotation.unit != Unit.CHARACTERS
    return 0 if is_defined else sum(count_loose_edges(annotation.text, span) for span in spans)


def _check_spans(
    file: InputFile, annotation: Annotation, spans: Sequence[OffsetSpan], is_exact: bool
) -> None:
    text, cut_spans = annotation.text, []
    for span, original in zip(spans, annotation.spans, strict=True):
        if not fits_text(text, span):
            raise file.create_error(
                span.line or annotation.line,
                describe_coverage(text, span, original),
                "Count characters from 0 and end after the last one, or remove the span.",
            )
        if span.text is None and (cuts_word(text, span.start) or cuts_word(text, span.end)):
            cut_spans.append((span, original))
    for span, original in cut_spans if 2 * len(cut_spans) > len(spans) and not is_exact else []:
        covered = text[span.start : span.end]
        edges = ((span.start, covered[0]), (span.end, covered[-1]))
        # A part of one word can be an entity, but no annotator selects parts of two.
        is_displaced = all(cuts_word(text, i) or edge.isspace() for i, edge in edges)
        if " " in covered and (is_displaced or len(cut_spans) == len(spans) > 1):
            raise file.create_error(
                annotation.line,
                f"{describe_coverage(text, span, original)} Its spans cut words.",
                f"Export the text exactly as it was annotated. {EXACT_REMEDY}",
            )


def _is_suspect_cut(text: str, span: OffsetSpan) -> bool:
    """Return whether `span` cuts a word as a wrong offset does, and no quoted text confirms it.

    The first part of a compound, such as `Oslo` in `Oslofjord`, is not suspect.
    """
    is_short = text[span.start].isspace() or not is_inside_word(text, span.end + 1)
    is_cut = cuts_word(text, span.start) or (is_short and cuts_word(text, span.end))
    return is_cut and span.text is None


def _unlabel_cut_span(file: InputFile, annotation: Annotation, span: OffsetSpan) -> OffsetSpan:
    """Its offsets may be displaced, so neither the span nor the rest of its word is gold."""
    if span.is_rejected or not _is_suspect_cut(annotation.text, span):
        return span
    detail = f"{quote_value(annotation.text[span.start : span.end])} ({span.label})"
    file.add_note(_CUT_WORD_NOTE, span.line or annotation.line, detail)
    return span._replace(label=NO_LABEL)


def _trim_span(
    file: InputFile, annotation: Annotation, span: OffsetSpan, names: dict[str, str]
) -> OffsetSpan:
    start, end = span.start, span.end
    if (covered := annotation.text[start:end]) != covered.strip():
        line = span.line or annotation.line
        file.add_note("Repaired: trimmed whitespace from a span", line, quote_value(covered))
        start, end = end - len(covered.lstrip()), start + len(covered.rstrip())
    return OffsetSpan(start, end, names.get(span.label, span.label), None, span.is_rejected)
