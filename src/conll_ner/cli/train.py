"""`conll-ner train`."""

from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..extras import require_extra
from ..packaging.template import get_template_directory
from ..runtime.errors import UserError
from .progress import TrainingProgress
from .terminal import Device, Switch, console, parse_optional, print_skipped, strip_quotes

if TYPE_CHECKING:
    import torch

    from ..training.recipe import AdaptConfig, Initialize

_CONFIG_DIRECTORIES = [Path("configs"), get_template_directory() / "configs"]

model_option = partial(typer.Option, rich_help_panel="Model", parser=strip_quotes, metavar="NAME")
output_option = partial(typer.Option, rich_help_panel="Output")
_head_option = partial(typer.Option, rich_help_panel="Heads", case_sensitive=False)
_base_option = partial(model_option, rich_help_panel="Fine-tuning a trained pipeline")

Pos = Annotated[Switch, _head_option(help="Also train a part-of-speech tagger.")]
Chunks = Annotated[Switch, _head_option(help="Also train a chunker.")]
Output = Annotated[Path, output_option(help="Directory for models, checkpoints and cached labels.")]
CheckpointSeconds = Annotated[
    float, output_option(min=0, help="Maximum interval between checkpoints.")
]


def train(
    context: typer.Context,
    config: Annotated[
        str, model_option(help="Config name or path. auto: roberta on a GPU, otherwise small.")
    ] = "auto",
    encoder: Annotated[
        str, model_option(help="Hugging Face model name or directory. auto: from the config.")
    ] = "auto",
    vectors: Annotated[
        str, model_option(help="Word vectors of bilstm-crf: a text file, a pipeline, auto or none.")
    ] = "auto",
    lang: Annotated[str, model_option(help="spaCy language code. auto: from the corpus.")] = "auto",
    nested: Annotated[Switch, _head_option(help="Predict overlapping entities.")] = Switch.OFF,
    pos: Pos = Switch.OFF,
    chunks: Chunks = Switch.OFF,
    base: Annotated[
        str, _base_option(help="Trained pipeline to add labels to, such as conll_ner.")
    ] = "none",
    rehearse: Annotated[
        str, _base_option(help="Unlabeled text on which to retain its labels.", metavar="PATH")
    ] = "auto",
    output: Output = Path("training"),
    checkpoint_seconds: CheckpointSeconds = 120,
    tensorboard: Annotated[
        str, output_option(help="TensorBoard log directory.", parser=strip_quotes, metavar="PATH")
    ] = "none",
    device: Device = "auto",
) -> None:
    """Train a pipeline, or resume from its last checkpoint.

    Override config settings as with spacy train: --model.epochs 2 --system.seed 1
    """
    require_extra("train")
    from ..training.external_encoders import require_module
    from ..training.nesting import NESTED_SETTING
    from ..training.recipe import parse_overrides

    overrides = parse_overrides(context.args)
    options = {"model.encoder": encoder, "model.vectors": vectors, "nlp.lang": lang}
    overrides |= {name: value for name, value in options.items() if value != "auto"}
    if nested == Switch.ON:
        overrides[NESTED_SETTING] = True
    if parse_optional(tensorboard):
        require_module("tensorboard", "tensorboard")
        logger = {"@loggers": "conll_ner.TensorBoard.v1", "folder": tensorboard}
        overrides["training.logger"] = logger
    pipes, adapt, initialize = list_optional_pipes(pos, chunks), None, None
    if parse_optional(base):
        config = parse_optional(config) or "small"  # supplies only the training settings
        overrides, pipes, adapt, initialize = _prepare_base(
            base, parse_optional(rehearse), config, overrides, pipes, output, device
        )
    elif parse_optional(rehearse):
        raise UserError(f"--rehearse {rehearse} requires a base pipeline. Add --base NAME.")
    run_training(
        "train", config, overrides, pipes, output, device, checkpoint_seconds, adapt, initialize
    )


def list_optional_pipes(pos: Switch, chunks: Switch) -> list[str]:
    """Return the names of the pipes that the options `pos` and `chunks` enable."""
    return [name for name, value in (("tagger", pos), ("chunker", chunks)) if value == Switch.ON]


