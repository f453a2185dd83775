"""Checks and loads a transformers token classifier."""

import json
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING

from ..runtime.errors import UserError, quote_value
from ..runtime.families.registry import get_family
from ..runtime.networks.network import to_numpy
from ..runtime.pretrained import loading, model_files
from ..runtime.tokenization.subwords import SubwordTokenizer
from .tags import TagSet, parse_tag_names

_MODEL_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta", "camembert", "modernbert")
_SUPPORTED = "Use a BERT, DistilBERT, RoBERTa, XLM-RoBERTa, CamemBERT or ModernBERT model."
_HEAD_ACTIVATIONS = ("gelu", "silu")
# Checkpoints often keep these, which token classification does not use.
_UNUSED_MODULES = {"pooler", "position_ids", "cls", "lm_head", "decoder"}


@dataclass(frozen=True)
class Classifier:
    """A token classifier, as an encoder and the linear layer on its output."""

    encoder: Any  # a transformers model
    tokenizer: SubwordTokenizer
    weight: NDArray[np.float32]  # (output_count, width)
    bias: NDArray[np.float32]
    max_length: int  # of a window, in subwords


def read_config(directory: Path, tag_names: Sequence[str]) -> tuple[Any, TagSet]:
    """Return the config in `directory` and its tags, or `tag_names`. Raise if it is unsupported."""
    if not (path := directory / "config.json").is_file():
        raise UserError("it has no config.json. Name a directory that save_pretrained wrote.")
    values = json.loads(path.read_bytes())
    if values.get("auto_map"):
        raise UserError(
            f"it needs the Python code in its repository (auto_map in config.json), and conll-ner "
            f"runs no downloaded code. {_SUPPORTED}"
        )
    if (model_type := values.get("model_type")) not in _MODEL_TYPES:
        raise UserError(f"the architecture {quote_value(model_type)} is unsupported. {_SUPPORTED}")
    config = model_files.load_config(directory)
    if others := [
        a for a in config.architectures or [] if not a.endswith("ForTokenClassification")
    ]:
        raise UserError(
            f"it is a {quote_value(others[0])}, not a token classifier. To train a pipeline on "
            "its encoder, use 'conll-ner train --encoder'."
        )
    has_head = getattr(config, "classifier_activation", "gelu") in _HEAD_ACTIVATIONS
    if not (has_head and get_family(config.to_json_string()).has_graph):
        raise UserError(
            "its config.json has a nonstandard activation, position embedding or decoder setting, "
            "for which there is no ONNX export. Use a model with the architecture's defaults."
        )
    output_count = len(config.id2label)
    if tag_names and len(tag_names) != output_count:
        raise UserError(
            f"it has {output_count} outputs, but --tag-names has {len(tag_names)} tags. Give one "
            "for each output."
        )
    names = tag_names or [str(config.id2label.get(i, i)) for i in range(output_count)]
    return config, parse_tag_names(names)


def load_classifier(directory: Path, config: Any) -> Classifier:
    """Return the model in `directory`, whose `config` has passed `read_config`."""
    tokenizer = model_files.load_tokenizer(directory)
    if not tokenizer.is_fast:
        raise UserError(
            f"its {type(tokenizer).__name__} is Python code without a tokenizer.json, which the "
            "runtime needs. Use a model with a fast tokenizer."
        )
    ids = set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids)
    if max(ids) >= config.vocab_size:
        raise UserError(
            f"its tokenizer has the ID {max(ids):,}, but it has only {config.vocab_size:,} "
            "embeddings. Save the model again with the tokenizer that it was trained with."
        )
    model = _load_model(directory, loading.disable_attention_dropout(config))
    encoder = model.base_model
    if config.model_type == "modernbert":
        tensors = encoder.state_dict() | model.head.state_dict(prefix="head.")
        config.update({loading.PREDICTION_HEAD_KEY: True})
        encoder = loading.restore_model(config.to_json_string(), to_numpy(tensors))
    output_layer = to_numpy(model.classifier.state_dict())
    # RoBERTa's positions start after the padding ID.
    offset = getattr(encoder.embeddings, "padding_idx", -1) + 1
    return Classifier(
        encoder,
        SubwordTokenizer(
            tokenizer.backend_tokenizer.to_str(), *model_files.get_special_ids(tokenizer)
        ),
        output_layer["weight"],
        output_layer["bias"],
        config.max_position_embeddings - max(offset, 2),
    )


def _load_model(directory: Path, config: Any) -> Any:
    classes: Any = MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING
    try:
        model, report = loading.load_weights(classes[type(config)], directory, config)
    except pickle.UnpicklingError as error:
        raise UserError(
            "its pytorch_model.bin is damaged, or has objects other than tensors, which could run "
            "code. Use a copy of the weights in safetensors."
        ) from error
    if missing := report["missing_keys"]:
        raise UserError(
            f"{len(missing)} of its weights are missing, first {min(missing)}. Name a model that "
            "was trained for token classification."
        )
    if extra := [k for k in report["unexpected_keys"] if _UNUSED_MODULES.isdisjoint(k.split("."))]:
        raise UserError(
            f"it has layers that {type(model).__name__} lacks, first {quote_value(min(extra))}, "
            "so its predictions would be wrong. Use a model with a linear classifier and no CRF."
        )
    return model
