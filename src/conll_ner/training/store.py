"""The output directory of training. Each checkpoint and model in it is written atomically.

model-best/             the model of the run that finished last
earlier/RUN/            each model that it replaced
checkpoints/RUN/        an unfinished run
    step-N/             the pipeline, the optimizer state and the training state after N steps
    best-N/             the pipeline with the best dev score so far
"""

import json
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from itertools import count
from math import ceil
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock, Timeout
from spacy.language import Language

from ..files import list_files, remove_path, stage_output
from ..pipelines import strip_training_strings
from ..runtime.checksums import (
    compute_file_checksum,
    dump_header,
    load_header,
    read_files,
    verify_checksum,
)
from ..runtime.errors import DamagedFileError, UserError
from ..runtime.optimizer import AdamW
from .optimizer_state import save_optimizer_state

ARCHIVE_NAME, PIPELINE_NAME, OPTIMIZER_FILE = "earlier", "pipeline", "optimizer.safetensors"

_STATE_FILE = "position.json"


@dataclass
class TrainingState:
    """The progress of a run. The field names are the keys of the stored file."""

    step: int = 0
    epoch: int = 0
    group: int = 0  # the shuffle group in this epoch, if the corpus is read group by group
    batch: int = 0  # the number of completed batches since the start of that group
    words: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_score: float | None = None
    losses: list[float] = field(default_factory=list)  # of each step
    scores: list[tuple[int, float]] = field(default_factory=list)  # (step, dev score)

    def summarize_history(self) -> dict[str, list[tuple[int, float]]]:
        """Return the mean loss of each hundredth of the run, and the dev scores, by step."""
        size = ceil(len(self.losses) / 100)
        parts = ((i, self.losses[i : i + size]) for i in range(0, len(self.losses), size))
        losses = [(i + len(part), round(fmean(part), 6)) for i, part in parts]
        return {"loss": losses, "dev": self.scores}


class RunStore:
    """The files of the run `run_name` in the directory `output`."""

    def __init__(self, output: Path, run_name: str) -> None:
        self._output, self._run_name = output, run_name
        self.model_directory = output / "model-best"
        self._checkpoint_directory = output / "checkpoints" / run_name
        self._archive_directory = output / ARCHIVE_NAME / run_name

    def lock(self) -> AbstractContextManager[Any]:
        """Lock the output directory. The operating system unlocks it if the process is killed."""
        self._output.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(self._output / ".lock").acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another run is training into {self._output}. Wait, or use another --output."
            ) from None

    def is_finished(self) -> bool:
        """Return whether the run has a final model."""
        return self._read_published_run() == self._run_name or self._archive_directory.exists()

    def find_checkpoint(self) -> tuple[Path, TrainingState] | None:
        """Verify the last checkpoint, if there is one, and return its directory and its state."""
        directory = max(self._checkpoint_directory.glob("step-*"), default=None)
        if directory is None:
            return None
        try:
            content = read_files(directory, [_STATE_FILE]).get(_STATE_FILE)
            header, checksums = load_header(content, directory / _STATE_FILE)
            for name, expected in checksums.items():
                verify_checksum(compute_file_checksum(directory / name), expected, directory / name)
        except DamagedFileError as error:
            raise UserError(f"{error} To restart the run, delete {directory.parent}.") from error
        return directory, TrainingState(**header["position"])

    def get_best_directory(self, state: TrainingState) -> Path:
        """Return the directory of the pipeline of `state.best_step`."""
        return self._checkpoint_directory / f"best-{state.best_step:09}"

    def save_best(self, nlp: Language, state: TrainingState) -> None:
        """Save `nlp` as the pipeline of `state.best_step`."""
        remove_path(self.get_best_directory(state))  # from a run killed before its checkpoint
        _save_pipeline(nlp, self.get_best_directory(state))

    def save_checkpoint(self, nlp: Language, optimizer: AdamW, state: TrainingState) -> None:
        """Save `nlp`, `optimizer` and `state`, and then delete the older checkpoints."""
        target = self._checkpoint_directory / f"step-{state.step:09}"
        with stage_output(target) as draft:
            draft.mkdir()
            strip_training_strings(nlp).to_disk(pipeline := draft / PIPELINE_NAME)
            save_optimizer_state(optimizer, nlp, draft / OPTIMIZER_FILE)
            # The pipes verify their own files, but not meta.json, config.cfg and vocab/.
            files = [draft / OPTIMIZER_FILE, *filter(Path.is_file, pipeline.iterdir())]
            files += list_files(pipeline / "vocab")
            checksums = {f.relative_to(draft).as_posix(): compute_file_checksum(f) for f in files}
            header = dump_header(_STATE_FILE, {"position": asdict(state)}, checksums)
            (draft / _STATE_FILE).write_bytes(header)
        for path in set(target.parent.iterdir()) - {target, self.get_best_directory(state)}:
            remove_path(path)

    def save_final(self, nlp: Language) -> None:
        """Save `nlp` as the run's final model, for `publish`."""
        _save_pipeline(nlp, self._archive_directory)

    def publish(self) -> Path | None:
        """Rename the final model to `model-best`. Return the new path of the one it replaces."""
        archived, name = None, self._read_published_run()
        if name != self._run_name:
            if self.model_directory.exists():
                names = (name if i == 1 else f"{name}-{i}" for i in count(1))
                paths = map(self._archive_directory.with_name, names)
                archived = next(path for path in paths if not path.exists())
                self.model_directory.rename(archived)
            self._archive_directory.rename(self.model_directory)
        remove_path(self._checkpoint_directory)
        return archived

    def _read_published_run(self) -> str:
        return read_training_meta(self.model_directory).get("run") or "unnamed"


def read_training_meta(directory: Path) -> dict[str, Any]:
    """Return the `training` section of the meta.json in `directory`, or an empty dict."""
    try:
        return dict(json.loads((directory / "meta.json").read_bytes())["training"])
    except (OSError, ValueError, KeyError):
        return {}


def _save_pipeline(nlp: Language, directory: Path) -> None:
    with stage_output(directory) as draft:
        strip_training_strings(nlp).to_disk(draft)
