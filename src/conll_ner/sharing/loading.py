"""Loads a pipeline by its name on the Hub."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from catalogue import RegistryError
from spacy.language import Language
from spacy.util import dict_to_dot, load_config_from_str, load_model_from_config

from ..runtime.errors import DamagedFileError, UserError, summarize_error
from ..runtime.pipeline_files import diagnose_damaged_files
from ..runtime.pretrained.hub import HubError, split_revision
from ..runtime.registry import register
from .download import download_pipeline
from .safety import read_safe_config, read_safe_meta


def load_hub_pipeline(
    name: str,
    config: Mapping[str, Any] | None = None,
    exclude: str | Iterable[str] = (),
    **options: Any,
) -> Language:
    """Load OWNER/NAME[@REVISION]. The other arguments are those of `spacy.load`."""
    register()
    excluded = [exclude] if isinstance(exclude, str) else list(exclude)
    prefix = f"Cannot load the pipeline '{name}'"
    try:
        return _load_snapshot(download_pipeline(name), dict(config or {}), excluded, options)
    except DamagedFileError as error:
        repository, revision = split_revision(name)
        command = f"hf download {repository} --revision {revision} --force-download"
        raise UserError(f"{prefix}: {error} To download it again, run: {command}") from error
    except (UserError, HubError) as error:
        raise UserError(f"{prefix}: {error}") from error
    except (ValueError, TypeError, AttributeError, ImportError, RegistryError) as error:
        raise UserError(f"{prefix}: {summarize_error(error)}.") from error


def _load_snapshot(
    directory: Path, overrides: dict[str, Any], excluded: list[str], options: dict[str, Any]
) -> Language:
    config = read_safe_config(directory)
    meta = read_safe_meta(directory, config)
    config = load_config_from_str(config.to_str(), dict_to_dot(overrides, for_overrides=True))
    with diagnose_damaged_files(directory):
        nlp = load_model_from_config(config, meta=meta, exclude=excluded, auto_fill=True, **options)
        # Otherwise the stored config would replace the safe one in `nlp.config`.
        return nlp.from_disk(directory, exclude=[*excluded, "config"])
