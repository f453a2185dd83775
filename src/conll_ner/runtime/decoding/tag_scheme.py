"""Tag schemes: spans to tags and back, and the transitions between tags."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..annotations import LabeledSpan

SchemeName = Literal["BILOU", "IOB2", "IOB1", "none"]

OUTSIDE = 0  # the index of the tag `O`

# The tag prefix of a span's first, inner and last token, and of a span of one token.
_PREFIXES: dict[SchemeName, tuple[str, ...]] = {
    "BILOU": ("B-", "I-", "L-", "U-"),
    "IOB2": ("B-", "I-", "I-", "B-"),
    "IOB1": ("B-", "I-", "I-", "B-"),  # but `I-` may start a span too, as conlleval reads it
    "none": ("", "", "", ""),  # adjacent tokens with the same label are one span
}


class TagScheme:
    """Numbers the tags of `labels`: `O` is 0, followed by the tags of each label in turn."""

    def __init__(self, labels: Sequence[str], name: SchemeName = "BILOU") -> None:
        prefixes = list(dict.fromkeys(_PREFIXES[name]))
        self.labels, self.name = tuple(labels), name
        self.tags = ("O", *(prefix + label for label in labels for prefix in prefixes))
        self.label_ids = (np.arange(len(self.tags)) - 1) // len(prefixes)  # by tag; -1 for `O`
        # (label_count, 4), with the columns of `_PREFIXES`
        self._tag_ids = np.add.outer(
            1 + len(prefixes) * np.arange(len(labels)), [*map(prefixes.index, _PREFIXES[name])]
        )
        first, inner, last, unit = np.eye(len(self.tags), dtype=bool)[self._tag_ids.T].any(axis=1)
        self.may_start = first | unit | (self.label_ids < 0) | (name == "IOB1")
        self.may_end = last | unit | (self.label_ids < 0)
        # The following have the shape (previous tag, next tag).
        has_same_label = self.label_ids[:, None] == self.label_ids
        self.continues_span = (first | inner)[:, None] & (inner | last) & has_same_label
        self.allowed = self.continues_span | (self.may_end[:, None] & self.may_start)
        self.transitions = np.where(self.allowed, 0.0, -np.inf)
        # Whether the tags of a span's tokens alone determine where it starts and ends.
        self.is_self_delimiting = name == "BILOU"

    def encode(self, spans: Iterable[tuple[int, int, str]], length: int) -> NDArray[np.intp]:
        """Return the tags of `length` tokens for the disjoint `spans`."""
        tag_list, tag_ids = [OUTSIDE] * length, self._tag_ids.tolist()  # lists are faster to slice
        for start, end, label in spans:
            first, inner, last, unit = tag_ids[self.labels.index(label)]
            inner_count = end - start - 2
            tag_list[start:end] = (
                [unit] if inner_count < 0 else [first, *[inner] * inner_count, last]
            )
        tags = np.array(tag_list, dtype=np.intp)
        if self.name == "IOB1":  # `B-` only separates adjacent spans with the same label
            label_ids = self.label_ids[tags]
            is_first = (np.diff(label_ids, prepend=-1) != 0) & (tags != OUTSIDE)
            tags[is_first] = self._tag_ids[label_ids[is_first], 1]
        return tags

    def find_spans(
        self, tags: NDArray[np.intp], is_split: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the starts and ends of the spans in the valid sequence `tags`.

        No span continues to a token where `is_split` is true.
        """
        is_joined = np.zeros(len(tags) + 1, dtype=bool)  # to the previous token
        is_joined[1:-1] = self.continues_span[tags[:-1], tags[1:]]
        if is_split is not None:
            is_joined[:-1] &= ~is_split
        in_span = tags != OUTSIDE
        return (in_span > is_joined[:-1]).nonzero()[0], (in_span > is_joined[1:]).nonzero()[0] + 1


get_tag_scheme = lru_cache(maxsize=32)(TagScheme)


def is_tag(text: str) -> bool:
    """Return whether `parse_tags` accepts `text` as a tag."""
    return text == "O" or (len(text) > 2 and text[0] in "BILUES" and text[1] == "-")


def parse_tags(tags: Sequence[str]) -> list[LabeledSpan]:
    """Return the spans in one sentence's IOB1, IOB2, BIOES or BILOU `tags`, as conlleval does."""
    spans: list[LabeledSpan] = []
    open_label = None
    for index, tag in enumerate(tags):
        prefix, label = tag[0], tag[2:]
        if prefix in "ILE" and label == open_label:
            spans[-1] = LabeledSpan(spans[-1].start, index + 1, label)
        elif prefix != "O":
            spans.append(LabeledSpan(index, index + 1, label))
        open_label = label if prefix in "BI" else None
    return spans
