"""The base of all pipes on a head: their labels, batching and serialization."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import srsly
from spacy.attrs import ORTH
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab
from thinc.api import Model

from ..batching.doc_batch import MAX_BATCH_TOKENS, DocBatch, iter_batches
from ..checksums import Files, add_header, read_files, reraise_as_damaged, verify_files, write_files
from ..errors import DamagedFileError, UserError
from ..models.listener import is_head_batch_end
from ..pipeline_files import record_tokenizer_checksum, verify_tokenizer
from ..version import FORMAT

Scorer = Callable[..., dict[str, Any]]
Head = Model[list[Doc], Any]

_CFG, _MODEL = _FILES = "cfg", "model"


class HeadPipe(TrainablePipe):
    """A subclass reads the gold labels of a Doc, predicts, and computes the loss."""

    no_labels_message: ClassVar[str]
    transient_cfg: ClassVar[dict[str, Any]] = {}  # keys of `cfg` that are not stored, with defaults

    def __init__(
        self, vocab: Vocab, model: Head, name: str, scorer: Scorer | None, loss_weight: float
    ) -> None:
        super().__init__(vocab, model, name, format=FORMAT, labels=[])
        self.scorer = scorer
        self.loss_weight = loss_weight

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.cfg["labels"])

    @property
    def label_data(self) -> list[str]:
        return list(self.labels)

    @property
    def tags(self) -> tuple[str, ...]:
        """The names of the columns of `predict_tag_probabilities`."""
        return self.labels

    @property
    def output_count(self) -> int:
        return len(self.tags)

    @property
    def multiline_labels(self) -> set[str]:
        """The labels whose spans may cross a table cell or a list item."""
        return set()

    def add_label(self, label: str) -> int:
        """Return 1 if `label` is new. Predictions stay the same until the pipe is trained on it."""
        if label in self.labels:
            return 0
        self.cfg["labels"].append(label)
        self.vocab.strings.add(label)
        if self.model.has_dim("nO"):
            self.model.attrs["resize_output"](self.model, self.output_count)
        return 1

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        """Initialize the head for `labels`, by default those of `get_examples()`."""
        if labels is None:
            labels = sorted(self._collect_labels(get_examples()))
        for label in labels:
            self.add_label(label)
        if not self.labels:
            raise UserError(self.no_labels_message)
        self.model.set_dim("nO", self.output_count)
        self.model.initialize(X=[eg.predicted for eg in islice(get_examples(), 10)])

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 128) -> Iterator[Doc]:
        """Annotate `stream` in batches of up to `batch_size` Docs and `MAX_BATCH_TOKENS`."""
        for docs in iter_batches(stream, batch_size, MAX_BATCH_TOKENS, is_head_batch_end):
            yield from super().pipe(docs, batch_size=batch_size)

    def require_initialized(self) -> None:
        """Raise if the head has no weights."""
        if not self.model.has_dim("nO"):
            raise UserError(f"'{self.name}' is not trained yet. Call nlp.initialize() first.")

    def require_known_labels(self, examples: Sequence[Example]) -> None:
        """Raise if `examples` have a label that the pipe lacks."""
        if unknown := self._collect_labels(examples) - set(self.labels):
            raise UserError(
                f"'{self.name}' has the labels {', '.join(self.labels)}, not {min(unknown)}. "
                "Call its add_label first."
            )

    def get_gold_labels(self, reference: Doc) -> set[str]:
        """Return the labels that `reference` has for this pipe."""
        raise NotImplementedError

    def _collect_labels(self, examples: Iterable[Example]) -> set[str]:
        return {label for example in examples for label in self.get_gold_labels(example.reference)}

    def get_loss_scale(self, batch: DocBatch) -> float:
        """Return the factor for a mean over all words of `batch`, including unannotated ones."""
        return self.loss_weight / max(len(batch.word_indices), 1)

    def migrate_cfg(self, cfg: dict[str, Any]) -> dict[str, Any]:
        """Convert a stored `cfg` to the current format."""
        return cfg

    # In these four methods, the base class handles the vocabulary alone.

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        vocab = srsly.msgpack_loads(super().to_bytes(exclude=[*exclude, *_FILES]))
        return bytes(srsly.msgpack_dumps(vocab | self._dump_files(exclude)))

    def from_bytes(self, bytes_data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        with reraise_as_damaged(f"The data of '{self.name}'"):
            files = dict(srsly.msgpack_loads(bytes_data))
            super().from_bytes(bytes_data, exclude=[*exclude, *_FILES])
        return self._load_files(files, Path(self.name), exclude)

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        super().to_disk(path, exclude=[*exclude, *_FILES])
        write_files(Path(path), self._dump_files(exclude))
        record_tokenizer_checksum(Path(path).parent)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        verify_tokenizer(Path(path).parent)
        super().from_disk(path, exclude=[*exclude, *_FILES])
        return self._load_files(read_files(Path(path), _FILES), Path(path), exclude)

    def _dump_files(self, exclude: Iterable[str]) -> Files:
        files = {} if _MODEL in exclude else {_MODEL: self.model.to_bytes()}
        cfg = {key: value for key, value in self.cfg.items() if key not in self.transient_cfg}
        return files if _CFG in exclude else add_header(_CFG, cfg, files)

    def _load_files(self, files: Files, directory: Path, exclude: Iterable[str]) -> Self:
        if _CFG not in exclude:
            cfg = verify_files(_CFG, files, directory, optional=exclude)
            with reraise_as_damaged(directory / _CFG):
                self.cfg.update(deepcopy(self.transient_cfg) | self.migrate_cfg(cfg))
            self.cfg["format"] = FORMAT
        if _MODEL not in exclude:
            if _MODEL not in files:
                raise DamagedFileError(directory / _MODEL)
            with reraise_as_damaged(directory / _MODEL):
                dict(srsly.msgpack_loads(files[_MODEL]))
            # Outside `reraise_as_damaged`: the weights may be intact and not fit an edited config.
            self.model.from_bytes(files[_MODEL])
        for label in self.labels:  # one first stored inside a `memory_zone` would be freed
            self.vocab.strings.add(label)
        return self


def has_same_tokens(example: Example) -> bool:
    """Return whether the gold annotations of `example` need no alignment, which is slow."""
    return np.array_equal(example.predicted.to_array(ORTH), example.reference.to_array(ORTH))
