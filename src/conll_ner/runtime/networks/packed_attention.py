"""Attention within each window of a packed batch, so that no layer computes on padding."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from .kernels import compute_attention

PACKED_ATTENTION = "conll_ner_packed"  # it has no mask function, so transformers builds no mask


class FlashWindows(NamedTuple):
    """Attends in one FlashAttention kernel, which reads the offsets on the GPU."""

    offsets: Tensor  # int32, shape (window_count + 1,); a window may be empty
    max_length: int  # an upper bound

    def attend(self, module: nn.Module, states: Sequence[Tensor], scale: float, radius: int) -> Any:
        """Attend with the query, key and value `states`. A `radius` of -1 is no limit."""
        from torch.nn.attention.varlen import varlen_attn

        query, key, value = states
        offsets, max_length = self
        extents = offsets, offsets, max_length, max_length
        return varlen_attn(query, key, value, *extents, scale=scale, window_size=(radius, radius))


class SplitWindows(NamedTuple):
    """Attends on any device and in any precision, in one call for each run of equal `lengths`."""

    lengths: list[int]

    def attend(self, module: nn.Module, states: Sequence[Tensor], scale: float, radius: int) -> Any:
        """Attend with the query, key and value `states`. A `radius` of -1 is no limit."""
        shapes = [(len(list(run)), length) for length, run in groupby(self.lengths)]
        sizes, contexts = [count * length for count, length in shapes], []
        for shape, *parts in zip(shapes, *(each.split(sizes) for each in states), strict=True):
            query, key, value = (part.unflatten(0, shape).transpose(1, 2) for part in parts)
            mask = None
            if 0 <= radius < shape[1] - 1:
                mask = query.new_ones(1, 1, shape[1], shape[1], dtype=torch.bool)
                mask = mask.triu(-radius).tril(radius)
            options = {"scaling": scale, "is_causal": False}
            contexts.append(compute_attention(module, query, key, value, mask, **options)[0])
        return torch.cat([context.flatten(0, 1) for context in contexts])


Windows = FlashWindows | SplitWindows


@cache
def has_flash_attention(device: torch.device, head_width: int) -> bool:
    """Return whether FlashAttention runs on `device` for heads of `head_width`, in bfloat16."""
    if device.type != "cuda" or head_width % 8:
        return False
    states = torch.empty(1, 1, 8, head_width, dtype=torch.bfloat16, device=device)
    parameters = torch.backends.cuda.SDPAParams(states, states, states, None, 0.0, False, False)
    return bool(torch.backends.cuda.can_use_flash_attention(parameters))


def _compute_packed_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, **options: Any
) -> tuple[Tensor, None]:
    """The inputs have the shape (1, head_count, subword_count, head_width)."""
    states = [each.squeeze(0).transpose(0, 1) for each in (query, key, value)]
    radius = (options.get("sliding_window") or 0) - 1
    return options["windows"].attend(module, states, options["scaling"], radius).unsqueeze(0), None


AttentionInterface.register(PACKED_ATTENTION, _compute_packed_attention)
