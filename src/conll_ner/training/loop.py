"""The training loop. Unlike that of `spacy train`, it resumes, and it evaluates the last step."""

from collections import defaultdict
from contextlib import closing
from io import StringIO
from math import isfinite
from pathlib import Path
from time import perf_counter
from typing import Any, Protocol

import spacy
import torch
from spacy.language import Language
from spacy.schemas import ConfigSchemaTraining
from spacy.training.loop import create_before_to_disk_callback, create_evaluation_callback
from spacy.ty import ListenedToComponent
from spacy.util import fix_random_seed, registry, resolve_dot_names

from ..corpus.convert import get_corpus_name
from ..device import describe_device, enable_determinism, move_pipeline
from ..export.pipeline import export_encoders
from ..runtime.components.protocols import EntityPredictor
from ..runtime.errors import UserError
from ..runtime.optimizer import AdamW
from ..runtime.threads import get_thread_count
from ..terms import record_terms
from . import heap
from .external_encoders import initialize_pipeline
from .optimizer_state import load_optimizer_state
from .recipe import Recipe
from .schedule import disable_schedule, extend_schedule
from .steps import build_stepper, get_seed
from .store import OPTIMIZER_FILE, PIPELINE_NAME, RunStore, TrainingState


class Reporter(Protocol):
    """Receives the progress of a run."""

    def on_start(self, state: TrainingState, total_steps: int) -> None: ...

    def on_step(self, state: TrainingState, loss: float) -> None: ...

    def on_evaluation(self, state: TrainingState, score: float) -> None: ...

    def print_message(self, text: str) -> None: ...


def train(
    recipe: Recipe,
    store: RunStore,
    device: torch.device,
    reporter: Reporter,
    checkpoint_seconds: float,
) -> TrainingState:
    """Call `train_weights`, then export and calibrate its pipeline and save it in `store`."""
    nlp, state = train_weights(recipe, store, device, reporter, checkpoint_seconds)
    settings, _, dev_corpus = _resolve_training(nlp)
    reporter.print_message("Checking the export and calibrating on the dev split.")
    for message in export_encoders(nlp, list(dev_corpus(nlp))):
        reporter.print_message(message)
    disable_schedule(nlp)
    record_terms(nlp)
    nlp.meta["training"]["history"] = state.summarize_history()
    store.save_final(create_before_to_disk_callback(settings["before_to_disk"])(nlp))
    return state


def train_weights(
    recipe: Recipe,
    store: RunStore,
    device: torch.device,
    reporter: Reporter,
    checkpoint_seconds: float,
) -> tuple[Language, TrainingState]:
    """Run the remaining steps of `recipe`, from the last checkpoint in `store` if there is one.

    Return the pipeline of the step with the best dev score, on `device`, and the final state.
    """
    directory, state = store.find_checkpoint() or (None, TrainingState())
    if directory:
        nlp = _load_pipeline(directory / PIPELINE_NAME, recipe)
    else:
        nlp = initialize_pipeline(recipe.initialize, recipe.config)
        if epochs := extend_schedule(nlp):
            reporter.print_message(f"The corpus is small, so training runs for {epochs} epochs.")
        for _, pipe in nlp.pipeline:
            if isinstance(pipe, EntityPredictor) and pipe.initialization_note:
                reporter.print_message(f"{pipe.initialization_note}.")
    move_pipeline(nlp, device)
    enable_determinism(device)
    heap.start_heap_growth()
    # On a CPU the network needs every core.
    trainer = _Trainer(nlp, state, 0 if device.type == "cpu" else get_thread_count() - 1)
    if directory:
        load_optimizer_state(trainer.optimizer, nlp, directory / OPTIMIZER_FILE)
        trainer.optimizer.set_step(state.step)
    metadata = {
        "run": recipe.run_name,
        "corpus": get_corpus_name(Path(recipe.config["paths"]["train"])),
        "device": describe_device(device),
        **recipe.metadata,
    }
    reporter.on_start(state, trainer.optimizer.total_steps)
    try:
        with closing(trainer.batches):  # stops the workers
            trainer.run_steps(store, reporter, metadata, checkpoint_seconds)
    finally:
        trainer.close_logger()
    trainer.optimizer.torch_optimizers.clear()  # frees memory for the export
    heap.release_heap()
    if state.best_step != state.step:
        nlp = _load_pipeline(store.get_best_directory(state), recipe)
        move_pipeline(nlp, device)
    return nlp, state


def _load_pipeline(directory: Path, recipe: Recipe) -> Language:
    """Use the paths and the logger of `recipe`, which may have changed since the checkpoint."""
    nlp = spacy.load(directory, config={"paths": recipe.config["paths"]})
    if logger := recipe.config["training"].get("logger"):
        nlp.config["training"]["logger"] = logger
    return nlp


