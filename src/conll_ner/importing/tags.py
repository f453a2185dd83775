"""Reads the tag scheme and the labels from a model's `id2label`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..runtime.decoding.softmax import compute_softmax
from ..runtime.decoding.tag_scheme import OUTSIDE, SchemeName, TagScheme
from ..runtime.errors import UserError, quote_value

_REMEDY = "Give the tags in the order of the model's outputs: --tag-names O,B-PER,I-PER,..."
_PLACEHOLDER = re.compile(r"(LABEL_)?\d+")
_OUTSIDE_NAMES = ("O", "o", "0", "OTHER", "Other", "other", "OUT", "OUTSIDE", "NONE", "None")
# Training scripts reserve these outputs for padding and special tokens.
_SPECIAL_NAME = re.compile(r"\[\w+\]|</?\w+>|_?PAD_?|IGN|-100")
_CONTINUATION_NAME = "X"  # the tag of continuation subwords, in a set of prefixed tags
_PREFIXED = re.compile(r"(?P<prefix>[BILUESMbiluesm])[-_](?P<label>.+)", re.DOTALL)
_SUFFIXED = re.compile(r"(?P<label>.+)[-_](?P<prefix>[BILUES])", re.DOTALL)
_BARE_PREFIX = re.compile(r"(?P<prefix>[BILUES])(?P<label>)")
_STANDARD_PREFIXES = {"E": "L", "S": "U", "M": "I"}  # BIOES and BMES, as BILOU
_DEFAULT_LABEL = "ENTITY"
_MISSING_TAG_PENALTY = 30.0  # in log-odds, relative to `O`
_MIN_IOB1_FRACTION = 0.9


@dataclass(frozen=True)
class TagSet:
    """The tags of a model, with BILOU's prefixes. A tag without a prefix is an `I-` tag."""

    scheme_name: SchemeName  # under which the pipe decodes
    labels: list[str]
    output_indices: dict[str, int]  # of the model's output for each tag that it has

    def convert_classifier(
        self, weight: NDArray[np.float32], bias: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the model's `weight` and `bias` with a row for each tag of the pipe's scheme.

        A tag that the model lacks is a penalized copy of `O`, so it is never predicted.
        """
        tags, indices = TagScheme(self.labels, self.scheme_name).tags, self.output_indices
        rows = [indices.get(tag, indices["O"]) for tag in tags]
        penalties = np.array([tag not in indices for tag in tags]) * _MISSING_TAG_PENALTY
        return weight[rows], (bias[rows] - penalties).astype(np.float32)


def parse_tag_names(names: Sequence[str]) -> TagSet:
    """Return the tag set of a model whose outputs have these `names`. Raise if it is ambiguous."""
    names = [name.strip() for name in names]
    listing = quote_value(", ".join(names))
    if any(_PLACEHOLDER.fullmatch(name) for name in names if name != "0") or not all(names):
        raise UserError(f"its id2label has placeholders instead of tags: {listing}. {_REMEDY}")
    if (outside := next((name for name in _OUTSIDE_NAMES if name in names), None)) is None:
        raise UserError(
            f"it has no tag O for the words outside entities: {listing}. If it is an entity "
            f"recognizer and calls that tag something else, rename it. {_REMEDY}"
        )
    entity_names = [n for n in names if n != outside and not _SPECIAL_NAME.fullmatch(n)]
    output_indices = {"O": names.index(outside)}
    for name, tag in _standardize_names(entity_names):
        if tag in output_indices:
            raise UserError(f"it has two outputs for the tag {quote_value(tag)}. {_REMEDY}")
        output_indices[tag] = names.index(name)
    if not (labels := sorted({tag[2:] for tag in output_indices if tag != "O"})):
        raise UserError(f"it has no entity tags: {listing}. {_REMEDY}")
    prefixes = {tag[0] for tag in output_indices}
    if prefixes & {"L", "U"}:
        return TagSet("BILOU", labels, _complete_bilou(output_indices, labels, prefixes))
    has_all_first_tags = all(f"B-{label}" in output_indices for label in labels)
    return TagSet("IOB2" if has_all_first_tags else "IOB1", labels, output_indices)


def uses_iob1(scores: NDArray[np.float32]) -> bool:
    """Return whether `I-` starts the entities in the `scores` of words, whose tags are IOB2's.

    IOB1 and IOB2 have the same tags, but an IOB1 model has never seen `B-` after `O`.
    """
    follows_outside = scores[:-1].argmax(axis=1) == OUTSIDE
    masses = compute_softmax(scores[1:][follows_outside]).sum(axis=0)
    return bool(masses[2::2].sum() > _MIN_IOB1_FRACTION * masses[1:].sum())


def _standardize_names(names: Sequence[str]) -> list[tuple[str, str]]:
    """Return each of `names` with its tag, in the form `B-LABEL`."""
    for pattern in (_PREFIXED, _SUFFIXED, _BARE_PREFIX):
        matches = [(name, pattern.fullmatch(name)) for name in names if name != _CONTINUATION_NAME]
        prefixes = [match["prefix"].upper() for _, match in matches if match]
        # A label may look like a tag, as `E-MAIL` does, so most of the names must agree.
        if 2 * len(prefixes) > len(matches) and {"B", "I"} & {*prefixes}:
            return [(name, _format_tag(m) if m else f"I-{name}") for name, m in matches]
    return [(name, f"I-{name}") for name in names]


def _format_tag(match: re.Match[str]) -> str:
    prefix = match["prefix"].upper()
    return f"{_STANDARD_PREFIXES.get(prefix, prefix)}-{match['label'] or _DEFAULT_LABEL}"


def _complete_bilou(
    output_indices: dict[str, int], labels: list[str], prefixes: set[str]
) -> dict[str, int]:
    """Share an output between two tags where the model's scheme has one tag for both roles.

    In BIOS, `I-` also ends a span. In IOE, `I-` also starts one and `E-` is a span of one token.
    A label that can form no span with its own tags is completed in the same way.
    """
    result = dict(output_indices)
    for label in labels:
        own = {p: output_indices[tag] for p in "BILU" if (tag := f"{p}-{label}") in output_indices}
        forms_spans = "U" in own or {"B", "L"} <= own.keys()
        for prefix, substitutes in (("B", "I"), ("L", "I"), ("U", "BLI")):
            if prefix not in own and (prefix not in prefixes or not forms_spans):
                indices = [own[substitute] for substitute in substitutes if substitute in own]
                result |= {f"{prefix}-{label}": index for index in indices[:1]}
    return result
