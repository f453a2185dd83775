"""Lets heads share one forward pass of the encoder.

spaCy uses `doc.tensor`, which costs 3 kB a token for the life of the Doc, and which any other
`tok2vec` overwrites. Here the encoder only marks a Doc. The first head that needs it starts the
pass, in which each batch of vectors is projected for every head and then freed. On a long stream
the encoder starts the pass itself, so that it runs while Python tokenizes the next texts and
decodes the previous ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast
from weakref import ReferenceType, WeakKeyDictionary, ref

from spacy.errors import Errors
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.tokens import Doc
from thinc.api import Model
from thinc.types import Floats2d

from ..errors import UserError
from .encoder import Backprop, DocModel, Projection, get_shim, start_projection

_FINGERPRINT = "lineage"  # the stored attribute that identifies the head's encoder


class Listener(Tok2VecListener):
    """Takes its width from the encoder, and never returns zeros for a pass that did not run."""

    def __init__(self, upstream: str) -> None:
        # Tok2VecListener's constructor accepts no forward function.
        Model.__init__(self, self.name, _forward, dims={"nO": None}, attrs={_FINGERPRINT: None})
        self.upstream_name = upstream
        self.training_batch: tuple[int, list[Floats2d], Backprop] | None = None

    def receive(self, batch_id: int, outputs: Any, backprop: Any) -> None:
        """Hold the encoder's `outputs` and `backprop` for the training batch `batch_id`."""
        self.training_batch = batch_id, outputs, backprop

    def accepts_encoder(self, encoder: DocModel) -> bool:
        """Return whether `encoder` has the width and fingerprint that the head was trained on."""
        shim, fingerprint = get_shim(encoder), self.attrs[_FINGERPRINT]
        return shim.width == self.maybe_get_dim("nO") and fingerprint in (None, shim.fingerprint)

    def record_encoder(self, encoder: DocModel) -> None:
        """Record that the head has been trained on `encoder`."""
        if self.training_batch is None:  # a frozen head does not consume its batch
            self.attrs[_FINGERPRINT] = get_shim(encoder).fingerprint


@dataclass(eq=False)
class SharedEncoder:
    """An encoder, and the projections of the heads that listen to it."""

    model: DocModel
    listeners: dict[Projection, Listener] = field(default_factory=dict)

    def mark_doc(self, doc: Doc, encoder_name: str) -> None:
        """Record that `doc` has passed through this encoder, whose pipe is `encoder_name`."""
        other_marks = [mark for mark in _MARKS.get(doc, ()) if mark.encoder() not in (self, None)]
        _MARKS[doc] = [*other_marks, _Mark(ref(self), encoder_name)]

    def start_pass(self, docs: list[Doc], *, prefetch: bool) -> None:
        """Encode the marked `docs` for every head that was trained on this encoder."""
        width = get_shim(self.model).width
        projections = [
            projection
            for projection, listener in list(self.listeners.items())
            if projection.maybe_get_dim("nI") == width and listener.accepts_encoder(self.model)
        ]
        if not projections:
            return
        marks = list(map(self._get_mark, docs))
        get_results = start_projection(self.model, docs, projections, prefetch=prefetch)

        def finish_pass() -> None:
            for projection, results in zip(projections, get_results(), strict=True):
                for mark, rows in zip(marks, results, strict=True):
                    mark.outputs[projection], mark.finish_pass = rows, None

        for mark in marks:
            mark.finish_pass = finish_pass

    def pop_output(self, doc: Doc, projection: Projection) -> Any:
        """Remove and return the output of `projection` for `doc`, or None if there is none."""
        mark = self._get_mark(doc)
        if mark.finish_pass:
            mark.finish_pass()
        return mark.outputs.pop(projection, None)

    def _get_mark(self, doc: Doc) -> "_Mark":
        return next(mark for mark in _MARKS[doc] if mark.encoder() is self)


