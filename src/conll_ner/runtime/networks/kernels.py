"""Attention and dropout for transformers' models, where torch's implementations are slow."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

PADDED_ATTENTION = "conll_ner"


def install_fast_kernels(transformer: Any, attention_name: str) -> str:
    """Replace the dropout of `transformer`, and any SDPA with `attention_name`.

    Return the name of the attention that it then has.
    """
    if transformer.config._attn_implementation == "sdpa":  # transformers has no public getter
        transformer.set_attn_implementation(attention_name)
    for module in list(transformer.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Dropout:
                setattr(module, name, Dropout(child.p))
    return str(transformer.config._attn_implementation)


class Dropout(nn.Dropout):
    """On a CPU, torch draws one random number for each element. This splits each into four."""

    def forward(self, rows: Tensor) -> Tensor:
        """Return `rows` after dropout."""
        if not (self.training and 0 < self.p < 1 and rows.is_cpu):
            return super().forward(rows)
        bits = torch.empty(-(-rows.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        samples = bits.view(torch.int16)[: rows.numel()].view(rows.shape)
        keep_mask = samples >= round((self.p - 0.5) * 2**16)
        return rows * keep_mask.to(rows.dtype) * (1 / (1 - self.p))


def compute_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any
) -> Any:
    """Run SDPA, except for bfloat16 training on a CPU, where matmuls are almost 3 times as fast."""
    uses_matmul = (
        module.training
        and query.is_cpu
        and torch.is_autocast_enabled("cpu")
        and query.shape == key.shape
        and (options.get("is_causal") is False if mask is None else mask.dtype == torch.bool)
        and not options.get("dropout")
        and options.get("position_bias") is None
    )
    if not uses_matmul:
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **options)
    scores = (query * (options.get("scaling") or query.shape[-1] ** -0.5)) @ key.mT
    if mask is not None:
        scores += torch.where(mask, 0, torch.finfo(scores.dtype).min).to(scores.dtype)
    return (scores.softmax(-1) @ value).transpose(1, 2).contiguous(), None


def _build_mask(*arguments: Any, **options: Any) -> Any:
    """Always build a mask: testing whether one is needed would synchronize with the GPU."""
    options["allow_is_bidirectional_skip"] = False
    return AttentionMaskInterface()["sdpa"](*arguments, **options)


AttentionInterface.register(PADDED_ATTENTION, compute_attention)
AttentionMaskInterface.register(PADDED_ATTENTION, _build_mask)
