"""A spaCy logger that writes TensorBoard event files."""

import sys
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from spacy.language import Language
from spacy.training.loggers import console_logger_v3

from .external_encoders import require_module


def build_tensorboard_logger(folder: str = "training/tensorboard") -> Callable[..., Any]:
    """Return a logger that writes to the directory `folder`, and prints spaCy's table too."""

    def set_up(nlp: Language, stdout: IO[str] = sys.stdout, stderr: IO[str] = sys.stderr) -> Any:
        require_module("tensorboard", "tensorboard")
        from torch.utils.tensorboard import SummaryWriter

        print_step, close_table = console_logger_v3()(nlp, stdout, stderr)
        writer, step_count = SummaryWriter(folder), 0

        def log_step(info: dict[str, Any] | None) -> None:
            """`info` is None for a step without an evaluation."""
            nonlocal step_count
            print_step(info)
            step_count += 1
            if info is None:
                return
            losses = {name: loss / step_count for name, loss in info["losses"].items()}
            for name, value in _flatten({"loss": losses, "dev": info["other_scores"]}).items():
                writer.add_scalar(name, value, info["step"])
            writer.flush()
            step_count = 0

        def close() -> None:
            close_table()
            writer.close()

        return log_step, close

    return set_up


def _flatten(values: dict[str, Any], prefix: str = "") -> dict[str, float]:
    scalars: dict[str, float] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            scalars |= _flatten(value, f"{prefix}{name}/")
        elif isinstance(value, int | float | np.floating):
            scalars[f"{prefix}{name}"] = float(value)
    return scalars
