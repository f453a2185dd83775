from itertools import pairwise

import numpy as np
import pytest
import spacy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from conll_ner.runtime.backends.cuda_graphs import TrainingGraph
from conll_ner.runtime.backends.torch_backend import TorchBackend
from conll_ner.runtime.batching.packed_batch import Packing, pack_encoding
from conll_ner.runtime.models import encoder_shim
from conll_ner.runtime.networks.kernels import Dropout, compute_attention
from conll_ner.runtime.networks.packed_attention import SplitWindows
from conll_ner.runtime.networks.transformer import (
    OFFSETS,
    Transformer,
    build_table,
    select_output_rows,
)
from conll_ner.runtime.pretrained.loading import load_pretrained

TEXTS = ["Maria Okafor visited Berlin on Monday. " * n for n in (1, 3, 3, 40, 41)]


def build_network_and_batches(directory, budget=512, mixed_precision=True):
    transformer, tokenizer = load_pretrained(str(directory))
    encoding = tokenizer(*spacy.blank("en").pipe(TEXTS))
    batches = list(pack_encoding(encoding, tokenizer.template, 512, Packing(budget, 1, True)))
    network = Transformer(transformer, tokenizer.padding_id, False, mixed_precision)
    return network.copy_for_inference(), batches


@pytest.mark.parametrize("family", ["roberta", "bert", "distilbert", "modernbert", "electra"])
def test_rows_and_gradients_equal_those_of_transformers_on_each_window(qa_models, family):
    network, (batch,) = build_network_and_batches(qa_models[family], 4096, mixed_precision=False)
    assert network.is_packed == (family != "electra")
    reference, ids = load_pretrained(str(qa_models[family]))[0], torch.from_numpy(batch.ids)
    windows = [reference(ids[None, start:end])[0][0] for start, end in pairwise(batch.offsets)]
    expected, actual = torch.cat(windows)[batch.output_indices], TrainingGraph(network, 64)(batch)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)
    for rows in (expected, actual):
        rows[:, 0].mean().backward()
    for weight, expected_weight in zip(network.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(weight.grad, expected_weight.grad, atol=1e-4, rtol=1e-3)


def test_the_padding_of_a_fixed_shape_forms_windows_and_changes_no_row(encoders):
    network, batches = build_network_and_batches(encoders["roberta"], mixed_precision=False)
    batch = batches[-1]
    expected = network(batch)

    @settings(max_examples=10)
    @given(st.integers(0, 300), st.integers(70, 200))
    def check_padding(padding_count, max_length):
        table = torch.from_numpy(build_table(batch, len(batch.ids) + padding_count, max_length))
        lengths = table[OFFSETS].diff()
        assert 0 <= lengths.min() <= lengths.max() <= max_length
        rows = network.encode_packed(table, SplitWindows(lengths[lengths > 0].tolist()))
        torch.testing.assert_close(select_output_rows(rows, table, batch), expected)

    check_padding()


def test_a_linear_layer_is_queued_with_the_batches_and_delivered_on_request(encoders):
    network, batches = build_network_and_batches(encoders["bert"], mixed_precision=False)
    weight, bias = np.random.default_rng(0).random((3, 64), np.float32), np.float32([1, 2, 3])
    outputs, backend = [], TorchBackend(network, torch.Tensor.numpy)
    wait = backend.submit_linear(batches, weight, bias, lambda _, scores: outputs.append(scores))
    assert not outputs
    wait()
    for batch, scores in zip(batches, outputs, strict=True):
        assert np.allclose(scores, network(batch).detach().numpy() @ weight.T + bias, atol=1e-4)


@pytest.mark.parametrize("family", ["roberta", "bert", "modernbert"])
def test_the_forward_pass_has_no_operator_that_synchronizes_a_gpu(encoders, family):
    network, batches = build_network_and_batches(encoders[family])
    called = set()

    class OperatorRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            called.add(function.overloadpacket.__name__)
            return function(*arguments, **options or {})

    with torch.no_grad(), OperatorRecorder():
        network(batches[0])
    assert "embedding" in called
    assert not called & {"_local_scalar_dense", "item", "is_nonzero", "nonzero", "equal"}


def test_the_next_batch_starts_before_the_callback_gets_the_previous_one(encoders):
    network, batches = build_network_and_batches(encoders["bert"])
    events = []
    network.register_forward_pre_hook(lambda *_: events.append("run"))
    lazy_batches = (events.append("build") or batch for batch in batches[:2])
    backend = TorchBackend(network, lambda _: events.append("wait"))
    backend.run(lazy_batches, lambda *_: events.append("use"))
    assert events == ["build", "run", "build", "wait", "run", "use", "wait", "use"]


def test_the_gpu_code_path_predicts_the_same_entities_as_the_export(nlp, model, monkeypatch):
    devices = []
    monkeypatch.setattr(encoder_shim, "should_use_gpu", lambda: True)
    monkeypatch.setattr(Transformer, "move_to", lambda _, device, threads: devices.append(device))
    other = spacy.load(model)
    shim = other.get_pipe("encoder").shim
    assert len(devices) == 1  # the torch module is built at load
    shim.device_type = "cuda"
    assert shim.onnx_backend is None
    texts = TEXTS * 14  # enough for the encoder to start a pass itself
    for expected, actual in zip(nlp.pipe(texts), other.pipe(texts), strict=True):
        assert expected.to_json()["ents"] == actual.to_json()["ents"] != []


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_fraction_uniformly_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = Dropout(rate)(torch.ones(50_001, 4))
    assert np.allclose((dropped == 0).float().mean(0), rate, atol=0.01)
    assert dropped.max() == pytest.approx(1 / (1 - rate))
    assert Dropout(rate).eval()(torch.ones(3)).all()


@pytest.mark.parametrize("has_mask", [True, False])
def test_training_attention_matches_inference_attention(has_mask):
    torch.manual_seed(0)
    inputs = torch.randn(3, 2, 4, 20, 16).bfloat16()
    mask = (torch.arange(20) < torch.tensor([[20], [7]]))[:, None, None] if has_mask else None
    module = torch.nn.Identity()
    with torch.autocast("cpu"):
        matmul, fused = (
            compute_attention(module.train(on), *inputs, mask, scaling=0.3, is_causal=False)[0]
            for on in (True, False)
        )
    assert 0 < (matmul - fused).abs().max() < 0.05
