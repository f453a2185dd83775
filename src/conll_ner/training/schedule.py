"""Fits the length of the learning rate schedule to the corpus."""

from collections.abc import Callable
from math import ceil

from spacy.language import Language
from spacy.util import registry, resolve_dot_names

from ..runtime.errors import UserError
from .batching import get_groups

_MAX_EPOCHS = 40
_SAMPLE_GROUP_COUNT = 2  # the shuffle groups from which the steps of an epoch are estimated


def build_fit_schedule() -> Callable[[Language], Language]:
    """Return a callback for `initialize.after_init`, since spaCy's schedules ignore epochs."""
    return fit_schedule


def fit_schedule(nlp: Language) -> Language:
    """Set the optimizer's `total_steps` in `nlp` from `max_epochs` and `max_steps`."""
    optimizer, config = nlp.config["training"]["optimizer"], nlp.config.interpolate()
    if "total_steps" not in optimizer:
        return nlp
    training = config["training"]
    limits = [training["max_steps"]] if training["max_steps"] > 0 else []
    if training["max_epochs"] > 0:
        (corpus,) = resolve_dot_names(config, [training["train_corpus"]])
        batcher = registry.resolve({"batcher": training["batcher"]})["batcher"]
        groups = get_groups(corpus, nlp)
        sample = groups[:_SAMPLE_GROUP_COUNT]
        step_count = sum(1 for group in sample for _ in batcher(group(nlp)))
        limits.append(training["max_epochs"] * (step_count * len(groups) // len(sample)))
    if not limits:
        raise UserError("Training would never end. Set training.max_epochs or training.max_steps.")
    optimizer["total_steps"] = int(min(limits))
    return nlp


def extend_schedule(nlp: Language) -> int | None:
    """Add epochs until `nlp` has `model.least_steps`. Return the epoch count if it changed."""
    config = nlp.config.interpolate()
    min_steps, training = config.get("model", {}).get("least_steps", 0), config["training"]
    steps, epochs = training["optimizer"].get("total_steps", 0), training["max_epochs"]
    if training["max_steps"] or not 0 < steps < min_steps or epochs >= _MAX_EPOCHS:
        return None
    new_epochs: int = min(ceil(min_steps * epochs / steps), _MAX_EPOCHS)
    nlp.config["training"]["max_epochs"] = new_epochs
    nlp.config["training"]["optimizer"]["total_steps"] = steps // epochs * new_epochs
    return new_epochs


def disable_schedule(nlp: Language) -> None:
    """Make the rates of `nlp` constant, or a loop over `nlp.update` would stay at the first."""
    optimizer = nlp.config["training"]["optimizer"]
    if optimizer.get("@optimizers") == "conll_ner.AdamW.v1":
        optimizer["total_steps"] = 0
