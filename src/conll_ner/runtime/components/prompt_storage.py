"""Stores `open_ner` and `answerer` with their base model, so that they load offline.

PIPE/pipe.json              the format, the base model's identity, and the pipe's state
PIPE/adapter.safetensors
PIPE/base-ID/               in only one of the pipeline's pipes that use it
"""

import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import srsly

from ..artifacts.adapter import ADAPTER_FILE, Adapter
from ..artifacts.model_artifact import ARTIFACT_FILES
from ..checksums import Files, add_header, read_files, reraise_as_damaged, verify_files
from ..errors import DamagedFileError
from ..models.prompt_shim import PromptShim
from ..pipeline_files import is_pipeline_directory, record_tokenizer_checksum, verify_tokenizer
from ..prompts.base_model import load_base_model

_HEADER = "pipe.json"


class PromptStorageMixin:
    """The serialization methods of a pipe that has a `PromptShim`."""

    name: str
    shim: PromptShim

    def get_state(self) -> dict[str, Any]:
        """Return the values to store beside the weights."""
        return {}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Restore the `state` that `get_state` returned."""

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        """Return the files of the pipe and of its base model as msgpack."""
        return bytes(srsly.msgpack_dumps([self._to_files(), self.shim.base.artifact.to_files()]))

    def from_bytes(self, bytes_data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Load `bytes_data`, which `to_bytes` returned."""
        with reraise_as_damaged(f"The data of '{self.name}'"):
            pipe_files, base_files = map(dict, srsly.msgpack_loads(bytes_data))
        return self._load_files(pipe_files, [Path(self.name)], base_files)

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Write the pipe to `path`, with its base model unless a sibling pipe has stored that."""
        path, files, base_files = Path(path), self._to_files(), self.shim.base.artifact.to_files()
        base_name, siblings = _get_base_name(self.shim.base.identity), _list_sibling_pipes(path)
        path.mkdir(parents=True, exist_ok=True)
        copies = (read_files(sibling / base_name, ARTIFACT_FILES) for sibling in siblings)
        if (path / base_name).is_dir() or base_files not in copies:
            (path / base_name).mkdir(exist_ok=True)
            files |= {f"{base_name}/{name}": content for name, content in base_files.items()}
        for name, content in files.items():
            (path / name).write_bytes(content)
        if ADAPTER_FILE not in files:
            (path / ADAPTER_FILE).unlink(missing_ok=True)
        headers = (json.loads((pipe / _HEADER).read_bytes()) for pipe in (path, *siblings))
        used_names = {_get_base_name(header["base"]) for header in headers}
        for directory in path.glob(_get_base_name("?" * 12)):
            if directory.name not in used_names:
                shutil.rmtree(directory)
        record_tokenizer_checksum(path.parent)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Verify and load the pipe in the directory `path`."""
        path = Path(path)
        verify_tokenizer(path.parent)
        files = read_files(path, (_HEADER, ADAPTER_FILE))
        return self._load_files(files, [path, *_list_sibling_pipes(path)], None)

    def _to_files(self) -> dict[str, bytes]:
        files = {ADAPTER_FILE: self.shim.adapter.to_bytes()} if self.shim.has_adapter else {}
        return add_header(_HEADER, {"base": self.shim.base.identity} | self.get_state(), files)

    def _load_files(self, files: Files, directories: list[Path], base_files: Files | None) -> Self:
        """The first of `directories` is the pipe's. Without `base_files`, one of them has those."""
        state, adapter = verify_files(_HEADER, files, directories[0]), None
        if ADAPTER_FILE in files:
            adapter = Adapter.from_bytes(files[ADAPTER_FILE], str(directories[0] / ADAPTER_FILE))
        candidates = [directory / _get_base_name(state["base"]) for directory in directories]
        base_path = next(filter(Path.is_dir, candidates), candidates[0])

        def read_base_files() -> Files:
            return read_files(base_path, ARTIFACT_FILES) if base_files is None else base_files

        try:
            base = load_base_model(state["base"], read_base_files)
        except DamagedFileError as error:  # it names the file without its directory
            file_name, cause = error.args
            raise DamagedFileError(base_path / file_name, cause) from error
        self.shim.set_weights(base, adapter)
        self.set_state(state)
        return self


def _get_base_name(identity: str) -> str:
    return f"base-{identity[:12]}"


def _list_sibling_pipes(path: Path) -> list[Path]:
    """A pipe that is stored alone has none. spaCy writes a pipeline's config before its pipes."""
    headers = path.parent.glob(f"*/{_HEADER}") if is_pipeline_directory(path.parent) else ()
    return sorted(header.parent for header in headers if header.parent != path)