def find_config_path(name: str, device: "torch.device") -> Path:
    """Return the config file for `name`, among the project's configs and the built-in ones."""
    from ..training.recipe import find_config

    return find_config(name, _CONFIG_DIRECTORIES, device.type != "cpu")


def _prepare_base(
    name: str,
    rehearsal_path: str | None,
    config: str,
    overrides: dict[str, Any],
    pipes: list[str],
    output: Path,
    device: str,
) -> tuple[dict[str, Any], list[str], "AdaptConfig", "Initialize"]:
    """Return the overrides, pipes and hooks with which `run_training` fine-tunes `name`."""
    from ..corpus.texts import read_texts
    from ..device import choose_device
    from ..distillation.base import BasePipeline, read_rehearsal_texts, resolve_base_name
    from ..training import recipe
    from ..training.nesting import NESTED_SETTING

    if overrides.keys() & {"model.encoder", "model.vectors"}:
        raise UserError(f"--base {name} supplies the encoder. Omit --encoder and --vectors.")
    if overrides.get(NESTED_SETTING):
        raise UserError(f"--base {name} cannot be trained on nested entities. Omit --base.")
    texts = read_texts([Path(rehearsal_path)]) if rehearsal_path else []
    config_path = recipe.find_config(config, _CONFIG_DIRECTORIES, has_gpu=False)
    with recipe.report_config_errors(config_path):
        path_overrides = {key: overrides[key] for key in overrides if key.startswith("paths.")}
        data_paths = recipe.get_data_paths(recipe.read_config(config_path, path_overrides))
    name = resolve_base_name(name, data_paths["train"])
    base = BasePipeline(name, choose_device(device))
    if (lang := overrides.get("nlp.lang", base.nlp.lang)) != base.nlp.lang:
        raise UserError(f"--base {name} is for '{base.nlp.lang}', not '{lang}'. Use another base.")
    if missing := set(pipes) - set(base.head_names):
        raise UserError(f"--base {name} has no {min(missing)}. Omit the option that adds it.")
    if base.nlp.lang == "en":
        texts += read_rehearsal_texts(get_template_directory() / "assets/sample/train.conll")
    console.print(f"Base: {name}, whose pipes and learning rates replace the config's")
    adapt = partial(
        base.adapt_config,
        overrides=overrides,
        rehearsal_texts=texts,
        cache_directory=output / "labels",
        print_message=console.print,
    )
    pipes = [head for head in base.head_names if head in ("tagger", "chunker")]
    return base.get_default_overrides() | overrides, pipes, adapt, base.initialize


def run_training(
    command: str,
    config: str,
    overrides: dict[str, Any],
    pipes: list[str],
    output: Path,
    device: str,
    checkpoint_seconds: float,
    adapt: "AdaptConfig | None" = None,
    initialize: "Initialize | None" = None,
) -> None:
    """Train `config` into `output`, unless that run has finished. See `load_recipe`."""
    from ..device import activate_thinc_device, choose_device, describe_device
    from ..packaging.card import write_model_card
    from ..training import loop
    from ..training.external_encoders import uses_external_encoder
    from ..training.recipe import load_recipe, report_config_errors
    from ..training.store import RunStore

    torch_device = choose_device(device)
    path = find_config_path(config, torch_device)
    console.print(f"Config: {path.stem} ({path}){', chosen for this device' * (config == 'auto')}")
    with report_config_errors(path):
        recipe = load_recipe(path, overrides, pipes, adapt, initialize)
        for message in recipe.messages:
            console.print(message)
        if uses_external_encoder(recipe.config):
            torch_device = activate_thinc_device(torch_device)
        console.print(f"Device: {describe_device(torch_device)}")
        store = RunStore(output, recipe.run_name)
        with store.lock():
            if was_finished := store.is_finished():
                print_skipped(command)
            else:
                with TrainingProgress().track() as progress:
                    state = loop.train(recipe, store, torch_device, progress, checkpoint_seconds)
                console.print(
                    f"Trained {state.step} steps in {timedelta(seconds=int(state.seconds))}. "
                    f"Best dev F1: {100 * (state.best_score or 0):.2f}, at step {state.best_step}."
                )
            archived = store.publish()
            if not was_finished:  # a card changes the digest under which a model was scored
                write_model_card(store.model_directory)
    if archived:
        console.print(f"The previous model is kept in {archived}")
    console.print(f"Model: {store.model_directory}")