@dataclass
class _Mark:
    encoder: ReferenceType[SharedEncoder]  # weak, so that a Doc does not keep the weights alive
    encoder_name: str
    outputs: dict[Projection, Floats2d] = field(default_factory=dict)
    finish_pass: Callable[[], None] | None = None  # set while a pass is in progress
    ends_batch: bool = False


# One mark for each encoder that has processed the Doc, in the order in which they ran.
_MARKS: WeakKeyDictionary[Doc, list[_Mark]] = WeakKeyDictionary()


def end_head_batch(doc: Doc) -> None:
    """Let the heads decode up to the newly marked `doc`, without waiting for the next pass."""
    _MARKS[doc][-1].ends_batch = True


def is_head_batch_end(doc: Doc) -> bool:
    """Return whether `end_head_batch` was called for `doc`."""
    return any(mark.ends_batch for mark in _MARKS.get(doc, ()))


def build_listener(upstream: str = "encoder") -> DocModel:
    """Return a layer that gets its vectors from the pipe named `upstream`."""
    return Listener(upstream)


def get_projected_vectors(
    listener: Listener, projection: Projection, docs: list[Doc]
) -> list[Floats2d]:
    """Return `projection` applied to the vectors that `listener` gets for each of `docs`."""
    outputs: dict[Doc, Floats2d] = {}
    for encoder, group in _group_by_encoder(listener, docs).items():
        for doc in group:
            rows = encoder.pop_output(doc, projection)
            if rows is not None and len(rows) == len(doc):  # a pipe in between may merge tokens
                outputs[doc] = rows
        if pending := [doc for doc in group if doc not in outputs]:
            encoder.listeners[projection] = listener
            encoder.start_pass(pending, prefetch=False)
            outputs |= {doc: encoder.pop_output(doc, projection) for doc in pending}
    return [outputs[doc] for doc in docs]


def _group_by_encoder(listener: Listener, docs: Sequence[Doc]) -> dict[SharedEncoder, list[Doc]]:
    groups: dict[SharedEncoder, list[Doc]] = {}
    for doc in docs:
        groups.setdefault(_select_encoder(listener, doc), []).append(doc)
    return groups


def _select_encoder(listener: Listener, doc: Doc) -> SharedEncoder:
    """Of the encoders that the head accepts, select the one named `upstream`, or else the last.

    The name is absent for `*`, and after `source=` has renamed the encoder.
    """
    upstream, marks = listener.upstream_name, _MARKS.get(doc, ())
    names = {encoder: mark.encoder_name for mark in marks if (encoder := mark.encoder())}
    if not names:
        raise UserError(
            f"This pipe needs '{upstream}', which has not seen the Doc. Keep '{upstream}' enabled "
            "and before it. If it is frozen in training, list it in annotating_components."
        )
    accepted = [encoder for encoder in names if listener.accepts_encoder(encoder.model)]
    if not accepted:
        raise UserError(
            f"This pipe was not trained on the encoder before it ({', '.join(names.values())}); "
            f"its upstream is '{upstream}'. Keep its encoder enabled, and take both from the same "
            "trained pipeline."
        )
    return ([encoder for encoder in accepted if names[encoder] == upstream] or accepted)[-1]


def _forward(model: Model[Any, Any], docs: list[Doc], is_train: bool) -> tuple[Any, Backprop]:
    listener = cast(Listener, model)
    if is_train and listener.training_batch:
        expected_id, outputs, backprop = listener.training_batch
        if (batch_id := listener.get_batch_id(docs)) != expected_id:
            raise ValueError(Errors.E953.format(id1=batch_id, id2=expected_id))
        listener.training_batch = None  # a kept callback could not be pickled
        return outputs, backprop
    vectors: dict[Doc, Floats2d] = {}
    for encoder, group in _group_by_encoder(listener, docs).items():
        if is_train:
            listener.record_encoder(encoder.model)
        vectors.update(zip(group, encoder.model.predict(group), strict=True))
    return [vectors[doc] for doc in docs], lambda _: []
