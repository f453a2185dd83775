"""The loss of linear tag heads on the encoder's device. Only their gradients return to the host."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..runtime.backends.cuda_graphs import TrainingGraph
from ..runtime.components.tagging import UNKNOWN_TAG, TaggingPipe
from ..runtime.networks.network import copy_to_device
from ..runtime.soft_tags import UNKNOWN_PROBABILITY, build_soft_targets
from .prepared import PreparedBatch


def start_backward(
    graph: TrainingGraph, heads: Mapping[str, TaggingPipe], batch: PreparedBatch, dropout: float
) -> Callable[[], dict[str, float]]:
    """Queue the forward and backward passes over `batch`, for the network of `graph`.

    The returned function waits for them, adds the gradients of `heads`, and returns their losses.
    """
    network = graph.network
    layers = [head.model.get_ref("output") for head in heads.values()]
    ops, tag_counts = layers[0].ops, [head.output_count for head in heads.values()]
    # All heads are one matrix, whose last column holds the biases.
    tables = [np.column_stack([ops.to_numpy(x.get_param(name)) for name in "Wb"]) for x in layers]
    weights, gold_tags = network.to_tensors(np.concatenate(tables), batch.gold_tags.T.astype(int))
    weights.requires_grad_()
    vectors = functional.dropout(torch.cat([graph(part) for part in batch.parts]), dropout)
    scores = functional.linear(vectors, weights[:, :-1], weights[:, -1]).split(tag_counts, dim=1)
    losses = torch.stack(
        [
            _sum_loss(scores[index], gold_tags[index], batch.soft_tags.get(name))
            * (head.loss_weight / max(batch.word_count, 1))
            for index, (name, head) in enumerate(heads.items())
        ]
    )
    losses.sum().backward()

    def finish_backward() -> dict[str, float]:
        gradient: Any = weights.grad
        gradients = np.split(gradient.cpu().numpy(), np.cumsum(tag_counts)[:-1])
        for layer, table in zip(layers, gradients, strict=True):
            layer.inc_grad("W", ops.asarray2f(np.ascontiguousarray(table[:, :-1])))
            layer.inc_grad("b", ops.asarray1f(np.ascontiguousarray(table[:, -1])))
        return dict(zip(heads, losses.tolist(), strict=True))

    return finish_backward


def _sum_loss(scores: torch.Tensor, gold_tags: torch.Tensor, soft_tags: Any) -> torch.Tensor:
    """Return the cross-entropy of `scores`. A row with `soft_tags` uses those instead of gold."""
    log_probabilities = scores.log_softmax(dim=1)
    # A row with `UNKNOWN_TAG` matches no column.
    targets = (gold_tags[:, None] == torch.arange(scores.shape[1], device=scores.device)).float()
    if soft_tags is not None:
        rows, table = soft_tags.any(axis=1), np.zeros(soft_tags.shape, np.float32)
        predicted = np.ones_like(table)
        if UNKNOWN_PROBABILITY in soft_tags:  # only these need the predictions, and so must wait
            predicted = log_probabilities.detach().exp().cpu().numpy()
        table[rows] = build_soft_targets(soft_tags[rows], predicted[rows])
        soft_targets = copy_to_device(torch.from_numpy(table), scores.device)
        targets = torch.where(soft_targets.any(dim=1, keepdim=True), soft_targets, targets)
        targets *= (gold_tags != UNKNOWN_TAG)[:, None]
    return -(targets * log_probabilities).sum()
