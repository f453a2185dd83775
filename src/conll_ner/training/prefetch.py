"""Runs tasks ahead of their consumer in forked processes."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, Dataset

from ..runtime.errors import UserError


@dataclass
class _TaskRunner(Dataset[Any]):
    run_task: Callable[[Any], Any]

    def __getitem__(self, task: Any) -> Any:
        try:
            return self.run_task(task)
        except UserError as error:  # torch would put a traceback into its message
            return error


def prefetch_results[Task, Result](
    run_task: Callable[[Task], Result], tasks: Iterable[Task], worker_count: int
) -> Iterator[Result]:
    """Yield the result of each of `tasks`, in order. Each worker runs at most one task ahead.

    Without workers, and on systems where forking is not safe, this process runs the tasks.
    """
    if not worker_count or sys.platform != "linux":
        yield from map(run_task, tasks)
        return
    for result in DataLoader(
        _TaskRunner(run_task),
        batch_size=None,
        sampler=tasks,
        num_workers=worker_count,
        collate_fn=lambda result: result,
        multiprocessing_context="fork",
        prefetch_factor=1,
    ):
        if isinstance(result, UserError):
            raise result
        yield result
