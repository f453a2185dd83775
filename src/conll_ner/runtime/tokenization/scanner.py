"""Finds the token boundaries that spaCy's rules miss, in linear time.

Those rules split punctuation only from the two ends of a chunk (a run without white space), and
take time quadratic in its length. An ordinary chunk, one word with a few punctuation marks around
it, is left to them. Any other is split here into markup, addresses, punctuation and words.
"""

import html
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from .characters import (
    BULLETS,
    CHARACTER_REFERENCE,
    CHARACTER_REFERENCE_REGEX,
    COMBINING_MARKS,
    GREEK_AND_CYRILLIC,
    INVISIBLE,
    LATIN,
    PICTOGRAPHS,
    PUNCTUATION,
    SUPERSCRIPT_DIGITS,
    UNSPACED,
)
from .markup import HTML_ELEMENTS, MARKUP


class Segment(NamedTuple):
    """The characters `start:end`. Each of the two offsets is a token boundary."""

    start: int
    end: int
    is_token: bool  # otherwise it is a word, which the language's rules may split further


_JOINER = r"""
    [-\u2010\u2011'’$\u200c-\u200f\u2060\ufeff]|_{1,2}|\u200b(?![A-Z])|[´`](?![sS]\b)|\.-
    |\.(?![A-Z][a-zà-ÿ])(?!(?<=[a-z]{4}\.)[0-9])  # U.S and file.txt, but not NATO.Then or Oslo.2
    |(?<=[0-9])[,:/+*^–](?=[0-9])|(?<=l)·(?=l)
    |&(?!\#|[A-Za-z0-9]{2,31};)(?!(?<=[a-z]{2}&)[A-Za-z][a-z]{2})  # AT&T, but not Ada&Tom
"""
_OTHER_SCRIPT = rf"[^\s{PUNCTUATION}{LATIN}{UNSPACED}]"
_UNSPACED_LETTER = rf"(?:(?![{PUNCTUATION}\s])[{UNSPACED}])"
# A single Greek or Cyrillic letter, as in the name of a protein, is no change of script.
_LATIN_LETTERS = rf"""(?:[0-9{LATIN}{COMBINING_MARKS}]++
    |(?<![{GREEK_AND_CYRILLIC}])[{GREEK_AND_CYRILLIC}](?![{GREEK_AND_CYRILLIC}]))++"""
_LETTERS = rf"(?:{_LATIN_LETTERS}|{_OTHER_SCRIPT}++|{_UNSPACED_LETTER}++)"
_WORD = rf"{_LETTERS}(?:(?:{_JOINER}){_LETTERS}){{0,8}}+"
_HANDLE_PREFIX = r"@(?![A-Z][a-zà-ÿ]++\b)"  # @ada_okafor is one token, and @Ada Okafor a name
_ORDINARY_CHUNKS = re.compile(
    rf"""(?:\s*+(?:
        [A-Za-z]++[,.]?(?!\S)
        |(?!'')["'(“‘«„¿¡$£€\#]{{0,3}}+(?:{_HANDLE_PREFIX}|[-+.](?=[0-9])|\.(?=[A-Z]{{2}}))?
          {_WORD}(?<![{COMBINING_MARKS}])(?:\+{{1,2}}|\$|\.?['’][sS])?
          (?:(?!'')[.,;:!?%"')”’»…€]){{0,5}}+(?!\S)
        |[-.,;:!?%&/"'()“”–—](?!\S)
    ))*+\s*+""",
    re.VERBOSE,
)

_URL_CHARACTER = (
    rf"""[^\s<>"`|\\^()\[\]{{}}“”«»…—\u3001-\u3020\uff01-\uff65{INVISIBLE}{PICTOGRAPHS}]"""
)
_URL_PATH = rf"""
    [/?\#](?:{_URL_CHARACTER}|\({_URL_CHARACTER}{{0,200}}+\)|\[[a-z0-9_]{{0,40}}+\](?=[=\[])){{0,2000}}
    (?<![.,;:!?'’*_])"""
