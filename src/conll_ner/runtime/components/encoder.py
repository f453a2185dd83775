"""The `encoder` pipe: one forward pass of the network, shared by every head."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable
from weakref import ReferenceType, WeakKeyDictionary, ref

from spacy.language import Language
from spacy.pipeline import Tok2Vec
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab
from thinc.api import Model, Optimizer
from thinc.types import Floats2d

from ..artifacts.model_artifact import ARTIFACT_FILES, ModelArtifact
from ..batching.doc_batch import MAX_BATCH_TOKENS, iter_batches
from ..checksums import Files, read_files, unpack_files, write_files
from ..memory_zone import share_memory_zone
from ..models.encoder import DocModel, get_shim
from ..models.encoder_shim import EncoderShim
from ..models.listener import Listener, SharedEncoder, end_head_batch
from ..pipeline_files import record_tokenizer_checksum, verify_tokenizer
from ..tokenizer import extend_tokenizer

_CPU_PREFETCH_TOKENS, _GPU_PREFETCH_TOKENS = 1500, 8000
_WILDCARD_OWNERS: WeakKeyDictionary[Listener, ReferenceType["Encoder"]] = WeakKeyDictionary()


@runtime_checkable
class EncoderPipe(Protocol):
    """An `Encoder`, possibly from another wheel's copy of the runtime. Use it with `isinstance`."""

    model: DocModel
    shim: EncoderShim
    listener_map: dict[str, Any]


def make_encoder(nlp: Language, name: str, model: DocModel) -> "Encoder":
    """Return the pipe `name` for the encoder `model`."""
    share_memory_zone(nlp)
    extend_tokenizer(nlp)
    return Encoder(nlp.vocab, model, name)


class Encoder(Tok2Vec):
    """It stores only its artifact, so its settings can be overridden at load."""

    def __init__(self, vocab: Vocab, model: DocModel, name: str) -> None:
        super().__init__(vocab, model, name)
        self.shim = get_shim(model)
        self._shared = SharedEncoder(model)

    @property
    def listeners(self) -> list[Tok2VecListener]:
        """The listeners, except those of another width, whose upstream `*` means another pipe."""
        width = self.model.maybe_get_dim("nO")
        return [each for each in super().listeners if each.maybe_get_dim("nO") in (None, width)]

    def find_listeners(self, component: Any) -> None:
        """Link the listeners in the model of the downstream `component` to this pipe."""
        super().find_listeners(component)
        if not isinstance(model := getattr(component, "model", None), Model):
            return
        for listener in (node for node in model.walk() if isinstance(node, Listener)):
            if model.has_ref("output"):
                self._shared.listeners[model.get_ref("output")] = listener
            if listener.upstream_name == "*" and listener in self.listeners:
                self._claim_wildcard_listener(listener, component.name)

    def _claim_wildcard_listener(self, listener: Listener, component_name: str) -> None:
        """Unlink the earlier encoder, which would never receive this head's gradient."""
        previous = _WILDCARD_OWNERS[listener]() if listener in _WILDCARD_OWNERS else None
        if previous is not None and previous is not self:
            previous.remove_listener(listener, component_name)
        _WILDCARD_OWNERS[listener] = ref(self)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        lexicon: Callable[[Iterable[Doc]], Any] | None = None,
    ) -> None:
        """Load the pretrained weights. `lexicon` builds a BiLSTM's vocabulary from the examples."""
        self.model.initialize(X=lexicon and lexicon(eg.reference for eg in get_examples()))
        self._propagate_width()

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 128) -> Iterator[Doc]:
        """Mark each Doc of `stream`. Once the stream proves long, encode it in the background."""
        backend = self.shim.onnx_backend
        # Passes that stay in progress, so that no thread is idle while the heads decode another.
        max_pending = backend.thread_count if backend else 0
        pending: deque[list[Doc]] = deque()
        prefetch_tokens = self._get_prefetch_tokens()
        is_long = False  # the head runs a short stream, on all threads at once
        for docs in iter_batches(stream, batch_size, prefetch_tokens or MAX_BATCH_TOKENS):
            marked = list(super().pipe(docs, batch_size=batch_size))
            if is_long := is_long or 0 < prefetch_tokens <= sum(map(len, docs)):
                self._shared.start_pass(marked, prefetch=True)
                if max_pending:
                    end_head_batch(marked[-1])
            pending.append(marked)
            while len(pending) > max_pending * is_long or sum(map(len, pending)) >= batch_size > 0:
                yield from pending.popleft()
        yield from chain.from_iterable(pending)

    def _get_prefetch_tokens(self) -> int:
        """Return the size of a background pass, or 0 if it would take the core from Python."""
        if not self._has_only_our_listeners:
            return 0
        if not self.shim.on_cpu:
            return _GPU_PREFETCH_TOKENS
        backend = self.shim.onnx_backend
        return _CPU_PREFETCH_TOKENS if backend and backend.thread_count > 1 else 0

    @property
    def _has_only_our_listeners(self) -> bool:
        return all(isinstance(listener, Listener) for listener in self.listeners)

    def predict(self, docs: Iterable[Doc]) -> list[Floats2d] | None:
        """Return the vectors of `docs` if spaCy's listeners need them. Ours start the pass."""
        return None if self._has_only_our_listeners else self.model.predict(list(docs))

    def set_annotations(self, docs: Sequence[Doc], tokvecses: list[Floats2d] | None) -> None:
        """Mark `docs` for our listeners, and store any `tokvecses` in `doc.tensor`."""
        if tokvecses is not None:
            super().set_annotations(docs, tokvecses)
        for doc in docs:
            self._shared.mark_doc(doc, self.name)

    def finish_update(self, sgd: Optimizer) -> None:
        """Update the weights with `sgd`, and record this encoder in the heads that were trained."""
        super().finish_update(sgd)
        for listener in self.listeners:
            if isinstance(listener, Listener):
                listener.record_encoder(self.model)

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        """Return the artifact's files as msgpack."""
        return self.shim.to_bytes()

    def from_bytes(self, bytes_data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Load `bytes_data`, which `to_bytes` returned."""
        return self._load_files(unpack_files(bytes_data, self.name), Path(self.name))

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Write the artifact's files to the directory `path`."""
        files = self.shim.to_artifact().to_files()
        write_files(Path(path), files)
        for name in set(ARTIFACT_FILES) - files.keys():  # an old export would shadow the weights
            Path(path, name).unlink(missing_ok=True)
        record_tokenizer_checksum(Path(path).parent)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Verify and load the artifact in the directory `path`."""
        verify_tokenizer(Path(path).parent)
        return self._load_files(read_files(Path(path), ARTIFACT_FILES), Path(path))

    def _load_files(self, files: Files, directory: Path) -> Self:
        self.shim.load_artifact(ModelArtifact.from_files(files, directory))
        self._propagate_width()
        return self

    def _propagate_width(self) -> None:
        self.model.set_dim("nO", self.shim.width)
        for listener in self.listeners:
            listener.set_dim("nO", self.shim.width)
