"""Measures time and memory. The peers' environments import this, so it has no dependency."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from time import perf_counter

Task = Callable[[], object]


def time_task(task: Task) -> float:
    """Return the wall-clock seconds that `task` takes."""
    start = perf_counter()
    task()
    return perf_counter() - start


def time_interleaved(tasks: Mapping[str, Sequence[Task]]) -> dict[str, list[float]]:
    """Time each contender's `tasks` round-robin, so that background load affects all equally."""
    rounds = [list(map(time_task, batch)) for batch in zip(*tasks.values(), strict=True)]
    return {name: [seconds[i] for seconds in rounds] for i, name in enumerate(tasks)}


def read_peak_megabytes() -> float:
    """Return the peak resident memory of this process, or 0 on systems other than Linux."""
    status = Path("/proc/self/status").read_text() if sys.platform == "linux" else "VmHWM: 0"
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
