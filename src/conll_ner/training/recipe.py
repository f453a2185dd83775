"""Finds, reads and completes a training config, and derives the name of its run."""

import configparser
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from catalogue import RegistryError
from click import NoSuchOption
from spacy.language import Language
from spacy.training.initialize import init_nlp
from spacy.util import load_config
from thinc.api import Config, ConfigValidationError
from weasel.util import parse_config_overrides  # type: ignore[import-untyped]

from ..corpus.docs import check_docbins, has_only_chunks
from ..files import compute_digest
from ..runtime.annotations import OPEN_NER_KEY
from ..runtime.errors import UserError
from .external_encoders import configure_external_encoder
from .language import configure_language
from .nesting import NESTED_SETTING, enable_nesting, set_nested_score_weights

AdaptConfig = Callable[[Config], Mapping[str, Any]]  # edits a config, and returns metadata
Initialize = Callable[[Config], Language]  # returns the pipeline before its first step

_SPLITS = ("train", "dev")
_DURATION_SETTINGS = {"model.epochs", "training.max_epochs", "training.max_steps"}
_MAIN_SCORES = {"tagger": "tag_acc", "chunker": "spans_chunks_f"}


@dataclass(frozen=True)
class Recipe:
    """All that the training loop needs to start or resume a run."""

    config: Config
    run_name: str  # has a hash of the settings, the data, and any local encoder or vectors
    metadata: Mapping[str, Any]  # for the model card
    initialize: Initialize
    messages: Sequence[str] = ()  # about settings that were chosen automatically


def describe_encoder(config: Config) -> str:
    """Return the encoder of `config` for the model card, without any private directory."""

    def strip_directory(name: str) -> str:
        return Path(name).name if Path(name).is_absolute() or Path(name).exists() else name

    model = config.get("model", {})
    name = strip_directory(str(model.get("encoder", "another encoder")))
    if "vectors" not in model:
        return name
    kinds = {"auto": f"vectors derived from {name}", "none": "no pretrained vectors"}
    source = str(model["vectors"])
    return f"a BiLSTM with {kinds.get(source) or f'the vectors of {strip_directory(source)}'}"


def find_config(name: str, directories: list[Path], has_gpu: bool) -> Path:
    """Return the config file for `name`: `auto`, a path, or a stem in one of `directories`."""
    if name == "auto":
        name = "roberta" if has_gpu else "small"
    for path in [Path(name), *(directory / f"{name}.cfg" for directory in directories)]:
        if path.is_file():
            return path
    names = sorted({path.stem for directory in directories for path in directory.glob("*.cfg")})
    raise UserError(
        f"There is no config '{name}'. Choose from: auto, {', '.join(names)}, "
        "or pass the path of a .cfg file to --config."
    )


def parse_overrides(arguments: list[str]) -> dict[str, Any]:
    """Parse `arguments` of the form `--section.name value`, as `spacy train` does."""
    if arguments and not arguments[0].startswith("--"):
        raise UserError(f"Unexpected argument '{arguments[0]}'. Name a config with --config.")
    try:
        return dict(parse_config_overrides(list(arguments), env_var="SPACY_CONFIG_OVERRIDES"))
    except NoSuchOption as error:
        raise UserError(f"There is no option {error.option_name}. See --help.") from error


@contextmanager
def report_config_errors(path: Path) -> Iterator[None]:
    """Convert the errors of spaCy's config system to a `UserError` that names `path`."""
    try:
        yield
    except (ConfigValidationError, configparser.Error, RegistryError) as error:
        raise UserError(
            f"{path} or an override of it is not valid: {str(error).strip()}\n"
            "Correct that setting. 'spacy debug config' validates a config."
        ) from error


def read_config(path: Path, overrides: Mapping[str, Any]) -> Config:
    """Return the config at `path` with `overrides`, and check its data files."""
    config = load_settings(path, overrides)
    for data_path in get_data_paths(config).values():
        check_docbins(data_path)
    return config


