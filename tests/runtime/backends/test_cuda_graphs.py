"""The logic of the CUDA graphs, on a CPU that emulates graphs and FlashAttention.

tests/test_cuda.py runs the real kernels.
"""

from contextlib import contextmanager, nullcontext
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from conll_ner.runtime.backends.cuda_graphs import TrainingGraph
from conll_ner.runtime.backends.torch_backend import build_forward
from conll_ner.runtime.batching.packed_batch import Packing, WindowInput, pack_windows
from conll_ner.runtime.networks.transformer import Transformer
from conll_ner.runtime.tokenization.template import Template

MODEL_TYPES = ["roberta", "bert", "distilbert", "modernbert"]
BFLOAT16_TOLERANCE = 0.03


class EmulatedGraph(TorchDispatchMode):
    """Like a CUDA graph, it replays operators on fixed memory, and runs no Python code again."""

    replay_count = 0

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        host_tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        assert host_tags.isdisjoint(operator.tags), f"{operator} would synchronize"
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view:
            self.calls.append((operator, args, kwargs or {}, result))
        return result

    def replay(self):
        EmulatedGraph.replay_count += 1
        with torch.no_grad():
            for operator, args, kwargs, result in self.calls:
                new_result = operator(*args, **kwargs)
                for old, new in zip(tree_leaves(result), tree_leaves(new_result), strict=True):
                    if old is not None:
                        old.data.copy_(new)


def iter_attention(query, key, value, offsets, max_length, options):
    """Check the kernel's preconditions, and yield each window's rows and attention weights."""
    assert {each.dtype for each in (query, key, value)} == {torch.bfloat16}
    assert {each.stride(-1) for each in (query, key, value)} == {1}
    assert offsets.dtype == torch.int32 and offsets.is_contiguous()
    assert offsets[[0, -1]].tolist() == [0, len(query)]
    for start, end in pairwise(offsets.tolist()):
        assert 0 <= end - start <= max_length
        if end > start:
            rows = slice(start, end)
            scores = torch.einsum("qhd,khd->hqk", query[rows].float(), key[rows].float())
            distances = (torch.arange(end - start)[:, None] - torch.arange(end - start)).abs()
            if (radius := options["window_size_left"]) >= 0:
                scores = scores.masked_fill(distances > radius, -torch.inf)
            yield rows, (scores * options["scale"]).softmax(-1)


def run_flash_forward(query, key, value, offsets, _, max_length, *args, **options):
    windows = iter_attention(query, key, value, offsets, max_length, options)
    parts = [torch.einsum("hqk,khd->qhd", each, value[rows].float()) for rows, each in windows]
    return torch.cat(parts).bfloat16(), *(torch.zeros(1) for _ in range(4))


def run_flash_backward(d_output, query, key, value, out, lse, offsets, _, length, *args, **options):
    gradients = d_query, d_key, d_value = [torch.empty_like(x) for x in (query, key, value)]
    for rows, weights in iter_attention(query, key, value, offsets, length, options):
        d_weights = torch.einsum("qhd,khd->hqk", d_output[rows].float(), value[rows].float())
        d_scores = weights * (d_weights - (weights * d_weights).sum(-1, True)) * options["scale"]
        d_query[rows] = torch.einsum("hqk,khd->qhd", d_scores, key[rows].float())
        d_key[rows] = torch.einsum("hqk,qhd->khd", d_scores, query[rows].float())
        d_value[rows] = torch.einsum("hqk,qhd->khd", weights, d_output[rows].float())
    return tuple(gradients)


@contextmanager
def emulate_cuda():
    event = SimpleNamespace(wait=lambda: None, record=lambda: None)
    stream = SimpleNamespace(record_event=lambda: event)
    library = torch.library.Library("aten", "IMPL")
    library.impl("_flash_attention_forward", run_flash_forward, "CPU")
    library.impl("_flash_attention_backward", run_flash_backward, "CPU")
    with pytest.MonkeyPatch.context() as patch:
        for name, replacement in {
            "CUDAGraph": EmulatedGraph,
            "graph": lambda graph, pool, stream, capture_error_mode: graph,
            "graph_pool_handle": object,
            "Stream": lambda device=None: stream,
            "current_stream": lambda device: stream,
            "device": nullcontext,
        }.items():
            patch.setattr(torch.cuda, name, replacement)
        patch.setattr(torch.random, "fork_rng", nullcontext)
        patch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
        patch.setattr(Transformer, "uses_bfloat16", True)
        patch.setattr(Transformer, "uses_flash_attention", True)
        patch.setattr(EmulatedGraph, "replay_count", 0)
        yield


def build_network(model_type):
    settings = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
    settings |= {"hidden_dim": 48, "local_attention": 16, "initializer_range": 0.1}
    settings |= dict.fromkeys(["hidden_dropout_prob", "dropout", "attention_dropout"], 0.0)
    settings |= {"attention_probs_dropout_prob": 0.0}
    settings |= dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
    settings |= {"vocab_size": 100, "pad_token_id": 1, "max_position_embeddings": 66}
    config = transformers.AutoConfig.for_model(model_type, num_hidden_layers=2, **settings)
    torch.manual_seed(0)
    return Transformer(transformers.AutoModel.from_config(config), 1, True, False).train()


def pack_random_windows(lengths):
    windows = []
    for length in lengths:
        ids, indices = np.random.default_rng(length).integers(3, 100, length), np.arange(length)
        windows.append(WindowInput(ids, ids[:, None] % [5, 9], indices, indices))
    (batch,) = pack_windows(windows, Template([0], [], [2]), 64, Packing(10_000))
    return batch


def measure_error(actual, expected):
    return float((actual - expected).detach().norm() / expected.detach().norm())


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_each_replay_computes_its_own_batch(model_type):
    network = build_network(model_type)
    # The last batch has more windows than any graph.
    all_lengths = [[20], [3, 9], [60, 40, 1], [50, 7, 30], [1] * 300]
    batches = list(map(pack_random_windows, all_lengths))
    expected = list(map(network, batches))
    with emulate_cuda():
        forward = build_forward(network)
        with torch.inference_mode():
            actual = list(map(forward, batches))
        assert EmulatedGraph.replay_count == len(batches) - 1
    assert max(map(measure_error, actual, expected)) < BFLOAT16_TOLERANCE


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_training_follows_the_batch_and_the_updated_weights(model_type):
    short, full, too_long = map(pack_random_windows, ([5, 40], [62, 62], [60, 60, 60]))

    def compute_gradients(network, forward):
        for batches in ([short], [full], [too_long], [full, short], [short]):
            for batch in batches:
                forward(batch)[:, :8].square().mean().backward()
            weights = [weight for weight in network.parameters() if weight.grad is not None]
            yield torch.cat([weight.grad.flatten() for weight in weights])
            network.zero_grad()
            for weight in weights:
                weight.data.mul_(0.9)

    expected = list(compute_gradients(network := build_network(model_type), network))
    network = build_network(model_type)
    with emulate_cuda():
        actual = list(compute_gradients(network, TrainingGraph(network, 128)))
        assert EmulatedGraph.replay_count == 2 * 4
    assert max(map(measure_error, actual, expected)) < BFLOAT16_TOLERANCE
