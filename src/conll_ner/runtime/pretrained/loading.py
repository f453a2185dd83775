"""Builds transformers' models, from the Hugging Face Hub, a directory or stored weights."""

import inspect
import json
from pathlib import Path
from typing import Any

import torch
from transformers import MODEL_FOR_QUESTION_ANSWERING_MAPPING, MODEL_MAPPING, AutoConfig

from ..artifacts.quantization import Weights
from ..errors import UserError
from ..tokenization.subwords import SubwordTokenizer
from .hub import open_model
from .model_files import get_special_ids, load_config, load_tokenizer, suppress_transformers_output

PREDICTION_HEAD_KEY = "has_prediction_head"  # in the config of an imported ModernBERT

# Dropout on the attention weights disables the CPU's fused attention kernel.
_ATTENTION_DROPOUTS = {"attention_probs_dropout_prob", "attention_dropout"}


def load_pretrained(name: str) -> tuple[Any, SubwordTokenizer]:
    """Return the pretrained encoder with this Hub name or directory, and its subword tokenizer."""
    with open_model(name) as directory:
        tokenizer = load_tokenizer(directory)
        arguments = tokenizer.backend_tokenizer.to_str(), *get_special_ids(tokenizer)
        return load_encoder(directory), SubwordTokenizer(*arguments)


def load_encoder(directory: Path) -> Any:
    """Return the transformers model in `directory`, without attention dropout."""
    return load_model(directory, disable_attention_dropout(load_config(directory)))[0]


def disable_attention_dropout(config: Any) -> Any:
    """Set the attention dropout of `config` to 0, and return `config`."""
    config.update(dict.fromkeys(_ATTENTION_DROPOUTS & {*config, *config.attribute_map}, 0.0))
    return config


def restore_model(config_json: str, weights: Weights, has_answer_head: bool = False) -> Any:
    """Return the model that was stored as `config_json` and `weights`, without using the Hub."""
    config = AutoConfig.for_model(**json.loads(config_json))
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    return load_model(None, config, has_answer_head, state_dict=tensors)[0]


def load_model(
    directory: Path | None, config: Any, has_answer_head: bool = False, **options: Any
) -> tuple[Any, set[str]]:
    """Return the float32 model for `config`, and the keys that `directory` has no weights for.

    Only a pooler's or an answer head's may be missing. `options` go to `from_pretrained`.
    """
    classes: Any = MODEL_FOR_QUESTION_ANSWERING_MAPPING if has_answer_head else MODEL_MAPPING
    model_class = classes[type(config)]
    if getattr(config, PREDICTION_HEAD_KEY, False):
        from .modernbert_head import ModernBertWithHead

        model_class = ModernBertWithHead
    if "add_pooling_layer" in inspect.signature(model_class.__init__).parameters:
        options["add_pooling_layer"] = False
    # A missing answer head is initialized at random, which must not affect a seeded run.
    with torch.random.fork_rng([], enabled=has_answer_head):
        model, report = load_weights(model_class, directory, config, **options)
    prefix = f"{model.base_model_prefix}." if has_answer_head else ""
    missing_keys = set(report["missing_keys"])
    if required := [key for key in missing_keys if key.startswith(prefix) and "pooler" not in key]:
        raise ValueError(f"{len(required)} of its weights are missing, first {min(required)}")
    return model, missing_keys


def load_weights(
    model_class: Any, directory: Path | None, config: Any, **options: Any
) -> tuple[Any, dict[str, Any]]:
    """Return `model_class` in float32, and transformers' report of missing and unexpected keys.

    No code is downloaded, although a config may name kernels on the Hub or a quantizer that uses
    them, and although transformers downloads CUDA kernels by default.
    """
    if getattr(config, "quantization_config", None) is not None:
        raise UserError("The model's config.json has a quantization_config. Use its float weights.")
    options |= {"use_kernels": False, "attn_implementation": None, "experts_implementation": None}
    options |= {"dtype": torch.float32, "weights_only": True, "output_loading_info": True}
    with suppress_transformers_output():
        model, report = model_class.from_pretrained(directory, config=config, **options)
    return model, report
