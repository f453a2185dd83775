"""Progress output: a bar on a terminal, and a periodic status line in a log."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from ..corpus.rows.row import BadRow
from ..runtime.errors import replace_control_characters
from .terminal import console, error_console

if TYPE_CHECKING:
    from ..serving.batches import TaggedRow
    from ..training.store import TrainingState

_LOG_INTERVAL_SECONDS = 30
_LOSS_SMOOTHING = 0.95  # the decay of the exponential moving average


class _Display:
    """Shows a status on `output`, unless `silent`."""

    def __init__(self, output: Console = console, silent: bool = False) -> None:
        self._output, self._silent = output, silent
        self._bar = Progress(
            BarColumn(bar_width=None),
            TextColumn("{task.description}"),
            console=output,
            expand=True,
            transient=True,
            disable=silent or not output.is_interactive,
            redirect_stdout=not output.stderr,
        )

    @contextmanager
    def track(self, total: int | None = None) -> Iterator[Self]:
        """Show the progress during the block. `total` is the amount of work, if it is known."""
        self._total, self._task = total or 0, self._bar.add_task("starting", total=total)
        self._start_time = self._log_time = monotonic()
        with nullcontext() if self._bar.disable else self._bar:
            yield self

    def print_message(self, text: str) -> None:
        """Print `text` above the bar."""
        if not self._silent:
            self._output.print(text)
        self._log_time = monotonic()

    def _update(self, completed: int, status: str) -> None:
        self._bar.update(self._task, completed=completed, description=status)
        if self._bar.disable and monotonic() - self._log_time >= _LOG_INTERVAL_SECONDS:
            self.print_message(status)

    def _get_elapsed_seconds(self) -> float:
        return max(monotonic() - self._start_time, 0.001)


class TrainingProgress(_Display):
    """The training loop's `Reporter`."""

    _loss: float | None = None
    _dev_score = "-"

    def on_start(self, state: "TrainingState", total_steps: int) -> None:
        self._total = total_steps
        self._bar.update(self._task, total=total_steps, completed=state.step)
        if state.step:
            self.print_message(f"Resuming from step {state.step} of {total_steps}.")

    def on_step(self, state: "TrainingState", loss: float) -> None:
        previous = loss if self._loss is None else self._loss
        self._loss = _LOSS_SMOOTHING * previous + (1 - _LOSS_SMOOTHING) * loss
        self._update(state.step, self._format_status(state))

    def on_evaluation(self, state: "TrainingState", score: float) -> None:
        self._dev_score = f"{100 * score:.2f}"
        self.print_message(self._format_status(state))

    def _format_status(self, state: "TrainingState") -> str:
        return (
            f"step {state.step}/{self._total}  loss {self._loss:.3f}  dev F1 {self._dev_score}  "
            f"{state.words / state.seconds:,.0f} words/s"
        ) + _format_time_left(state.seconds, state.step, self._total - state.step)


class LabelingProgress(_Display):
    """Counts the words that a teacher has labeled."""

    labeled_count = cached_count = 0

    def on_shard(self, word_count: int, is_cached: bool) -> None:
        """Record a shard of `word_count` words."""
        self.cached_count += word_count * is_cached
        self.labeled_count += word_count * (not is_cached)
        completed, seconds = self.cached_count + self.labeled_count, self._get_elapsed_seconds()
        status = f"{completed:,}/{self._total:,} words  {self.labeled_count / seconds:,.0f} words/s"
        time_left = _format_time_left(seconds, self.labeled_count, self._total - completed)
        self._update(completed, status + time_left)


class TaggingProgress(_Display):
    """Writes to standard error. It is silent if `quiet`, or if the results share its terminal."""

    def __init__(self, quiet: bool, beside_results: bool) -> None:
        super().__init__(error_console, silent=quiet or beside_results)
        self.row_count = self.bad_row_count = self._word_count = self._bytes_read = 0

    @contextmanager
    def track(self, total: int | None = None) -> Iterator[Self]:
        """Show the progress through `total` bytes during the block, and then a summary."""
        with super().track(total):
            yield self
        self.print_message(self._format_status())

    def record_batch(self, batch: "list[TaggedRow | BadRow]") -> "list[TaggedRow]":
        """Print a warning for each bad row of `batch`, and return the other rows."""
        tagged_rows = []
        for item in batch:
            if isinstance(item, BadRow):
                self.bad_row_count += 1
                self.print_warning(str(item))
            else:
                tagged_rows.append(item)
                self._word_count += len(item.row.text.split())
                self._bytes_read = item.row.bytes_read
        self.row_count += len(tagged_rows)
        seconds, completed = self._get_elapsed_seconds(), self._bytes_read
        time_left = _format_time_left(seconds, completed, self._total - completed)
        self._update(completed, self._format_status() + time_left * bool(self._total))
        return tagged_rows

    def print_warning(self, message: str) -> None:
        """Print `message`, even if the progress is silent."""
        error_console.print(replace_control_characters(message))

    def _format_status(self) -> str:
        speed = self._word_count / self._get_elapsed_seconds()
        return f"{self.row_count:,} text(s)  {self._word_count:,} words  {speed:,.0f} words/s"


def _format_time_left(seconds: float, completed: int, remaining: int) -> str:
    if not completed:
        return ""
    return f"  {timedelta(seconds=int(seconds / completed * max(remaining, 0)))} left"
