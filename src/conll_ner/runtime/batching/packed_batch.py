"""Groups windows into batches, and concatenates each batch without padding."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..tokenization.subwords import Encoding
from ..tokenization.template import Template
from ..tokenization.word_shapes import NO_SHAPE
from .windows import split_windows

Integers = NDArray[np.int64]


class WindowInput(NamedTuple):
    """The subwords of one window of text, without special tokens, and its optional prompt."""

    ids: Integers
    shapes: Integers
    tokens: Integers  # the indices of the tokens that get their vectors from this window
    first_subwords: Integers  # the index in `ids` of each of those tokens
    prompt: Sequence[int] = ()


class Packing(NamedTuple):
    """How windows are grouped. A window longer than `budget` gets a batch to itself."""

    budget: int  # the maximum number of subwords in a batch, with padding
    pad_to: int = 0  # the padded length is a multiple of this; 0 if the backend does not pad
    # Whether windows of different padded lengths may share a batch. In bfloat16 more padding
    # changes the rounding, so that a result would depend on the rest of the batch.
    mixed: bool = False


@dataclass(frozen=True)
class PackedBatch:
    """Window `i` has the subwords `offsets[i]:offsets[i + 1]`, with special tokens and prompt."""

    ids: Integers  # as in `Encoding`
    shapes: Integers
    positions: Integers  # (subword_count,) within the window
    offsets: Integers  # (window_count + 1,)
    # The subwords that get an output row: the first of each token, or all if there are prompts.
    output_indices: Integers
    tokens: Integers  # the concatenated `WindowInput.tokens`
    window_indices: list[int]  # in the input of `pack_windows`
    padded_length: int  # of each window, for a backend that pads
    type_ids: Integers | None  # (subword_count,) if there are prompts
    lora_weights: Mapping[str, Any] = field(default_factory=dict)  # further ONNX inputs

    def get_padding_mask(self) -> NDArray[np.bool_]:
        """Return the mask of real subwords after padding, shape (window_count, padded_length)."""
        return np.arange(self.padded_length) < np.diff(self.offsets)[:, None]

    def get_output_windows(self) -> NDArray[np.intp]:
        """Return the index in this batch of the window of each output row."""
        return self.offsets.searchsorted(self.output_indices, "right") - 1


def pack_encoding(
    encoding: Encoding, template: Template, max_length: int, packing: Packing
) -> Iterator[PackedBatch]:
    """Yield batches that have one output row for each token of `encoding` that has subwords."""
    offsets, inputs = encoding.offsets, []
    has_subwords = offsets[1:] > offsets[:-1]
    for start, end, first, last in _iter_windows(encoding, max_length - template.special_count):
        tokens = start + has_subwords[start:end].nonzero()[0]
        ids, shapes = encoding.ids[first:last], encoding.shapes[first:last]
        inputs.append(WindowInput(ids, shapes, tokens, offsets[tokens] - first))
    return pack_windows(inputs, template, max_length, packing)


def pack_windows(
    windows: Sequence[WindowInput], template: Template, max_length: int, packing: Packing
) -> Iterator[PackedBatch]:
    """Yield `windows` in batches. Either all have a prompt or none has.

    No window is padded beyond `max_length`.
    """
    special_count = template.special_count
    lengths = [special_count + len(window.prompt) + len(window.ids) for window in windows]
    if packing.pad_to:
        padded = [min(length + -length % packing.pad_to, max_length) for length in lengths]
        groups = group_by_length(padded, packing.budget, mixed=packing.mixed)
    else:
        padded, groups = lengths, _group_in_order(lengths, packing.budget)
    for group in groups:
        opening, separator, closing = (
            np.array(ids, np.int64).reshape(len(ids), *windows[0].ids.shape[1:])
            for ids in (template.opening, template.separator, template.closing)
        )
        offsets = list(accumulate((lengths[index] for index in group), initial=0))
        shapes = np.full((offsets[-1], windows[0].shapes.shape[1]), NO_SHAPE)
        ids: list[Any] = []
        positions, output_indices, type_ids = [], [], []
        for index, offset in zip(group, offsets, strict=False):
            window = windows[index]
            prefix = [opening, np.array(window.prompt), separator] if window.prompt else [opening]
            text_start = offset + lengths[index] - len(closing) - len(window.ids)
            ids += [*prefix, window.ids, closing]
            shapes[text_start : text_start + len(window.ids)] = window.shapes
            positions.append(np.arange(lengths[index]))
            if window.prompt:
                output_indices.append(offset + positions[-1])
                type_ids += template.get_type_ids(len(window.prompt), len(window.ids))
            else:
                output_indices.append(text_start + window.first_subwords)
        yield PackedBatch(
            ids=np.concatenate(ids),
            shapes=shapes,
            positions=np.concatenate(positions),
            offsets=np.array(offsets),
            output_indices=np.concatenate(output_indices),
            tokens=np.concatenate([windows[index].tokens for index in group]),
            window_indices=group,
            padded_length=max(padded[index] for index in group),
            type_ids=np.array(type_ids) if type_ids else None,
        )


def group_by_length(lengths: Sequence[int], budget: int, *, mixed: bool) -> list[list[int]]:
    """Group the indices of `lengths`, longest first. `budget` and `mixed` are as in `Packing`."""
    groups: list[list[int]] = []
    padded_length = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        fits = groups and (len(groups[-1]) + 1) * padded_length <= budget
        if fits and (mixed or lengths[index] == padded_length):
            groups[-1].append(index)
        else:
            groups.append([index])
            padded_length = lengths[index]
    return groups


def _iter_windows(encoding: Encoding, max_length: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield the fields of each Doc's `Window`s, as indices into the whole `encoding`."""
    ranges = pairwise(encoding.offsets[encoding.doc_offsets].tolist())
    for (start, end), (first, last) in zip(pairwise(encoding.doc_offsets), ranges, strict=True):
        if last - first > max_length:
            offsets, breaks = encoding.offsets[start : end + 1] - first, encoding.breaks[start:end]
            for window in split_windows(offsets, breaks, max_length):
                yield tuple(np.add(window, (start, start, first, first)).tolist())
        elif last > first:
            yield start, end, first, last


def _group_in_order(lengths: Sequence[int], budget: int) -> list[list[int]]:
    groups: list[list[int]] = []
    remaining_budget = 0
    for index, length in enumerate(lengths):
        if length > remaining_budget:
            groups.append([])
            remaining_budget = budget
        groups[-1].append(index)
        remaining_budget -= length
    return groups
