"""Recognizes the markup of HTML, XML, Markdown, wikis, BBCode, LaTeX and terminals.

The tokenizer makes one token of each match of `MARKUP`, and `get_markup_role` classifies a token
by its text. Each repetition is bounded, or ends at the character that would start the next match,
so that scanning takes linear time.
"""

import re
from enum import IntEnum, auto

from .characters import BULLETS, CELL_SEPARATORS, PICTOGRAPHS, SUPERSCRIPT_DIGITS


class Role(IntEnum):
    """The function of a token in the layout. The encoder reads only `TEXT` tokens as written."""

    TEXT = 0
    SPACE = auto()
    LINE_BREAK = auto()
    BLANK_LINE = auto()
    TAB = auto()
    # The remaining roles are markup.
    INLINE = auto()  # emphasis or a footnote mark, which an entity may contain
    STYLE_START = auto()  # the same, as an element: `<b>`
    STYLE_END = auto()
    FIELD_START = auto()  # a link or an XML element. Two adjacent ones are separate values
    FIELD_END = auto()
    PICTOGRAPH = auto()
    CELL = auto()
    BLOCK = auto()  # starts or ends a paragraph, a list item or a table row
    SCRIPT_START = auto()  # the element's content is no text
    SCRIPT_END = auto()
    # Whether these are markup depends on the other tokens.
    DELIMITER = auto()  # `**`: markup if it has a counterpart
    BRACKET = auto()  # `[` or `}`: markup if it pairs with markup


_STYLE_ELEMENTS = (
    "abbr|acronym|b|bdi|bdo|big|cite|code|color|data|del|dfn|em|font|hi|i|img|ins|kbd|mark|nobr|"
    "nowiki|q|s|samp|size|small|span|strike|strong|sub|sup|time|tt|u|var|wbr"
)
_BLOCK_ELEMENTS = (
    "address|article|aside|blockquote|body|br|button|caption|center|dd|details|div|dl|dt|"
    "figcaption|figure|footer|form|h[1-6]|head|header|hr|html|input|label|li|link|list|main|meta|"
    "nav|ol|option|p|pre|quote|section|select|summary|table|tbody|textarea|tfoot|thead|title|tr|ul"
)
HTML_ELEMENTS = f"{_STYLE_ELEMENTS}|{_BLOCK_ELEMENTS}|a|td|th|script|style"

_ATTRIBUTE = r"""
    \s++(?:[\w:.@-]++\s*+=\s*+(?:\\?"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++)
    |(?:async|checked|controls|crossorigin|defer|disabled|download|hidden|itemscope|nowrap|open
      |readonly|required|selected|alt|data-[\w-]++)\b)"""
_TAG = rf"</?[A-Za-z][\w:.-]{{0,63}}+(?:{_ATTRIBUTE})*+\s*+/?>"
_BBCODE = r"""
    \[/?(?i:b|i|u|s|url|img|quote|code|color|size|font|list|center|table|tr|td|th|email)
    (?:=[^\[\]\n]{1,2000}+)?\]"""
