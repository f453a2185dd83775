"""Loads the pipeline that a command names, and prepares a pipeline for saving."""

from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import spacy
from catalogue import RegistryError
from spacy.language import Language
from spacy.vocab import Vocab

from .catalog import CATALOG, find_ready_made, has_pipeline_files
from .files import compute_digest
from .runtime.annotations import OPEN_NER_KEY
from .runtime.backends.torch_support import has_torch, require_torch
from .runtime.components.protocols import EntityPredictor
from .runtime.errors import DamagedFileError, UserError, summarize_error
from .runtime.models.shim import get_shims
from .runtime.pipeline_files import diagnose_damaged_files
from .sharing.names import is_hub_name

ANSWERER = "answerer"


@dataclass(frozen=True)
class Pipeline:
    """A loaded pipeline, with the name and the device that its scores are reported for."""

    name: str
    nlp: Language
    device: str  # a description

    @classmethod
    def load(cls, name: str, device: str, *, for_questions: bool = False) -> "Pipeline":
        """Load `name` on `device`. With `for_questions`, only its first `answerer` is enabled."""
        nlp = (load_qa_pipeline if for_questions else load_pipeline)(name)
        if for_questions:
            if not (pipe_names := find_pipe_names(nlp, ANSWERER)):
                raise UserError(f"'{name}' has no answerer pipe. Give 'answerer' for the default.")
            nlp.select_pipes(enable=pipe_names[0])
        description = move_to_device(nlp, device)
        if backend := next(filter(None, (shim.onnx_backend for shim in get_shims(nlp))), None):
            threads, dtype = backend.thread_count, "int8" if backend.uses_int8 else "float32"
            description = f"CPU, {threads} threads, ONNX Runtime in {dtype}"
        return cls(name, nlp, description)

    def get_provenance(self, corpus: str, path: Path) -> dict[str, Any]:
        """Return the `measured` entry for scores on the file `path` of `corpus`."""
        return {
            "model": compute_digest(self.nlp.path) if self.nlp.path else None,
            "corpus": corpus,
            "file": path.name,
            "path": str(path),
            "device": self.device,
        }


def load_pipeline(model: str) -> Language:
    """Load the path, package, ready-made pipeline or repository on the Hub `model`.

    `open_ner` and `answerer` give a pipeline of that pipe.
    """
    if ready_made := find_ready_made(model):
        model = str(ready_made.require_directory())
    if is_hub_name(model):
        from .sharing.loading import load_hub_pipeline  # imports the Hub's client

        return load_hub_pipeline(model)
    if not _is_pipeline(model):
        if model in (OPEN_NER_KEY, ANSWERER):
            (nlp := spacy.blank("en")).add_pipe(model)
            return nlp
        raise UserError(
            f"There is no pipeline '{model}'. Give a pipeline's directory, an installed package, "
            f"OWNER/NAME on the Hub, or a ready-made pipeline: {', '.join(CATALOG)}."
        )
    is_package = spacy.util.is_package(model)  # a package's `load` diagnoses its damaged files
    try:
        with nullcontext() if is_package else diagnose_damaged_files(Path(model)):
            return spacy.load(model)
    except DamagedFileError:
        raise
    except (ValueError, AttributeError, ImportError, RegistryError) as error:
        raise UserError(f"spaCy cannot load '{model}': {summarize_error(error)}.") from error


def load_qa_pipeline(model: str) -> Language:
    """Load `model`: a pipeline, or the name or directory of a Hugging Face model for answers."""
    if model == ANSWERER or model in CATALOG or _is_pipeline(model):
        return load_pipeline(model)
    (nlp := spacy.blank("en")).add_pipe(ANSWERER, config={"model": model.replace("$", "$$")})
    return nlp


def strip_training_strings(nlp: Language) -> Language:
    """Return a shallow copy of `nlp` for saving, whose string store has no words of any text.

    spaCy saves every string that the pipeline has seen. Pipes need only their labels, and the
    words that have a pretrained vector.
    """
    result = copy(nlp)
    result.vocab = Vocab().from_bytes(nlp.vocab.to_bytes(exclude=["strings"]))
    result.vocab.vectors.name = nlp.vocab.vectors.name
    labels = [label for pipe_labels in nlp.pipe_labels.values() for label in pipe_labels]
    strings = nlp.vocab.strings
    for string in (*labels, *(strings[key] for key in nlp.vocab.vectors.key2row if key in strings)):
        result.vocab.strings.add(string)
    return result


def find_pipe_names(nlp: Language, *factories: str) -> list[str]:
    """Return the names of the enabled pipes of `nlp` that one of `factories` created."""
    return [name for name in nlp.pipe_names if nlp.get_pipe_meta(name).factory in factories]


def get_entity_predictors(nlp: Language) -> dict[str, EntityPredictor]:
    """Return the enabled `ner` pipes of this package in `nlp`, by name."""
    pipes: dict[str, object] = dict(nlp.pipeline)
    return {name: pipe for name, pipe in pipes.items() if isinstance(pipe, EntityPredictor)}


def move_to_device(nlp: Language, device: str) -> str:
    """Move `nlp` to `device`, and return the device's description. Only the CPU needs no torch."""
    if not has_torch() and device in ("auto", "cpu"):
        return "CPU"
    require_torch(f"The device '{device}'")
    from .device import choose_device, describe_device, move_pipeline

    return describe_device(move_pipeline(nlp, choose_device(device)))


def _is_pipeline(model: str) -> bool:
    return has_pipeline_files(model) or spacy.util.is_package(model)
