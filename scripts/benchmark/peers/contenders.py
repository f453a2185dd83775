"""Installs each contender into a clean environment, and measures it there."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from time import time
from typing import Any, NamedTuple
from zipfile import ZipFile

from conll_ner.corpus.docs import check_docbins
from conll_ner.runtime.errors import UserError

ROOT = Path(__file__).resolve().parents[3]
STOCK, CNN, BARE, IMPORT = "stock recipe", "CNN recipe", ", bare encoder", "import spacy"
TAGGERS = {  # the model that `models` builds, the kind for `tag`, and the requirements
    STOCK: ("stock", "spacy", ["spacy-transformers"]),
    "curated": ("curated", "spacy", ["spacy", "spacy-curated-transformers"]),
    "transformers pipeline": ("pipeline", "pipeline", ["torch", "transformers"]),
}
TRAINERS = {  # the model, and the kind for `train`
    STOCK: ("stock", "stock"),
    "curated": ("curated", "curated"),
    "Trainer, as in tutorials": ("pipeline", "tutorial"),
    "Trainer, tuned": ("pipeline", "tuned"),
}


def run_module(environment: Path, *arguments: object, **options: Any) -> Any:
    """Run `python -m` with `arguments` in `environment`. `options` are for `subprocess.run`."""
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    command = [sys.executable if environment == Path(sys.prefix) else str(python), "-m"]
    options.setdefault("check", True)
    return subprocess.run([*command, *map(str, arguments)], cwd=ROOT, text=True, **options)


class Contender(NamedTuple):
    environment: Path
    worker: str  # a module of this package
    arguments: Sequence[object]
    model_directory: Path | None = None  # unless the model is installed in the environment

    def measure(self, case: str) -> dict[str, Any]:
        """Return the result of `case`, or the exit status under `failed`."""
        if case == "size":
            directories = filter(None, [self.environment, self.model_directory])
            files = (f for directory in directories for f in directory.rglob("*") if f.is_file())
            return {"value": sum(file.stat().st_size for file in files) / 1e6}
        command, start = [f"{__package__}.{self.worker}", case, *self.arguments], time()
        process = run_module(self.environment, *command, check=False, stdout=subprocess.PIPE)
        if process.returncode:
            return {"failed": process.returncode}
        result: dict[str, Any] = json.loads(process.stdout.splitlines()[-1])
        # The cold start ends at the first entities, since an interpreter can be slow to exit.
        return {"value": result["timestamp"] - start} if case == "cold" else result


class Workspace:
    """Keeps environments and models in `directory`. Without `install`, uses this environment."""

    def __init__(self, directory: Path, wheels: list[Path], corpus: Path, gpu: bool, install: bool):
        directory.mkdir(parents=True, exist_ok=True)
        self._directory, self._corpus, self._should_install = directory, corpus, install
        self._wheels = {wheel.name.partition("-")[0]: wheel.resolve() for wheel in wheels}
        self._package, self._wheel = next(iter(self._wheels.items()))
        self._device = "gpu" if gpu else "cpu"
        self._install = cache(self._create_environment)
        self.texts_path = directory / "texts.json"
        self.f1 = {name: _read_f1(name, wheel) for name, wheel in self._wheels.items()}

    def prepare_contenders(
        self, case: str, only: list[str] | None, train_articles: int
    ) -> dict[str, Contender]:
        """Install the contenders of `case`, or those of them that `only` names."""
        bare = [name + BARE for name in self._wheels]
        if unknown := set(only or ()) - {*self._wheels, *bare, IMPORT, CNN, *TAGGERS, *TRAINERS}:
            raise UserError(f"--only {unknown.pop()} is not a contender. Use the table's names.")
        if case == "training":
            names = [name for name in (self._package, *TRAINERS) if name in (only or [name])]
            return {name: self._prepare_trainer(name, train_articles) for name in names}
        names = [*self._wheels, *{"cold": [IMPORT], "size": []}.get(case, bare), CNN, *TAGGERS]
        return {name: self._prepare_tagger(name) for name in names if name in (only or [name])}

    def _prepare_tagger(self, name: str) -> Contender:
        package, model = name.removesuffix(BARE), None
        if name in TAGGERS:
            peer, kind, requirements = TAGGERS[name]
            environment, model = self._install(peer, *requirements), self._build_model(peer)
        elif name in (CNN, IMPORT):
            environment = self._install("cnn", "spacy")
            kind, model = ("cnn", self._train_cnn(environment)) if name == CNN else ("import", None)
        else:
            extra = "[gpu]" if self._device == "gpu" else ""
            environment = self._install(package, f"{self._wheels[package]}{extra}")
            kind = "wheel" if name == package else "bare"
        arguments = [kind, model or package, self._device, self.texts_path]
        return Contender(environment, "tag", arguments, model)

    def _prepare_trainer(self, name: str, article_count: int) -> Contender:
        check_docbins(data := self._corpus / "train.spacy")
        peer, kind = TRAINERS.get(name, ("", "wheel"))
        model = self._build_model(peer) if peer else self._package
        arguments = [kind, model, self._device, data, article_count]
        return Contender(self._install_project(peer), "train", arguments)

    def _build_model(self, peer: str) -> Path:
        if not (model := self._directory / f"{self._wheel.stem}-{self._device}" / peer).exists():
            command = [f"{__package__}.models", self._package, model, self._device]
            run_module(self._install_project(peer), *command)
        return model

    def _train_cnn(self, environment: Path) -> Path:
        """Train spaCy's CNN recipe once, with spaCy's commands and defaults."""
        output = self._directory / "cnn"
        config, model, scores = (output / n for n in ("config.cfg", "model-best", "test.json"))
        if not scores.exists():
            data = [f"--paths.{split}={self._corpus / split}.spacy" for split in ("train", "dev")]
            for command in (
                ["init", "config", config, "--pipeline=ner", "--optimize=efficiency", "--force"],
                ["train", config, "--output", output, *data],
                ["evaluate", model, self._corpus / "test.spacy", "--output", scores],
            ):
                run_module(environment, "spacy", *command)
        self.f1[CNN] = 100 * json.loads(scores.read_bytes())["ents_f"]
        return model

    def _install_project(self, peer: str) -> Path:
        """Install this project and the first wheel, to build or train `peer`."""
        extra = "curated" if peer == "curated" else "spacy-transformers"
        return self._install(f"project-{extra}", "-e", f".[train,{extra}]", str(self._wheel))

    def _create_environment(self, name: str, *requirements: str) -> Path:
        """Install `requirements` at their versions in uv.lock, where curated has its own torch."""
        current, environment = Path(sys.prefix), self._directory / f"environment-{name}"
        if not self._should_install:
            return current
        extra = "curated" if name.endswith("curated") else "spacy-transformers"
        export = ["export", "--frozen", "--no-hashes", "--no-emit-project", "--extra=gpu"]
        versions = run_module(current, "uv", *export, f"--extra={extra}", stdout=subprocess.PIPE)
        run_module(current, "uv", "venv", "--allow-existing", "-p", sys.executable, environment)
        requirements += ("cupy-cuda13x",) if self._device == "gpu" else ()
        install = ["pip", "install", "-p", environment, "--constraints=-"]
        if not name.startswith("project"):  # bytecode affects the cold start and the size
            install.append("--compile-bytecode")
        run_module(current, "uv", *install, *requirements, input=versions.stdout)
        return environment


def _read_f1(package: str, wheel: Path) -> float:
    with ZipFile(wheel) as archive:
        meta = json.loads(archive.read(f"{package}/meta.json"))
    return 100 * float(meta["performance"]["ents_f"])