_URL = r"(?:https?|ftp|mailto):[^\s<>\[\]|]{1,2000}+"
_LINK_END = rf"""
    \]\((?:data:[\w/+.-]++;base64,[\w+/=]++|(?:[^\s()\[\]]|\([^\s()\[\]]{{0,200}}+\)){{0,2000}}+)
      (?:[ ]"[^"\n]{{0,500}}+")?\)                  # Markdown: ](URL "title")
    |\]\[[\w .-]{{0,50}}+\]|\]\]|\|{_URL}\]         # ][reference], a wiki's ]], Jira's |URL]
    |<[^\s<>]{{1,2000}}+>`__?                       # reStructuredText: <URL>`_
"""
_LINK_START = rf"""
    \[\[(?:[^\[\]|\n]{{1,200}}+\||{_URL}\]\[)?      # a wiki's [[target|, Org's [[URL][
    |\[{_URL}(?=[ ]|\Z)|<{_URL}\||!\[               # a wiki's [URL, Slack's <URL|, an image
    |\\(?:href\{{[^{{}}\s]{{1,2000}}+\}}|text[a-z]{{2}}|emph|underline|mbox|footnote
      |(?:sub)*section\*?|caption)\{{               # LaTeX
"""
_FOOTNOTE = r"""
    \[(?:\^[\w-]{1,40}+|(?:(?i:note|nb|n|fn|ref)[ ]?)?[0-9]{1,3}(?:[,–-][ ]?[0-9]{1,3}){0,20}
      |[a-hj-rtv-z](?!\][a-z])|[a-z]{1,20}(?:[ ][a-z]{1,20})?(?:[ ]needed|\?)|edit|update)\](?!\()
    |<sup>[0-9, ]{1,20}</sup>
    |\{\{(?i:cite|citation|cn|fact|sfn|r)\b[^{}]{0,2000}+\}\}
    |\\(?:cite[a-z]{0,6}|ref|label|index)\{[^{}]{0,200}+\}
    |\x1b\[[0-9;]{0,30}[A-Za-z]                   # a terminal's escape sequence
"""
_BLOCK = r"""
    <!--|-->|<!\[CDATA\[|\]\]>|<[!?](?i:doctype|xml)[ ][^<>]{0,500}+>|\[\*\]|\\item\b
    |\\(?:begin|end)\{[A-Za-z*]{1,30}\}
    |(?:\\[nrt]){1,20}+(?![a-z])                    # escaped in a string, unlike C:\new
"""
MARKUP = f"{_FOOTNOTE}|{_TAG}|{_BBCODE}|{_BLOCK}|{_LINK_END}|{_LINK_START}"

_ROLE_PATTERNS = [
    (role, re.compile(pattern, re.VERBOSE))
    for role, pattern in [
        (Role.INLINE, f"{_FOOTNOTE}|[{SUPERSCRIPT_DIGITS}]++|[†‡]++|[®™℠]\ufe0f?"),
        (Role.BLOCK, _BLOCK),
        (Role.FIELD_END, _LINK_END),
        (Role.FIELD_START, _LINK_START),
        (Role.CELL, rf"[{CELL_SEPARATORS}{BULLETS}]++|\{{\{{|\}}\}}"),
        (Role.PICTOGRAPH, f"[{PICTOGRAPHS}{BULLETS}][{PICTOGRAPHS}{BULLETS}\u200d]*+"),
        (Role.DELIMITER, r"\*{1,3}|_{1,3}|`{1,2}|~~?|'{2,5}|={2,6}"),
        (Role.BRACKET, r"[\[\]}>]"),
    ]
]
_ELEMENT = re.compile(rf"(?=(?:{_TAG}|{_BBCODE})\Z).(?P<end>/)?(?P<name>[\w:.-]++)", re.VERBOSE)
_ELEMENT_ROLES = [
    (re.compile(_STYLE_ELEMENTS), Role.STYLE_START, Role.STYLE_END),
    (re.compile(_BLOCK_ELEMENTS), Role.BLOCK, Role.BLOCK),
    (re.compile("td|th"), Role.CELL, Role.CELL),
    (re.compile("script|style"), Role.SCRIPT_START, Role.SCRIPT_END),
]


def get_markup_role(token_text: str) -> Role:
    """Return the role of a token that is not blank, as far as its text decides it."""
    for role, pattern in _ROLE_PATTERNS:
        if pattern.fullmatch(token_text):
            return role
    if not (element := _ELEMENT.match(token_text)):
        return Role.TEXT
    for names, start_role, end_role in _ELEMENT_ROLES:
        if names.fullmatch(element["name"].lower()):
            return end_role if element["end"] else start_role
    return Role.FIELD_END if element["end"] else Role.FIELD_START
