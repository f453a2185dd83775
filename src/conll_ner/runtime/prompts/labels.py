"""Validates the labels that a user requests from `open_ner`, and encodes them as prompts."""

import configparser
import re
from collections.abc import Iterable, Mapping
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from thinc.api import Config

from ..errors import UserError, validate_text
from ..tokenization.characters import get_visible_text, is_blank
from ..tokenization.subwords import SubwordTokenizer

RequestedLabels = Iterable[str] | Mapping[str, str | None]
Labels = dict[str, str]  # each label's description, which may be empty

LABELS_KEY = "open_ner.labels"  # in `doc.user_data`, for a Doc that has its own labels
MAX_LABELS = 500

_MAX_LABEL_CHARACTERS = 2000  # checked before tokenization
_WORD_BOUNDARY = re.compile(r"_|(?<=[a-z]{2})(?=[A-Z][a-z])")


class Prompt(NamedTuple):
    """The labels for one forward pass."""

    ids: list[int]
    columns: list[int]  # the index of each of its labels among all requested labels
    pooling: NDArray[np.float32]  # (label_count, subword_count) averages each label's subwords


def validate_labels(requested: RequestedLabels) -> Labels:
    """Return `requested`, a list of labels or a mapping to descriptions, as a dict."""
    if isinstance(requested, str | bytes) or not isinstance(requested, Iterable):
        raise UserError(f'labels is {requested!r:.80}. Give a list: ["drug", "football club"].')
    items = requested.items() if isinstance(requested, Mapping) else ((x, "") for x in requested)
    labels = {}
    for label, description in items:
        if not isinstance(label, str) or is_blank(normalize_label(label)):
            raise UserError(f"{label!r:.80} is not a valid label. Give one or more words.")
        if not isinstance(description, str | None):
            raise UserError(f"The description of {label!r:.80} is not a string. Give a few words.")
        labels[validate_text(label, "A label")] = validate_text(description or "", "A description")
        if len(labels) > MAX_LABELS:
            raise UserError(f"There are more than {MAX_LABELS} labels. Request fewer at a time.")
    return labels


def normalize_label(label: str) -> str:
    """Return `label` as lowercase words: `FOOTBALL_CLUB` and `FootballClub` are `football club`."""
    return " ".join(_WORD_BOUNDARY.sub(" ", get_visible_text(label)).lower().split())


def are_equal_in_config(first: Labels, second: Labels) -> bool:
    """Compare `first` and `second`, ignoring that a config doubles `$` and splits keys at `=`."""
    first_texts, second_texts = (
        sorted(re.sub(r'[\s$=:"\\]', "", f"{label}{text}") for label, text in labels.items())
        for labels in (first, second)
    )
    return first_texts == second_texts


def can_store_in_config(labels: Labels) -> bool:
    """Return whether `labels` survive a round trip through a spaCy config."""
    try:
        text = Config({"labels": labels}).to_str(interpolate=False)
        return are_equal_in_config(Config().from_str(text, interpolate=False)["labels"], labels)
    except (ValueError, configparser.Error):
        return False


def build_prompts(
    labels: Labels, tokenizer: SubwordTokenizer, max_length: int, max_labels: int
) -> list[Prompt]:
    """Split `labels` into the fewest prompts of `max_length` subwords and `max_labels` labels.

    The order of `labels` does not affect the prompts.
    """
    entries = []
    separator = tokenizer.encode(";")
    for column, (label, description) in enumerate(labels.items()):
        text = normalize_label(label)
        text += f" ({' '.join(description.split())})" if description.strip() else ""
        ids = tokenizer.encode(" " + text[:_MAX_LABEL_CHARACTERS]) or [tokenizer.unknown_id]
        if len(ids) + len(separator) > max_length or len(text) > _MAX_LABEL_CHARACTERS:
            raise UserError(
                f"The label {label!r:.80} is too long: with its description, it must fit "
                f"{max_length - len(separator)} subwords, which is about {max_length // 2} words."
            )
        entries.append((text, label, column, ids))
    group_size = ceil(len(entries) / ceil(len(entries) / max_labels))
    groups: list[dict[int, list[int]]] = []
    remaining_length = 0
    for *_, column, ids in sorted(entries):
        if len(ids) + len(separator) > remaining_length or len(groups[-1]) == group_size:
            groups.append({})
            remaining_length = max_length
        groups[-1][column] = ids
        remaining_length -= len(ids) + len(separator)
    return [_build_prompt(group, separator) for group in groups]


def _build_prompt(ids_by_column: dict[int, list[int]], separator: list[int]) -> Prompt:
    prompt_ids = [subword for ids in ids_by_column.values() for subword in ids + separator]
    pooling, start = np.zeros((len(ids_by_column), len(prompt_ids)), dtype=np.float32), 0
    for row, ids in zip(pooling, ids_by_column.values(), strict=True):
        row[start : start + len(ids)] = 1 / len(ids)
        start += len(ids) + len(separator)
    return Prompt(prompt_ids, list(ids_by_column), pooling)
