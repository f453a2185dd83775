"""The two ways to compute a step's gradients: through `nlp.update`, or on prepared arrays."""

import random
from collections.abc import Generator, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple, Protocol
from zlib import crc32

import numpy as np
from spacy.language import Language
from spacy.training import Example
from spacy.training.loop import subdivide_batch
from spacy.ty import TrainableComponent

from ..runtime.backends.cuda_graphs import TrainingGraph
from ..runtime.components.encoder import Encoder
from ..runtime.components.tagging import TaggingPipe
from ..runtime.heads.tags import is_crf
from ..runtime.optimizer import AdamW
from .batching import Batcher, Reader, WindowReader
from .device_loss import start_backward
from .prefetch import prefetch_results
from .prepared import BatchPreparer, PreparedBatch
from .store import TrainingState

_MAX_EPOCH_WORKERS = 3  # if a task is a whole epoch; more would prepare epochs that never run


class StepResult(NamedTuple):
    losses: dict[str, float]  # by pipe
    word_count: int


class Stepper(Protocol):
    """Reads the training corpus, and updates the weights."""

    def iter_batches(self, state: TrainingState) -> Generator[Any]:
        """Yield batches without end, from the position in `state`, and advance that position."""

    def update(self, batch: Any, optimizer: AdamW) -> StepResult:
        """Take one step of `optimizer` on `batch`."""


def build_stepper(
    nlp: Language, settings: Mapping[str, Any], corpus: Reader, worker_count: int
) -> Stepper:
    """Return an `ArrayStepper` if `nlp` trains only our encoder and its linear tag heads."""
    pipes: dict[str, Any] = _get_trained_pipes(nlp, settings)
    batcher = settings["batcher"]
    if (
        isinstance(corpus, WindowReader)
        and isinstance(batcher, Batcher)
        and isinstance(encoder := pipes.pop(corpus.encoder or "", None), Encoder)
        and set(pipes) == set(encoder.listening_components)
        and all(isinstance(head, TaggingPipe) and not is_crf(head.model) for head in pipes.values())
        and settings["accumulate_gradient"] == 1
        and not settings["annotating_components"]
    ):
        preparer = BatchPreparer(nlp, encoder, pipes, batcher)
        graph = TrainingGraph(encoder.shim.network, batcher.pieces)
        return ArrayStepper(preparer, graph, settings, corpus, worker_count)
    return ExampleStepper(nlp, settings, corpus)


def get_seed(settings: Mapping[str, Any], scope: str, index: int) -> int:
    """Return the seed of the epoch, shuffle group or step `index`, whichever `scope` names."""
    return crc32(f"{settings['seed']} {scope} {index}".encode())


@dataclass(frozen=True)
class ExampleStepper:
    """Trains any pipeline, as `spacy train` does."""

    nlp: Language
    settings: Mapping[str, Any]
    corpus: Reader

    def iter_batches(self, state: TrainingState) -> Generator[list[Example]]:
        while True:
            _seed_reader(get_seed(self.settings, "epoch", state.epoch))
            batches = self.settings["batcher"](self.corpus(self.nlp))
            for batch in islice(batches, state.batch, None):
                # The reader and the batcher are lazy, so the step's seed must not reach them.
                python_state, numpy_state = random.getstate(), np.random.get_state()
                state.batch += 1
                yield batch
                random.setstate(python_state)
                np.random.set_state(numpy_state)
            state.epoch, state.batch = state.epoch + 1, 0

    def update(self, batch: list[Example], optimizer: AdamW) -> StepResult:
        settings, losses = self.settings, dict[str, float]()
        for sub_batch in subdivide_batch(batch, settings["accumulate_gradient"]):
            losses = self.nlp.update(
                sub_batch,
                drop=settings["dropout"],
                losses=losses,
                sgd=False,  # type: ignore[arg-type]
                exclude=settings["frozen_components"],
                annotates=settings["annotating_components"],
            )
        for pipe in _get_trained_pipes(self.nlp, settings).values():
            pipe.finish_update(optimizer)
        return StepResult(losses, sum(not token.is_space for eg in batch for token in eg.predicted))


@dataclass(frozen=True)
class ArrayStepper:
    """Keeps the scores and the loss on the device, while `worker_count` processes read ahead."""

    preparer: BatchPreparer
    graph: TrainingGraph
    settings: Mapping[str, Any]
    corpus: WindowReader
    worker_count: int

    def iter_batches(self, state: TrainingState) -> Generator[PreparedBatch]:
        group_count = len(self.corpus.get_groups(self.preparer.nlp))
        worker_count = min(self.worker_count, max(group_count, _MAX_EPOCH_WORKERS))
        tasks: Iterator[tuple[int, int]] = (
            divmod(index, group_count) for index in count(state.epoch * group_count + state.group)
        )
        for batches in prefetch_results(self._prepare_group, tasks, worker_count):
            for batch in batches[state.batch :]:
                state.batch += 1
                yield batch
            # A checkpoint of format 1 counts batches from the start of the epoch.
            state.batch -= len(batches)
            epoch_count, state.group = divmod(state.group + 1, group_count)
            state.epoch += epoch_count
            batches.clear()

    def update(self, batch: PreparedBatch, optimizer: AdamW) -> StepResult:
        encoder, heads = self.preparer.encoder, self.preparer.heads
        finish_backward = start_backward(self.graph, heads, batch, self.settings["dropout"])
        encoder.finish_update(optimizer)  # queued before the host waits for the heads' gradients
        losses = finish_backward()
        for head in heads.values():
            head.finish_update(optimizer)
        for name, crossings in batch.crossings:
            heads[name].add_crossings(crossings)
        return StepResult(losses, batch.word_count)

    def _prepare_group(self, task: tuple[int, int]) -> list[PreparedBatch]:
        (epoch, index), nlp = task, self.preparer.nlp
        _seed_reader(get_seed(self.settings, "epoch", epoch))
        groups: list[Any] = self.corpus.get_groups(nlp)
        if is_streamed := len(groups) > 1:
            _seed_reader(get_seed(self.settings, f"epoch {epoch} group", index))
        with nlp.memory_zone() if is_streamed else nullcontext():  # frees the group's strings
            return self.preparer.prepare_group(groups[index])


def _get_trained_pipes(nlp: Language, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: pipe
        for name, pipe in nlp.pipeline
        if name not in settings["frozen_components"] and isinstance(pipe, TrainableComponent)
    }


def _seed_reader(seed: int) -> None:
    """Unlike `fix_random_seed`, this does not use CUDA, which a forked process must not."""
    random.seed(seed)
    np.random.seed(seed)
