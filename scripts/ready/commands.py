"""Runs conll-ner's commands in a work directory."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def run_cli(work_directory: Path, *arguments: object) -> None:
    """Run `conll-ner` with `arguments`, and exit if it fails."""
    command = [sys.executable, "-m", "conll_ner", *map(str, arguments)]
    if exit_status := subprocess.call(command, cwd=work_directory):
        sys.exit(exit_status)


def format_options(options: Mapping[str, object]) -> list[str]:
    """Return `options` as command-line arguments."""
    return [f"--{name}={value}" for name, value in options.items()]


def evaluate_student(work_directory: Path, student: Path, test_path: str) -> dict[str, Any]:
    """Return the scores of `student` on the DocBin at `test_path`, on the CPU."""
    output = student.with_name("test.json")
    run_cli(work_directory, "evaluate", student, test_path, f"--output={output}", "--device=cpu")
    return dict(json.loads(output.read_bytes()))
