"""Reads the config and tokenizer in a model directory, for which transformers needs no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from logging import getLogger
from pathlib import Path
from typing import Any

# Without torch, the import below would tell the user that no model can be used.
getLogger("transformers").addFilter(lambda record: "PyTorch was not found" not in str(record.msg))

from transformers import AutoConfig, AutoTokenizer  # noqa: E402
from transformers.utils import logging  # noqa: E402


def load_config(directory: Path) -> Any:
    """Return the transformers config. Refuse an encoder-decoder model and custom model code."""
    with suppress_transformers_output():
        config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
    if config.is_encoder_decoder:
        raise ValueError(f"{config.model_type} is an encoder-decoder model")
    return config


def load_tokenizer(directory: Path) -> Any:
    """Return the transformers tokenizer. Refuse the empty one that missing files produce."""
    with suppress_transformers_output():
        tokenizer = AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it has no tokenizer files")
    return tokenizer


def get_special_ids(tokenizer: Any) -> tuple[int, int]:
    """Return the ID of the unknown subword and the ID of padding."""
    padding_id = tokenizer.pad_token_id or 0
    return padding_id if tokenizer.unk_token_id is None else tokenizer.unk_token_id, padding_id


def get_max_length(config: Any) -> int | None:
    """Return the window length that `config` allows. RoBERTa leaves two positions unused."""
    position_count: int = getattr(config, "max_position_embeddings", 0)
    return position_count - 2 if position_count > 0 else None


@contextmanager
def suppress_transformers_output() -> Iterator[None]:
    """Hide transformers' report on the pretraining head that we drop, and its loading bar."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(
        lambda bar, args, options: bar(*args, **options | {"disable": True})
    )
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)
