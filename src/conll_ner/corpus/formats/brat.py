"""brat's standoff format: a text in NAME.txt, and its annotations in NAME.ann."""

import codecs
import re
from itertools import accumulate, pairwise
from pathlib import Path

from ...runtime.errors import quote_value
from ..input_file import InputError, InputFile
from ..standoff.annotation import NO_LABEL, Annotation, OffsetSpan, Status
from ..standoff.boundaries import fits_text

ANNOTATION_SUFFIX, TEXT_SUFFIX = ".ann", ".txt"

_FRAGMENT = r"\d{1,12} +\d{1,12}"
_TEXT_BOUND = re.compile(rf"T\S*\s+(\S+)\s+({_FRAGMENT}(?: *; *{_FRAGMENT})*)(?:[\t ](.*))?")
_OTHER_ANNOTATION = re.compile(r"([REAMN]\d+\S*|[#*]\S*)\s")


def matches_file(file: InputFile) -> bool:
    """Return whether `file` is a file of annotations."""
    return file.path.suffix.lower() == ANNOTATION_SUFFIX


def get_text_path(path: Path) -> Path:
    """Return the path of the text that the file `path` annotates."""
    lower, upper = (path.with_suffix(suffix) for suffix in (TEXT_SUFFIX, TEXT_SUFFIX.upper()))
    return upper if not lower.is_file() and upper.is_file() else lower


def read_file(file: InputFile) -> list[Annotation]:
    """Return the text-bound annotations of `file`. brat needs an empty file for a new text."""
    if not (text_path := get_text_path(file.path)).is_file():
        file.add_invalid_record(None, f"its text, {text_path.name}, is missing.", "Put it there.")
        return []
    text = file.read_verbatim(text_path)
    try:
        file.check_text(None, text)
    except InputError as error:
        file.invalid_records.append(error)
        return []
    spans = []
    for number, line in enumerate(file.text.split("\n"), start=1):
        if match := _TEXT_BOUND.fullmatch(line.lstrip()):
            spans += _parse_text_bound(file, number, text, match)
        elif _OTHER_ANNOTATION.match(line):
            if line.startswith("E"):
                file.add_note("The triggers of events are read as entities")
            file.add_note("Relations, events, attributes and notes are not read")
        elif line.strip():
            remedy = "Write an id, a tab, the label, start and end, a tab, and the covered text."
            file.add_invalid_record(number, f"{quote_value(line)} is not an annotation.", remedy)
    if file.invalid_records:
        return [Annotation(1, text, (), Status.INVALID)]
    status = Status.SUBMITTED if spans else Status.UNCONFIRMED
    return [Annotation(1, text, _discount_byte_order_mark(text_path, text, spans), status)]


def _parse_text_bound(
    file: InputFile, line: int, text: str, match: re.Match[str]
) -> list[OffsetSpan]:
    """brat splits a span at a line break. Fragments with words between them are no entity."""
    label, quoted_text = match[1], (match[3] or "").strip() or None
    fragments = sorted(tuple(map(int, fragment.split())) for fragment in match[2].split(";"))
    parts = [text[start:end] for start, end in fragments]
    if quoted_text == "".join(parts):  # some tools omit the space between fragments
        quoted_text = " ".join(parts)
    gaps = [text[end:start] for (_, end), (start, _) in pairwise(fragments)]
    if all(len(gap) <= 2 or gap.isspace() for gap in gaps):
        span = OffsetSpan(fragments[0][0], fragments[-1][1], label, quoted_text, line=line)
        # With converted line endings, the gaps are displaced, and validation repairs the span.
        if not any(map(str.strip, gaps)) or quoted_text not in (None, " ".join(parts)):
            return [span]
    message = "A span is discontinuous, so its tokens are unannotated"
    file.add_note(message, line, quote_value(quoted_text))
    offsets = accumulate((end - start + 1 for start, end in fragments), initial=0)  # in the quote
    return [
        OffsetSpan(start, end, NO_LABEL, quoted_text and quoted_text[a : b - 1], line=line)
        for (start, end), (a, b) in zip(fragments, pairwise(offsets), strict=True)
    ]


def _discount_byte_order_mark(path: Path, text: str, spans: list[OffsetSpan]) -> list[OffsetSpan]:
    """brat counts a byte order mark, but an editor may have added it after the annotation."""
    with path.open("rb") as handle:
        if handle.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            return spans
    shifted = [span._replace(start=span.start - 1, end=span.end - 1) for span in spans]
    return max(spans, shifted, key=lambda candidate: sum(fits_text(text, s) for s in candidate))
