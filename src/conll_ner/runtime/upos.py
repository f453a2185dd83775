"""Penn Treebank tags to Universal POS tags."""

from collections.abc import Collection, Sequence
from functools import lru_cache

SPACE_TAG = "_SP"

_PENN_BY_UNIVERSAL = {
    "ADJ": "JJ JJR JJS AFX",
    "ADP": "IN RP",
    "ADV": "RB RBR RBS WRB",
    "AUX": "MD",
    "CCONJ": "CC",
    "DET": "DT PDT",
    "INTJ": "UH",
    "NOUN": "NN NNS NN|SYM",
    "NUM": "CD",
    "PART": "POS TO",
    "PRON": "PRP PRP$ WP WP$ WDT EX",
    "PROPN": "NNP NNPS",
    "PUNCT": ". , : ( ) \" '' `` -LRB- -RRB- HYPH NFP",
    "SPACE": SPACE_TAG,
    "SYM": "$ # SYM",
    "VERB": "VB VBD VBG VBN VBP VBZ",
    "X": "FW LS ADD GW XX",
}
_PENN = {tag: pos for pos, tags in _PENN_BY_UNIVERSAL.items() for tag in tags.split()}
_UNIVERSAL = {pos: pos for pos in [*_PENN_BY_UNIVERSAL, "SCONJ"]} | {SPACE_TAG: "SPACE"}

_BE = {"be", "am", "is", "are", "was", "were", "been", "being", "'s", "'re", "'m"}
_HAVE = {"have", "has", "had", "having", "'ve", "'d"}
_DO = {"do", "does", "did"}
_SUBORDINATORS = {"that", "if", "because", "while", "although", "though", "whether", "unless"}
_DEMONSTRATIVES = {"this", "that", "these", "those"}
_NEGATIONS = {"not", "n't"}
_AMBIGUOUS_WORDS = _BE | _HAVE | _DO | _SUBORDINATORS | _DEMONSTRATIVES | _NEGATIONS
_AMBIGUOUS_POS = {"VERB", "ADP", "ADV", "PART", "DET"}
_PREVERBAL_TAGS = {"RB", "PRP", SPACE_TAG}
_LOOKAHEAD_TOKENS = 4


def get_universal_tags(
    words: Sequence[str], tags: Sequence[str], tagset: Collection[str]
) -> list[str]:
    """Return the Universal POS tags for `tags`, or empty ones for an unrecognized `tagset`.

    Where one Penn Treebank tag has several, `words` and the following tags decide.
    """
    if (table := _select_table(tuple(tagset))) is None:
        return [""] * len(tags)
    universal = [table.get(tag, "X") for tag in tags]
    if table is _PENN:
        for i, (word, pos) in enumerate(zip(words, universal, strict=True)):
            if word == "-":
                universal[i] = "PUNCT"
            elif pos in _AMBIGUOUS_POS:
                word = word.lower().replace("’", "'")
                if word in _AMBIGUOUS_WORDS or tags[i] == "TO":
                    following = tags[i + 1 : i + 1 + _LOOKAHEAD_TOKENS]
                    universal[i] = _disambiguate_tag(word, tags[i], following) or pos
    return universal


@lru_cache(maxsize=32)
def _select_table(tagset: tuple[str, ...]) -> dict[str, str] | None:
    for table in (_UNIVERSAL, _PENN):
        if sum(tag in table for tag in tagset) > 0.75 * len(tagset):
            return table
    return None


def _disambiguate_tag(word: str, tag: str, following: Sequence[str]) -> str | None:
    if tag == "IN":
        return "SCONJ" if word in _SUBORDINATORS else None
    if tag == "RB":
        return "PART" if word in _NEGATIONS else None
    next_tag = next((other for other in following if other not in _PREVERBAL_TAGS), "")
    if tag == "DT":
        is_pronoun = word in _DEMONSTRATIVES and next_tag.startswith(("VBZ", "VBP", "VBD", "MD"))
        return "PRON" if is_pronoun else None
    if tag == "TO":
        return None if next_tag == "VB" else "ADP"
    is_auxiliary = (
        word in _BE
        or (word in _HAVE and next_tag in ("VBN", "VBD"))
        or (word in _DO and next_tag in ("VB", "VBP"))
    )
    return "AUX" if is_auxiliary and tag.startswith("VB") else None
