"""Caches the conversion of a downloaded model, which saves each later process seconds.

An entry has the graph, the tokenizer and the metadata, under 1 MB. The weights stay in the Hub's
cache.
"""

import zlib
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import TemporaryDirectory

import srsly
from huggingface_hub import cached_assets_path, try_to_load_from_cache

from ..files import compute_digest
from ..runtime import families, graphs
from ..runtime.artifacts.model_artifact import FLOAT_WEIGHTS
from ..runtime.checksums import Files
from ..runtime.version import __version__

_ALIGNMENT = 8  # in bytes; also the size of the field that has the header's length


def read_aligned(path: Path) -> bytes:
    """Read the safetensors file `path`, and pad an old header: ONNX Runtime needs aligned data."""
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as mapped:
        end = _ALIGNMENT + int.from_bytes(mapped[:_ALIGNMENT], "little")
        header = mapped[_ALIGNMENT:end] + b" " * (-end % _ALIGNMENT)
        with memoryview(mapped)[end:] as tensors:
            return b"".join([len(header).to_bytes(_ALIGNMENT, "little"), header, tensors])


def read_cache(name: str, revision: str) -> dict[str, bytes] | None:
    """Return the artifact files of the Hub model `name` at `revision`, or None if not cached."""
    with suppress(OSError, ValueError, zlib.error):
        weight_path, entry_path = _get_cache_paths(name, revision)
        files: dict[str, bytes] = srsly.msgpack_loads(zlib.decompress(entry_path.read_bytes()))
        return files | {FLOAT_WEIGHTS: read_aligned(weight_path)}
    return None


def write_cache(name: str, revision: str, files: Files) -> None:
    """Atomically cache `files`, whose weights are those of the Hub model `name` at `revision`."""
    with suppress(OSError, ValueError):
        _, entry_path = _get_cache_paths(name, revision)
        entry = {key: content for key, content in files.items() if key != FLOAT_WEIGHTS}
        with TemporaryDirectory(dir=entry_path.parent) as directory:
            temporary_path = Path(directory, entry_path.name)
            temporary_path.write_bytes(zlib.compress(srsly.msgpack_dumps(entry)))
            temporary_path.replace(entry_path)


def _get_cache_paths(name: str, revision: str) -> tuple[Path, Path]:
    """Return the paths of the weights and the entry. A directory may change, so it has none."""
    is_local = Path(name).is_dir()
    path = None if is_local else try_to_load_from_cache(name, FLOAT_WEIGHTS, revision=revision)
    if not isinstance(path, str):
        raise FileNotFoundError(name)
    status = Path(path).stat()
    code = (Path(file).parent for file in (__file__, families.__file__, graphs.__file__))
    key = compute_digest(__version__, *code, f"{path} {status.st_size} {status.st_mtime_ns}")
    return Path(path), cached_assets_path("conll-ner", subfolder="bases") / key