def load_settings(path: Path, overrides: Mapping[str, Any]) -> Config:
    """Return the config at `path` with `overrides`, without opening its data files."""
    try:
        config = load_config(path)
    except KeyError as error:
        raise UserError(f"{path}: put the section {error} before its subsections.") from error
    # spaCy validates the names in its own sections, but not in [model].
    known = {f"model.{name}" for name in config.get("model", {})}
    if "model.vectors" in overrides.keys() - known:
        raise UserError(f"{path} takes no word vectors. Use --vectors with --config bilstm-crf.")
    if unknown := {name for name in overrides if name.startswith("model.")} - known:
        raise UserError(
            f"{path} has no setting {min(unknown)}. It has: {', '.join(sorted(known))}."
        )
    overrides = dict(overrides)
    if overrides.get(NESTED_SETTING) and OPEN_NER_KEY in config["components"]:
        del overrides[NESTED_SETTING]  # its spans may always overlap
    if overrides.get(NESTED_SETTING):
        enable_nesting(config)  # first, so that the settings of the new head can be overridden
        text = config.to_str(interpolate=False)
        config = Config(section_order=config.section_order)
        config = config.from_str(text, interpolate=False, overrides=overrides)
    else:
        config = load_config(path, overrides=overrides)
    if "model.least_steps" in known - overrides.keys() and overrides.keys() & _DURATION_SETTINGS:
        config["model"]["least_steps"] = 0
    for split in _SPLITS:
        if not config.interpolate().get("paths", {}).get(split):
            raise UserError(f"{path} does not set paths.{split}. Add --paths.{split} FILE.")
    return config


def get_data_paths(config: Config) -> dict[str, Path]:
    """Return the paths of the train and dev data of `config`, by split."""
    return {split: Path(config.interpolate()["paths"][split]) for split in _SPLITS}


def load_recipe(
    path: Path,
    overrides: Mapping[str, Any],
    pipes: Sequence[str] = (),
    adapt: AdaptConfig | None = None,
    initialize: Initialize | None = None,
) -> Recipe:
    """Return the recipe of the config at `path`, with `overrides` and the optional `pipes`.

    `adapt` edits the completed config. `initialize` replaces spaCy's `init_nlp`.
    """
    config = read_config(path, overrides)
    data_paths = get_data_paths(config)
    messages = list(configure_language(config, overrides, data_paths["train"]))
    set_nested_score_weights(config)
    configure_external_encoder(config)
    _add_pipes(config, pipes, path)
    if "ner" in config["nlp"]["pipeline"] and has_only_chunks(data_paths["train"]):
        _replace_ner_by_chunker(config, data_paths["train"])
    metadata = {"encoder": describe_encoder(config), **(adapt(config) if adapt else {})}
    # Data is hashed by content, not by path, so a project that has moved finds its checkpoints.
    settings = config.merge({"paths": dict.fromkeys(_SPLITS)}).interpolate()
    settings["training"].pop("logger", None)  # it does not affect the weights
    for component in settings["components"].values():
        if component.get("consistency") == 0:  # a base of format 1 lacked it when it named a run
            del component["consistency"]
    sources = (settings.get("model", {}).get(name) for name in ("encoder", "vectors"))
    inputs = [*data_paths.values(), *(Path(s) for s in sources if s and Path(s).exists())]
    run_name = f"{path.stem}-{compute_digest(json.dumps(settings, sort_keys=True), *inputs)}"
    return Recipe(config, run_name, metadata, initialize or init_nlp, messages)


def _add_pipes(config: Config, names: Sequence[str], path: Path) -> None:
    """Insert them before `ner`, so that a ruler can match their tags. They get no score weight."""
    pipeline = config["nlp"]["pipeline"]
    for name in names:
        if name not in config["components"]:
            raise UserError(f"{path} has no [components.{name}]. Copy it from configs/small.cfg.")
        if name not in pipeline:
            pipeline.insert(pipeline.index("ner") if "ner" in pipeline else len(pipeline), name)
        config["training"].setdefault("score_weights", {}).setdefault(_MAIN_SCORES[name], 0.0)


def _replace_ner_by_chunker(config: Config, train_path: Path) -> None:
    if "chunker" not in config["nlp"]["pipeline"]:
        raise UserError(
            f"{train_path} has chunks and no entities. To train a chunker on it, add --vars.chunks "
            "true to the workflow, or --chunks true to 'conll-ner train'."
        )
    config["nlp"]["pipeline"].remove("ner")
    config["components"]["chunker"]["loss_weight"] = 1.0
    config["training"]["score_weights"][_MAIN_SCORES["chunker"]] = 1.0
