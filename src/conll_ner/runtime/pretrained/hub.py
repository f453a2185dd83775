"""Resolves a Hugging Face model name to a local directory. No other module contacts the Hub.

transformers is given only that directory, because with a name it retries each file for minutes
before it reads the cache.
"""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors

from ..errors import UserError, summarize_error

# The commit of each default model. It is not a config value, since configs name training runs.
PINNED_REVISIONS = {
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "FacebookAI/roberta-large": "722cf37b1afa9454edce342e7895e588b6ff1d59",
    "FacebookAI/xlm-roberta-base": "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
    "FacebookAI/xlm-roberta-large": "c23d21b0620b635a76227c604d44e43a9f0ee389",
    "answerdotai/ModernBERT-base": "8949b909ec900327062f0ebf497f51aef5e6f0c8",
    "answerdotai/ModernBERT-large": "45bb4654a4d5aaff24dd11d4781fa46d39bf8c13",
    # The ready-made adapter was trained on this commit.
    "deepset/roberta-base-squad2": "adc3b06f79f797d1c575d5479d6f5efe54a9e3b4",
    "distilbert/distilbert-base-cased": "6ea81172465e8b0ad3fddeed32b986cdcdcffcf0",
    "distilbert/distilbert-base-multilingual-cased": "45c032ab32cc946ad88a166f7cb282f58c753c2e",
    "jhu-clsp/mmBERT-base": "c5955035435e2bf121cde7f3c8863ef52ff35d82",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
}

_MAIN = "main"
_CONFIG, _TOKENIZER_CONFIG = "config.json", "tokenizer_config.json"
_VOCABULARY_PATTERNS = ("tokenizer.json", "vocab.*", "*.model")
_TOKENIZER_PATTERNS = (
    *_VOCABULARY_PATTERNS,
    "tokenizer*.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "merges.txt",
    "bpe.codes",
    "entity_vocab.json",
)
# In transformers' order of preference. An index lists the shards of a large model.
_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# The card is last, so that a cached card implies that the others were downloaded.
DOCUMENT_PATTERNS = ("LICEN[CS]E*", "NOTICE*", constants.REPOCARD_NAME)
_TOKEN_REMEDY = "set HF_TOKEN to a token with access, or run 'hf auth login'"


class HubError(Exception):
    """A failed download. Its message has the cause and the remedy."""


@contextmanager
def open_model(
    name: str, role: str = "encoder", check_config: Callable[[Path], object] | None = None
) -> Iterator[Path]:
    """Yield the directory of the model `name`: a directory, or OWNER/NAME[@REVISION] on the Hub.

    A failure to download the model, or to read it in the block, raises a `UserError` that calls
    the model by its `role`. `check_config` gets the directory before any weights are downloaded.
    """
    prefix = f"Cannot load the {role} '{name}'"
    try:
        # os.path.isdir accepts a name that is too long for a path.
        is_local = os.path.isdir(name)  # noqa: PTH112
        yield Path(name) if is_local else _resolve_snapshot(*split_revision(name), check_config)
    except UserError:
        raise
    except HubError as error:
        raise UserError(f"{prefix}: {error}") from error
    except errors.HFValidationError as error:
        raise UserError(
            f"{prefix}: there is no such directory, and it is not a model name of the form "
            "OWNER/NAME. Check the path."
        ) from error
    except Exception as error:  # transformers, tokenizers and safetensors share no base class
        raise UserError(
            f"{prefix}: {summarize_error(error)}. Name a complete encoder model with a fast "
            "tokenizer. If its files are damaged, copy them again or remove the download with "
            "'hf cache rm'."
        ) from error


def split_revision(name: str) -> tuple[str, str]:
    """Return the repository of `name`, and its revision: the given one, the pinned one or main."""
    repository, _, revision = name.partition("@")
    return repository, revision or PINNED_REVISIONS.get(repository, _MAIN)


def find_cached_file(name: str, filename: str, revision: str) -> Path | None:
    """Return the cached file of the repository `name`, without a request."""
    path = huggingface_hub.try_to_load_from_cache(name, filename, revision=revision)
    return Path(path) if isinstance(path, str) else None


def download_file(name: str, filename: str, revision: str) -> Path:
    """Return the path of the file in the cache. A failed download raises a `HubError`."""
    with _translate_hub_errors(name, revision, "Check the connection and the free disk space"):
        return Path(huggingface_hub.hf_hub_download(name, filename, revision=revision))


def download_documents(name: str, snapshot: Path) -> None:
    """Add the card and the license files of the repository `name` to its cached `snapshot`."""
    if not (snapshot / constants.REPOCARD_NAME).is_file():
        filenames = list_repository_files(name, snapshot.name)
        for filename in _filter_filenames(filenames, DOCUMENT_PATTERNS):
            download_file(name, filename, snapshot.name)


