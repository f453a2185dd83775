"""Saves and loads the optimizer state of a checkpoint.

A tensor is named PIPE/NODE_INDEX/PARAMETER/FIELD, because thinc's ids differ between processes.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from spacy.language import Language
from spacy.ty import TrainableComponent
from thinc.api import Model, PyTorchShim

from ..runtime.checksums import reraise_as_damaged
from ..runtime.models.shim import get_shims
from ..runtime.optimizer import AdamW


def save_optimizer_state(optimizer: AdamW, nlp: Language, path: Path) -> None:
    """Write the state that `optimizer` has for the parameters of `nlp` to `path`."""
    nodes = dict(_iter_nodes(nlp))
    # Nodes and shims are numbered separately, so an id alone is ambiguous.
    node_keys = {(node.id, name) for node in nodes.values() for name in node.param_names}
    tensors = {}
    for prefix, node in nodes.items():
        shim_ids = {shim.id for shim in node.shims}
        for key in optimizer.mom1:
            if key[0] in ({node.id} if key in node_keys else shim_ids):
                tensors[f"{prefix}/{key[1]}/exp_avg"] = torch.as_tensor(optimizer.mom1[key])
                tensors[f"{prefix}/{key[1]}/exp_avg_sq"] = torch.as_tensor(optimizer.mom2[key])
                tensors[f"{prefix}/{key[1]}/step"] = torch.tensor(optimizer.nr_update[key])
        for shim_id in shim_ids & optimizer.torch_optimizers.keys():
            state_dict = optimizer.torch_optimizers[shim_id].state_dict()
            for index, name in _iter_parameter_names(state_dict):
                for field, tensor in state_dict["state"].get(index, {}).items():
                    tensors[f"{prefix}/{name}/{field}"] = tensor
    try:
        save_file(tensors, path)  # with no copy in memory: the state is twice the model's size
    except SafetensorError as error:
        raise OSError(str(error)) from error


def load_optimizer_state(optimizer: AdamW, nlp: Language, path: Path) -> None:
    """Give `optimizer` the state for `nlp` that `save_optimizer_state` wrote to `path`."""
    with reraise_as_damaged(path):
        tensors = load_file(path)
    states: dict[str, dict[str, dict[str, torch.Tensor]]] = {}  # by prefix, parameter and field
    for tensor_name, tensor in tensors.items():
        prefix, name, field = tensor_name.rsplit("/", 2)
        states.setdefault(prefix, {}).setdefault(name, {})[field] = tensor.clone()  # not mapped
    for prefix, node in _iter_nodes(nlp):
        node_states = states.get(prefix, {})
        shim_ids = [shim.id for shim in node.shims if isinstance(shim, PyTorchShim)]
        for name, fields in node_states.items():
            for owner_id in [node.id] if name in node.param_names else shim_ids:
                key = owner_id, name
                optimizer.mom1[key] = node.ops.xp.asarray(fields["exp_avg"].numpy())
                optimizer.mom2[key] = node.ops.xp.asarray(fields["exp_avg_sq"].numpy())
                optimizer.nr_update[key] = int(fields["step"])
        for shim in get_shims(nlp):
            if node_states and shim in node.shims:
                torch_optimizer = optimizer.get_torch_optimizer(shim.id, shim.network)
                state_dict = torch_optimizer.state_dict()
                names = _iter_parameter_names(state_dict)
                state_dict["state"] = {i: node_states[n] for i, n in names if n in node_states}
                torch_optimizer.load_state_dict(state_dict)


def _iter_nodes(nlp: Language) -> Iterator[tuple[str, Model[Any, Any]]]:
    for name, pipe in nlp.pipeline:
        if isinstance(pipe, TrainableComponent) and isinstance(pipe.model, Model):
            yield from ((f"{name}/{i}", node) for i, node in enumerate(pipe.model.walk()))


def _iter_parameter_names(state_dict: dict[str, Any]) -> Iterator[tuple[int, str]]:
    for group in state_dict["param_groups"]:
        yield from zip(group["params"], group["param_names"], strict=True)
