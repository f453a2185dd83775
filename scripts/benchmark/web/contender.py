"""A pipeline in the comparison, and the interpreter that runs it."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from spacy.util import get_package_path, is_package, load_meta

from conll_ner.catalog import find_ready_made
from conll_ner.runtime.errors import UserError

_REPOSITORY = Path(__file__).resolve().parents[3]


@dataclass(frozen=True)
class Contender:
    name: str
    model: str  # for `spacy.load`
    directory: Path
    python: str

    @classmethod
    def parse(cls, argument: str, default_python: str | None) -> Self:
        """Parse `MODEL` or `MODEL@PYTHON`, in which MODEL is a name or a directory."""
        model, _, python = argument.partition("@")
        python = python or default_python or sys.executable
        if ready_made := find_ready_made(model):
            return cls(model, str(directory := ready_made.require_directory()), directory, python)
        if is_package(model):
            return cls(model, model, get_package_path(model), python)
        if not (directory := Path(model).resolve()).joinpath("meta.json").is_file():
            raise UserError(f"{model} is neither an installed pipeline nor the directory of one.")
        meta = load_meta(directory / "meta.json")
        return cls(f"{meta['lang']}_{meta['name']}", str(directory), directory, python)

    def run_task(self, task: str, texts: Any) -> Any:
        """Return the result of the worker's `task` on `texts`, from a new process."""
        command = [str(Path(self.python).absolute()), "-m", f"{__package__}.worker"]
        process = subprocess.run(
            [*command, task, self.model],
            input=json.dumps(texts).encode(),
            stdout=subprocess.PIPE,
            cwd=_REPOSITORY,
        )
        if process.returncode:
            raise UserError(f"{self.name} failed. Its traceback is above.")
        return json.loads(process.stdout.splitlines()[-1])