def _resolve_snapshot(
    name: str, revision: str, check_config: Callable[[Path], object] | None
) -> Path:
    """Return the cached snapshot of `revision`, after downloading it if necessary."""
    snapshot = _find_snapshot(name, revision)
    # The result is None unless the file is cached or is known not to exist.
    if snapshot and huggingface_hub.try_to_load_from_cache(
        name, _TOKENIZER_CONFIG, revision=revision
    ):
        return snapshot
    try:
        return _download_snapshot(name, revision, check_config)
    except HubError:
        if snapshot:
            return snapshot
        if revision != PINNED_REVISIONS.get(name) or not (snapshot := _find_snapshot(name, _MAIN)):
            raise
    warnings.warn(
        f"Cannot download the pinned revision {revision} of '{name}'. "
        f"Using the cached revision {snapshot.name}.",
        stacklevel=1,
    )
    return snapshot


def _find_snapshot(name: str, revision: str) -> Path | None:
    """Return the cached snapshot if it has a config, a vocabulary and all weights."""
    if not (config_path := find_cached_file(name, _CONFIG, revision)):
        return None
    snapshot = config_path.parent
    filenames = {path.name for path in snapshot.iterdir() if path.is_file()}
    weight_file = _select_weight_file(filenames)
    is_complete = (
        weight_file
        and _filter_filenames(filenames, _VOCABULARY_PATTERNS)
        and _list_shards(snapshot / weight_file) <= filenames
    )
    return snapshot if is_complete else None


def _download_snapshot(
    name: str, revision: str, check_config: Callable[[Path], object] | None
) -> Path:
    """Download the weights last, so that an interrupted download never looks complete."""
    filenames = list_repository_files(name, revision)
    if _CONFIG not in filenames or not (weight_file := _select_weight_file(filenames)):
        raise HubError(
            f"its repository lacks {_CONFIG} or PyTorch weights. Name a transformers model."
        )
    from .model_files import load_config  # imports transformers, which takes seconds

    download = partial(download_file, name, revision=revision)
    snapshot = download(_CONFIG).parent
    (check_config or load_config)(snapshot)  # refuses an unsupported architecture
    if _TOKENIZER_CONFIG not in filenames:
        with suppress(HubError):
            download(_TOKENIZER_CONFIG)  # the cache records the 404
    for filename in _filter_filenames(filenames, _TOKENIZER_PATTERNS):
        download(filename)
    for filename in sorted(_list_shards(download(weight_file))):
        download(filename)
    return snapshot


def list_repository_files(name: str, revision: str) -> set[str]:
    """Return the paths of the repository's files. Unlike a download, this is not retried."""
    timeout = constants.HF_HUB_ETAG_TIMEOUT
    remedy = "Its first use needs a network. Check the connection, HF_HUB_OFFLINE and HF_ENDPOINT"
    with _translate_hub_errors(name, revision, remedy):
        model_info = huggingface_hub.model_info(
            name,
            revision=revision,
            # (connect, read): the connect timeout applies to each of the host's addresses in turn.
            timeout=(timeout / 3, timeout),  # type: ignore[arg-type]
        )
    return {file.rfilename for file in model_info.siblings or []}


@contextmanager
def _translate_hub_errors(name: str, revision: str, default_remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub's client and its HTTP library share no base class
        message = _describe_hub_error(error, name, revision) or (
            f"it is not cached, and the download from {constants.ENDPOINT} failed "
            f"({summarize_error(error)}). {default_remedy}, or name a directory that has a copy."
        )
        raise HubError(message) from error


def _describe_hub_error(error: Exception, name: str, revision: str) -> str | None:
    """Return the cause and the remedy if the Hub denied the request, otherwise None."""
    match error:
        case errors.LocalEntryNotFoundError(__cause__=Exception() as cause):
            return _describe_hub_error(cause, name, revision)
        case errors.GatedRepoError():
            return (
                f"it is gated. Accept its terms at {constants.ENDPOINT}/{name}, "
                f"then {_TOKEN_REMEDY}."
            )
        case errors.RepositoryNotFoundError():
            return (
                f"there is no such directory, and no such model at {constants.ENDPOINT}. "
                f"Check the name. For a private model, {_TOKEN_REMEDY}."
            )
        case errors.RevisionNotFoundError():
            return (
                f"{constants.ENDPOINT} does not have its revision {revision}. "
                "Download another revision into a directory, and name that directory."
            )
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            return (
                f"{constants.ENDPOINT} denied access with HTTP {error.response.status_code}. "
                f"Check that your proxy or mirror allows the model, and {_TOKEN_REMEDY}."
            )
    return None


def _filter_filenames(filenames: Iterable[str], patterns: tuple[str, ...]) -> list[str]:
    return sorted(
        filename
        for filename in filenames
        if "/" not in filename and any(fnmatchcase(filename, pattern) for pattern in patterns)
    )


def _select_weight_file(filenames: set[str]) -> str | None:
    return next((filename for filename in _WEIGHT_FILES if filename in filenames), None)


def _list_shards(weight_path: Path) -> set[str]:
    if weight_path.suffix != ".json":
        return set()
    return set(json.loads(weight_path.read_bytes())["weight_map"].values())