def _resolve_training(nlp: Language) -> tuple[Any, ...]:
    """Return the resolved `[training]` section, the train corpus and the dev corpus."""
    config = nlp.config.interpolate()
    settings = registry.resolve(config["training"], schema=ConfigSchemaTraining)
    return settings, *resolve_dot_names(config, [settings["train_corpus"], settings["dev_corpus"]])


class _Trainer:
    """Each epoch and each step has its own seed, so a resumed run equals an uninterrupted one."""

    def __init__(self, nlp: Language, state: TrainingState, worker_count: int) -> None:
        self.nlp, self.state = nlp, state
        self.settings, train_corpus, self.dev_corpus = _resolve_training(nlp)
        self.optimizer: AdamW = self.settings["optimizer"]
        if not (isinstance(self.optimizer, AdamW) and self.optimizer.total_steps):
            raise UserError(
                "The config lacks the optimizer conll_ner.AdamW.v1 or the callback "
                "conll_ner.FitSchedule.v1. Copy both from configs/small.cfg, or use 'spacy train'."
            )
        self.stepper = build_stepper(nlp, self.settings, train_corpus, worker_count)
        self.batches = self.stepper.iter_batches(state)
        # The logger's console output is discarded, because the reporter shows the progress.
        with nlp.select_pipes(disable=self.settings["frozen_components"]):
            self.log, self.close_logger = self.settings["logger"](nlp, StringIO(), StringIO())
        self.losses: dict[str, float] = defaultdict(float)  # by pipe, since the last evaluation

    def run_steps(
        self, store: RunStore, reporter: Reporter, metadata: dict[str, Any], interval: float
    ) -> None:
        """Save a checkpoint after each scheduled evaluation, and every `interval` seconds."""
        nlp, state = self.nlp, self.state
        frequency = self.settings["eval_frequency"]
        # These only fill in a short run's curve: so early, a best score would be chance.
        is_short = self.optimizer.total_steps < 3 * frequency
        early_steps = (frequency // 4, frequency // 2) if is_short else ()
        warm_up_end = state.step + heap.WARM_UP_STEP_COUNT
        step_time = checkpoint_time = perf_counter()
        while not self.is_finished():
            if state.step == warm_up_end:
                heap.stop_heap_growth()
            loss = self.update(next(self.batches))
            state.seconds += (now := perf_counter()) - step_time
            step_time = now
            reporter.on_step(state, loss)
            is_scheduled = self.is_finished() or state.step % frequency == 0
            if is_scheduled or state.step in early_steps:
                score, scores = self.evaluate()
                reporter.on_evaluation(state, score)
                if is_scheduled and (state.best_score is None or score >= state.best_score):
                    state.best_step, state.best_score = state.step, score
                    nlp.meta["performance"] = scores
                    nlp.meta["training"] = metadata | {"step": state.step, "words": state.words}
                    if not self.is_finished():
                        store.save_best(nlp, state)
            else:
                self.log(None)
            is_due = is_scheduled or perf_counter() - checkpoint_time >= interval
            if is_due and not self.is_finished():
                store.save_checkpoint(nlp, self.optimizer, state)
                checkpoint_time = perf_counter()

    def is_finished(self) -> bool:
        state, patience = self.state, self.settings["patience"]
        stops_early = state.best_score is not None and 0 < patience <= state.step - state.best_step
        return stops_early or state.step >= self.optimizer.total_steps

    def update(self, batch: Any) -> float:
        """Take one optimizer step on `batch`, and return the sum of the heads' losses."""
        nlp, state, settings = self.nlp, self.state, self.settings
        fix_random_seed(get_seed(settings, "step", state.step))
        if settings["before_update"]:
            settings["before_update"](nlp, {"step": state.step, "epoch": state.epoch})
        losses, word_count = self.stepper.update(batch, self.optimizer)
        loss = 0.0
        for name, pipe in nlp.pipeline:
            if name in losses:
                self.losses[name] += float(losses[name])
                if not isinstance(pipe, ListenedToComponent):  # which reports a gradient norm
                    loss += float(losses[name])
        self.optimizer.step_schedules()
        state.step += 1
        state.words += word_count
        if not isfinite(loss):
            raise UserError(
                f"Training diverged at step {state.step}: the loss is {loss}. "
                "Lower training.optimizer.encoder_rate."
            )
        state.losses.append(loss)
        return loss

    def evaluate(self) -> tuple[float, dict[str, float]]:
        """Score the dev split and log it. Return the weighted score and its terms."""
        state, weights = self.state, self.settings["score_weights"]
        score, scores = create_evaluation_callback(self.nlp, self.dev_corpus, weights)()
        state.scores.append((state.step, float(score)))
        losses, self.losses = self.losses, defaultdict(float)
        self.log(
            {
                "epoch": state.epoch,
                "step": state.step,
                "score": float(score),
                "other_scores": scores,
                "losses": losses,
                "checkpoints": [(value, step) for step, value in state.scores],
                "seconds": int(state.seconds),
                "words": state.words,
            }
        )
        return score, {name: scores[name] for name in weights if name in scores}
