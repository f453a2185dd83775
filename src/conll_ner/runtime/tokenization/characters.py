"""Character classes, as the contents of a regular expression's brackets, and text normalization."""

import html
import re
import unicodedata

# Zero-width spaces and joiners, direction marks and the byte order mark.
INVISIBLE = "\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
SUPERSCRIPT_DIGITS = "\u00b2\u00b3\u00b9\u2070\u2074-\u2079"
# The private-use characters are the bullets of Microsoft Word's Symbol and Wingdings fonts.
BULLETS = "\u2022\u2023\u2043\u204c\u204d\u2219\u25a0-\u25ff\uf000-\uf0ff"
CELL_SEPARATORS = "|\u00a6\u2500-\u257f\uff5c"
# Arrows, dingbats and emoji, with the selectors and tags that modify them.
PICTOGRAPHS = (
    "\u203c\u2049\u20e3\u2190-\u21ff\u231a-\u23ff\u2600-\u266c\u2670-\u27bf\u27f0-\u27ff"
    "\u2900-\u297f\u2b00-\u2bff\ufe0e\ufe0f\U0001f000-\U0001faff\U000e0020-\U000e007f"
)
# Everything but white space that is no part of a word. `\w` would exclude combining marks.
PUNCTUATION = (
    r"\x00-\x08\x0e-\x1b!-/:-@\[-`{-\x84\x86-\x9f"
    "\u00a1-\u00a9\u00ab\u00ac\u00ae-\u00b4\u00b6-\u00b9\u00bb\u00bf\u00d7\u00f7"
    "\u060c\u061b\u061f\u06d4\u0964\u0965\u2010-\u2027\u2030-\u205e\u20a0-\u20cf\u2120\u2122"
    "\u2190-\u2bff\u2e00-\u2e7f\u3001-\u3004\u3008-\u3020\u30fb\ufe10-\ufe19\ufe30-\ufe6f"
    "\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65\ufffc\ufffd"
    f"{INVISIBLE}{SUPERSCRIPT_DIGITS}{BULLETS}{PICTOGRAPHS}"
)
COMBINING_MARKS = "\u0300-\u036f"
LATIN = (
    "A-Za-z\u00aa\u00ad\u00b5\u00ba\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02ff\u1e00-\u1eff"
    "\u2080-\u2089\ufb00-\ufb06"
)
GREEK_AND_CYRILLIC = "\u0370-\u052f\u1f00-\u1fff"
# Scripts without spaces between words: Thai, Lao, Tibetan, Myanmar, Khmer, Chinese and Japanese.
UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u2e80-\u312f\u3190-\u9fff\uf900-\ufaff\uff01-\uff9f"
    "\U00020000-\U0003ffff"
)
CHARACTER_REFERENCE = r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|\#[0-9]{1,7}|\#[xX][0-9A-Fa-f]{1,6});"

CHARACTER_REFERENCE_REGEX = re.compile(CHARACTER_REFERENCE)
_ACCENT_AS_APOSTROPHE = re.compile(r"[´`‘ʼ＇](?=[sS]$)|(?<=\w)[´`](?=\w)")
_UNSPACED = re.compile(f"[{UNSPACED}]")


def get_visible_text(text: str) -> str:
    """Return `text` as it is displayed.

    HTML character references are decoded, format characters such as soft hyphens are removed,
    and accents are composed.
    """
    if "&" in text:
        text = CHARACTER_REFERENCE_REGEX.sub(lambda match: html.unescape(match[0]), text)
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", "".join(c for c in text if unicodedata.category(c) != "Cf"))


def normalize_apostrophes(token_text: str) -> str:
    """Replace an accent that was typed for an apostrophe, as in `O´Brien`."""  # noqa: RUF002
    return _ACCENT_AS_APOSTROPHE.sub("'", token_text)


def is_blank(text: str) -> bool:
    """Return whether `text` has no visible character."""
    return not get_visible_text(text).strip()


def is_unspaced(text: str) -> bool:
    """Return whether `text` starts in a script that has no spaces between words."""
    return not text.isascii() and _UNSPACED.match(text) is not None
