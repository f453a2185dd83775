"""The files that spaCy itself writes to a pipeline's directory, beside the pipes' directories.

spaCy has no hook for them, but it writes them before the pipes, so each of our pipes calls
`record_tokenizer_checksum` when it is saved and `verify_tokenizer` when it is loaded.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import srsly
from spacy.tokenizer import Tokenizer
from spacy.util import get_model_meta, load_config
from spacy.vocab import Vocab

from .checksums import compute_file_checksum, dump_header, load_header, reraise_as_damaged
from .errors import DamagedFileError, UserError

CHECKSUMS_FILE = "checksums.json"

_TOKENIZER_FILE = "tokenizer"


def is_pipeline_directory(directory: Path) -> bool:
    """Return False for the parent directory of a pipe that is stored alone."""
    return (directory / "config.cfg").is_file()


def record_tokenizer_checksum(directory: Path) -> None:
    """Write the checksum of the tokenizer file, if `directory` is a pipeline that has one."""
    if not is_pipeline_directory(directory):
        return
    if (tokenizer := directory / _TOKENIZER_FILE).is_file():
        checksums = {_TOKENIZER_FILE: compute_file_checksum(tokenizer)}
        (directory / CHECKSUMS_FILE).write_bytes(dump_header(CHECKSUMS_FILE, {}, checksums))
    else:
        (directory / CHECKSUMS_FILE).unlink(missing_ok=True)


def verify_tokenizer(directory: Path) -> None:
    """Raise if the tokenizer file differs from its recorded checksum, if it has one."""
    if not (path := directory / CHECKSUMS_FILE).is_file() or not is_pipeline_directory(directory):
        return
    expected = load_header(path.read_bytes(), path)[1][_TOKENIZER_FILE]
    if (actual := compute_file_checksum(directory / _TOKENIZER_FILE)) != expected:
        raise DamagedFileError(
            directory / _TOKENIZER_FILE,
            f"its checksum is {actual}, expected {expected}. If you replaced the file on "
            f"purpose, delete {path}",
        )


@contextmanager
def diagnose_damaged_files(directory: Path) -> Iterator[None]:
    """Wrap the loading of a pipeline. spaCy's own errors do not name the file that caused them."""
    try:
        yield
    except UserError:
        raise
    except Exception:
        _parse_pipeline_files(directory)
        raise


def _parse_pipeline_files(directory: Path) -> None:
    with reraise_as_damaged(directory / "meta.json"):
        json.loads((directory / "meta.json").read_bytes())
        get_model_meta(directory)  # checks the required keys
    with reraise_as_damaged(directory / "config.cfg"):
        config = load_config(directory / "config.cfg", interpolate=True)
    if missing := {"nlp", "components"} - config.keys():
        raise DamagedFileError(directory / "config.cfg", f"it has no [{min(missing)}] section")
    verify_tokenizer(directory)
    parsers: dict[str, Callable[[Path], object]] = {
        _TOKENIZER_FILE: lambda path: Tokenizer(Vocab()).from_disk(path),
        "vocab/strings.json": lambda path: json.loads(path.read_bytes()),
        "vocab/vectors.cfg": srsly.read_json,
        "vocab/vectors": np.load,
        "vocab/key2row": srsly.read_msgpack,
        "vocab/lookups.bin": lambda path: dict(srsly.read_msgpack(path)),
    }
    tokenizer_name = config["nlp"].get("tokenizer", {}).get("@tokenizers")
    required = {
        _TOKENIZER_FILE: tokenizer_name in ("spacy.Tokenizer.v1", "conll_ner.Tokenizer.v1"),
        "vocab/strings.json": (directory / "vocab").is_dir(),
    }
    for name, parse in parsers.items():
        if (path := directory / name).is_file() or required.get(name):
            with reraise_as_damaged(path):
                parse(path)