_HOST = r"(?:[\w-]{1,63}+\.){1,8}"
_ADDRESS = rf"""
    [A-Za-z][A-Za-z0-9+]{{1,15}}+://(?:[\w.%:+-]{{1,200}}+@)?(?:[\w.-]{{0,252}}[^\W_])?
      (?::[0-9]{{1,5}})?(?:{_URL_PATH})?
    |(?:mailto:)?[^\W_][\w.%+'-]{{0,63}}+@{_HOST}[A-Za-z]{{2,24}}+
    |(?![_-]){_HOST}[a-z]{{2,24}}+(?::[0-9]{{1,5}}(?:{_URL_PATH})?|(?=/|\?\w++=){_URL_PATH})
"""
_EMOJI_MODIFIERS = (
    "\ufe0e\ufe0f\u20e3\U0001f1e6-\U0001f1ff\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f"
)
_SEGMENT = re.compile(
    rf"""(?P<markup>{MARKUP})
    |(?P<address>{_ADDRESS})
    |(?P<possessive>(?<=\S)(?:['’´`‘]|&(?:\#0*39|\#x27|\#8217|apos|rsquo);)[sS]\b(?!['’]))
    |(?<![^\W\d])(?:[0-9][0-9.,]{{0,20}}+)?(?:[kcdm]?m|ft|mi|yd)[²³](?!\w)  # not a footnote
    |(?P<word>(?:(?<![\w.])(?:{_HANDLE_PREFIX}|[-+.](?=[0-9])))?{_WORD}
        (?:\+{{1,2}}(?![\w+]))?(?:(?<![{COMBINING_MARKS}])\.(?!\.))?)
    |{CHARACTER_REFERENCE}|<?-{{1,2}}>|=>|[{SUPERSCRIPT_DIGITS}]++|[{INVISIBLE}]++|[®™]\ufe0f
    |[{PICTOGRAPHS}{BULLETS}](?:[{_EMOJI_MODIFIERS}]|\u200d[{PICTOGRAPHS}]){{0,20}}+
    |\{{\{{|\}}\}}|(?P<repeated>[-=*_~`'.\#+^|\u2500-\u257f])(?P=repeated)*+
    |\S""",
    re.VERBOSE,
)
_MAX_SPECIAL_CASE_LENGTH = 100
_CHUNK = re.compile(r"\S++")
_POSSESSIVE_SUFFIX = re.compile(r"[sS]\b")
_END_TAG = re.compile(r"([<\[])/([\w:.-]{1,64}+[>\]])")
_AMBIGUOUS_TAG = re.compile(rf"<(?!(?i:{HTML_ELEMENTS})>)[A-Z][\w:.-]*+>|\[[bisuBISU]\]")
_DATA_TAG = re.compile(rf"""<(?!(?i:{HTML_ELEMENTS}|ref)\b).*?=["'][A-Z][a-z].*/>""", re.DOTALL)


def mask_character_references(text: str) -> str:
    """Replace each HTML character reference that is part of a word with as many letters.

    The rules then keep `M&uuml;ller` and `AT&amp;T` whole, and no offset changes.
    """

    def mask(match: re.Match[str]) -> str:
        start, end = match.span()
        character = html.unescape(match[0])
        is_joiner = (
            character in ("&", "'", "’", "\u00ad")
            and text[start - 1 : start].isalnum()
            and text[end : end + 1].isalnum()
            and not _POSSESSIVE_SUFFIX.match(text, end)
        )
        return "x" * (end - start) if is_joiner or character.isalpha() else match[0]

    return CHARACTER_REFERENCE_REGEX.sub(mask, text) if "&" in text else text


def find_segments(text: str, is_special_case: Callable[[str], bool]) -> Iterator[Segment]:
    """Yield, in order, the segments of each chunk that is not ordinary.

    A chunk for which `is_special_case` is true is left to the language's rules.
    """
    is_text = _TagFilter(text)
    offset = 0
    while (offset := _match_end(_ORDINARY_CHUNKS, text, offset)) < len(text):
        chunk_end = _match_end(_CHUNK, text, offset)
        chunk = text[offset:chunk_end]
        if len(chunk) <= _MAX_SPECIAL_CASE_LENGTH and is_special_case(chunk):
            offset = chunk_end
            continue
        while match := _SEGMENT.match(text, offset):
            end = offset + 1 if match["markup"] and is_text(match[0]) else match.end()
            yield Segment(offset, end, is_token=match["word"] is None)
            offset = end


def find_markup(text: str) -> Iterator[Segment]:
    """Yield only the markup of `text`, for a language whose words a segmenter finds."""
    is_text = _TagFilter(text)
    for match in re.finditer(MARKUP, text, re.VERBOSE):  # compiled on first use
        if not is_text(match[0]):
            yield Segment(*match.span(), is_token=True)


class _TagFilter:
    """Recognizes what has the syntax of a tag and holds text.

    That is `<Marta>` in a chat log or `[i]` in a quotation, unless an end tag matches it, and an
    empty XML element whose attributes are its data.
    """

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _closed_tags(self) -> set[str]:
        return set(map("".join, _END_TAG.findall(self._text)))

    def __call__(self, markup: str) -> bool:
        if _AMBIGUOUS_TAG.fullmatch(markup):
            return markup not in self._closed_tags
        return markup.endswith("/>") and _DATA_TAG.fullmatch(markup) is not None


def _match_end(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    return match.end() if match else offset
