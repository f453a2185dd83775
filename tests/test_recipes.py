"""The logic in the scripts that rebuild the shipped weights."""

from importlib import import_module

import pytest
import torch
import transformers


@pytest.fixture(autouse=True)
def importable_scripts(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "scripts")


def test_pruning_constant_neurons_keeps_the_output(encoders, tmp_path):
    model = transformers.AutoModel.from_pretrained(encoders["bert"])
    with torch.no_grad():
        for layer in model.encoder.layer:
            layer.intermediate.dense.weight[::2] = 0
            layer.intermediate.dense.bias[::2] = 1
    ids, width = torch.arange(4, 44)[None], model.config.intermediate_size // 2
    expected = model(ids).last_hidden_state
    import_module("ready.encoder").prune_feed_forward(model, width, lambda: model(ids))
    model.save_pretrained(tmp_path)
    pruned = transformers.AutoModel.from_pretrained(tmp_path)
    assert len(pruned.encoder.layer[0].intermediate.dense.weight) == width
    torch.testing.assert_close(pruned(ids).last_hidden_state, expected, atol=1e-4, rtol=0)
