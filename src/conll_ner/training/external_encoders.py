"""Training on the pipes of spacy-transformers and spacy-curated-transformers."""

import json
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

from spacy.language import Language
from thinc.api import Config, Model

from ..runtime.errors import UserError
from ..runtime.pretrained.hub import open_model

# By factory: the module that defines it, and the extra that installs it.
_LIBRARIES = {
    "transformer": ("spacy_transformers", "spacy-transformers"),
    "curated_transformer": ("spacy_curated_transformers", "curated"),
}
# Their registered functions that pass a `name` setting to transformers.
_HUB_CLIENTS = (
    "spacy-transformers.TransformerModel.",
    "spacy-curated-transformers.HFTransformerEncoderLoader.",
)
# spacy-curated-transformers' names for a network's sizes, and Hugging Face's.
_SIZES = {
    "vocab_size": "vocab_size",
    "hidden_width": "hidden_size",
    "intermediate_width": "intermediate_size",
    "num_attention_heads": "num_attention_heads",
    "num_hidden_layers": "num_hidden_layers",
    "max_position_embeddings": "max_position_embeddings",
    "type_vocab_size": "type_vocab_size",
    "layer_norm_eps": "layer_norm_eps",
    "padding_idx": "pad_token_id",
}


def uses_external_encoder(config: Config) -> bool:
    """Return whether `config` has another library's transformer pipe."""
    return any(pipe.get("factory") in _LIBRARIES for pipe in config["components"].values())


def require_module(module: str, extra: str) -> None:
    """Raise if `module`, which conll-ner's `extra` installs, is missing."""
    if find_spec(module) is None:
        raise UserError(
            f"This config requires {module.replace('_', '-')}. Install conll-ner with its "
            f"'{extra}' extra: in a checkout, pip install \".[train,{extra}]\"."
        )


def configure_external_encoder(config: Config) -> None:
    """Check that the libraries of `config` are installed, and set a curated network's sizes."""
    for pipe in config["components"].values():
        if pipe.get("factory") in _LIBRARIES:
            require_module(*_LIBRARIES[pipe["factory"]])
    # That library builds its network from the config, not from the weights that it loads.
    network = config["components"].get("transformer", {}).get("model", {}).get("network", {})
    if network.get("@architectures") != "spacy-curated-transformers.RobertaTransformer.v1":
        return
    from ..runtime.pretrained.model_files import load_config

    name = config["model"]["encoder"]
    with open_model(name) as directory:
        encoder_config = load_config(directory)
    if encoder_config.model_type != "roberta":
        raise UserError(
            f"This config requires a RoBERTa encoder, but '{name}' is {encoder_config.model_type}. "
            "Use another --encoder or --config."
        )
    network.update({size: getattr(encoder_config, source) for size, source in _SIZES.items()})


def build_curated_tokenizer_loader(name: str) -> Callable[..., Model[Any, Any]]:
    """Return a loader of the tokenizer of `name`. The library's own fails on transformers 5."""

    def load(model: Model[Any, Any], X: Any = None, Y: Any = None) -> Model[Any, Any]:
        from curated_tokenizers import ByteBPEProcessor

        from ..runtime.pretrained.model_files import load_tokenizer

        with open_model(name) as directory:
            tokenizer = load_tokenizer(directory)
            bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
            merges = [tuple(merge) for merge in bpe["merges"]]
        model.attrs["byte_bpe_processor"] = ByteBPEProcessor(bpe["vocab"], merges)
        for role in ("bos", "eos", "unk"):
            model.attrs[f"{role}_piece"] = getattr(tokenizer, f"{role}_token")
        return model

    return load


def initialize_pipeline(initialize: Callable[[Config], Language], config: Config) -> Language:
    """Call `initialize`, giving another library's pipe a directory instead of a Hub name.

    The returned pipeline has the name again, so that no cache path is stored with it.
    """
    local_config = config.copy()
    sections = zip(
        _find_hub_sections(local_config), _find_hub_sections(config.interpolate()), strict=True
    )
    settings, names = {}, {}  # by directory: the uninterpolated setting, and its value
    for section, interpolated_section in sections:
        with open_model(name := interpolated_section["name"]) as directory:
            settings[str(directory)], names[str(directory)] = section["name"], name
            section["name"] = str(directory)
    nlp = initialize(local_config)
    for section in _find_hub_sections(nlp.config):
        section["name"] = settings.get(section["name"], section["name"])
    for pipe_name in nlp.component_names:
        if nlp.get_pipe_meta(pipe_name).factory == "transformer":
            model = nlp.get_pipe(pipe_name).model  # type: ignore[attr-defined]
            name = names.get(model.attrs["name"], model.attrs["name"])
            model.attrs["name"] = model.transformer.config.name_or_path = name
    return nlp


def _find_hub_sections(section: dict[str, Any]) -> Iterator[dict[str, Any]]:
    function = section.get("@architectures") or section.get("@model_loaders") or ""
    if function.startswith(_HUB_CLIENTS):
        yield section
    for value in section.values():
        if isinstance(value, dict):
            yield from _find_hub_sections(value)
