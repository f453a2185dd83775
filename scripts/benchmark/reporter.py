"""A training reporter for benchmarks, which print only their results."""

from conll_ner.training.store import TrainingState


class SilentReporter:
    def on_start(self, state: TrainingState, total_steps: int) -> None:
        self.total_steps = total_steps

    def on_step(self, state: TrainingState, loss: float) -> None: ...

    def on_evaluation(self, state: TrainingState, score: float) -> None: ...

    def print_message(self, text: str) -> None: ...
