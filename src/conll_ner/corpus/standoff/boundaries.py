"""Measures how well the offsets of a span fit its text."""

from unicodedata import category, normalize

from ...runtime.errors import quote_value
from ...runtime.tokenization.characters import is_unspaced
from .annotation import OffsetSpan

_CLAUSE_PUNCTUATION = ",;:!?，。、；：！？"


def fits_text(text: str, span: OffsetSpan) -> bool:
    """Return whether `span` lies in `text`, and covers the text that it quotes, if any."""
    if not 0 <= span.start < span.end <= len(text):
        return False
    covered = text[span.start : span.end]
    if span.text is None or span.text == covered:
        return not covered.isspace()
    spellings = (span.text, span.text.replace("\\n", " "))  # Label Studio escapes line breaks
    words = normalize("NFC", covered).split()
    return bool(words) and words in (normalize("NFC", s).split() for s in spellings)


def is_inside_word(text: str, offset: int) -> bool:
    """Return whether `offset` is inside a word of a script that has spaces between words."""
    pair = text[offset - 1 : offset + 1] if offset > 0 else ""
    return len(pair) == 2 and all(category(c)[0] in "LMN" and not is_unspaced(c) for c in pair)


def cuts_word(text: str, offset: int) -> bool:
    """Return whether `offset` is inside a word of a script with letter case, or inside a number.

    Scripts without case attach particles to names, so a boundary inside their words is normal.
    So is one between the parts of `VisitOslo`.
    """
    pair = text[offset - 1 : offset + 1] if offset > 0 else ""
    if len(pair) < 2 or not pair.isalnum():
        return False
    left, right = pair[0], pair[1]
    is_cased = (left.isupper() and right.isalpha()) or (left.islower() and right.islower())
    return (is_cased and not is_unspaced(right)) or pair.isdecimal()


def count_loose_edges(text: str, span: OffsetSpan) -> int:
    """Count the first and last character of `span` if they are whitespace or end a clause."""
    first, last = text[span.start : span.start + 1], text[span.end - 1 : span.end]
    return sum(c.isspace() or c in _CLAUSE_PUNCTUATION for c in (first, last)) + (first == ".")


def describe_coverage(text: str, span: OffsetSpan, original: OffsetSpan) -> str:
    """Return what `span` covers. `original` has its offsets as the file gives them."""
    covered = text[span.start : span.end]
    offsets = f"{original.start} to {original.end}"
    if not (0 <= span.start < span.end <= len(text) and covered.strip()):
        return (
            f"the {span.label or 'span'} from {offsets} covers nothing, or runs past the text's "
            f"{len(text):,} characters."
        )
    expected = "" if span.text is None else f", and not {quote_value(span.text)}"
    return f"the offsets {offsets} cover {quote_value(covered)}{expected}."
