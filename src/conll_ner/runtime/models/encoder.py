"""The encoder as a thinc model, which maps Docs to one vector for each token."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, cast

from spacy.tokens import Doc
from thinc.api import Model, NumpyOps, noop, torch2xp, xp2torch
from thinc.types import Floats2d

from ..backends.backend import BatchCallback
from ..backends.torch_support import require_torch
from ..batching.doc_batch import DocBatch
from ..batching.packed_batch import PackedBatch, Packing, pack_encoding
from ..batching.span_candidates import validate_max_words
from ..batching.windows import MIN_WINDOW_LENGTH
from ..errors import UserError
from ..tokenization.words import Lexicon
from .encoder_shim import EncoderShim

DocModel = Model[list[Doc], list[Floats2d]]
Projection = Model[Floats2d, Floats2d]
Backprop = Callable[[list[Floats2d]], list[Doc]]

_NUMPY_OPS = NumpyOps()


def build_encoder(
    name: str = "FacebookAI/roberta-base",
    window: int = 512,
    batch_pieces: int = 0,
    word_shapes: bool = False,
    mixed_precision: bool = True,
    always_int8: bool = False,  # has no effect, but stored configs have it
    threads: int = 0,
) -> DocModel:
    """Return a transformer encoder. `name` is downloaded to initialize it, never to load it."""
    shim = EncoderShim(mixed_precision, threads)
    build_parts = partial(_build_transformer_parts, name, word_shapes, mixed_precision)
    return _build_model(shim, build_parts, window, batch_pieces)


def build_luke(
    name: str = "studio-ousia/luke-base",
    longest: int = 16,
    window: int = 256,
    batch_pieces: int = 1024,
    mixed_precision: bool = True,
    threads: int = 0,
) -> DocModel:
    """Return a LUKE encoder. A token's vector covers its spans of up to `longest` words."""
    shim = EncoderShim(mixed_precision, threads)
    build_parts = partial(_build_luke_parts, name, validate_max_words(longest), mixed_precision)
    return _build_model(shim, build_parts, window, batch_pieces)


def build_bilstm(
    hidden: int = 200,
    dropout: float = 0.5,
    window: int = 128,
    batch_pieces: int = 0,
    threads: int = 0,
) -> DocModel:
    """Return a BiLSTM encoder, whose `window` counts words. Initialize it with `X=Lexicon`."""
    build_parts = partial(_build_bilstm_parts, hidden, dropout)
    return _build_model(EncoderShim(False, threads), build_parts, window, batch_pieces)


def get_shim(model: DocModel) -> EncoderShim:
    """Return the shim of the encoder `model`."""
    return cast(EncoderShim, model.shims[0])


def get_window_length(model: DocModel, requested: int | None = None) -> int:
    """Return the least of `requested`, the setting `window` and the network's limit."""
    shim = get_shim(model)
    limits = (requested, model.attrs["window"], shim.max_length)
    length: int = min(limit for limit in limits if limit is not None)
    if length < (min_length := MIN_WINDOW_LENGTH + shim.tokenizer.special_count):
        raise UserError(
            f"Windows of {length} subwords are too short. The setting 'window' and the encoder's "
            f"positions must both allow {min_length}."
        )
    return length


def get_packing(model: DocModel, *, is_train: bool) -> Packing:
    """Return the packing for the current backend of `model`, with its setting `batch_pieces`."""
    packing = get_shim(model).get_packing(is_train=is_train)
    return packing._replace(budget=model.attrs["batch_pieces"] or packing.budget)


def build_batches(model: DocModel, docs: list[Doc], *, is_train: bool) -> Iterator[PackedBatch]:
    """Tokenize `docs`, and pack their windows for the current backend of `model`."""
    shim = get_shim(model)
    # Training keeps wrapped lines, to prepare the network for those that go undetected.
    encoding = shim.tokenizer(*docs, unwrap=not is_train)
    packing = get_packing(model, is_train=is_train)
    return pack_encoding(encoding, shim.tokenizer.template, get_window_length(model), packing)


def start_projection(
    model: DocModel, docs: list[Doc], projections: Sequence[Projection], *, prefetch: bool = False
) -> Callable[[], list[list[Floats2d]]]:
    """Encode `docs`, and return a function that gives each projection's output for each Doc.

    Only one batch of vectors is in memory at a time. White space without subwords gets zeros.
    If all projections are linear, their outputs are in NumPy, and the work may continue after this
    returns: on CUDA always, and in ONNX Runtime with `prefetch`.
    """
    shim, offsets = get_shim(model), DocBatch(docs).offsets
    batches = build_batches(model, docs, is_train=False)
    widths = [each.get_dim("nO") if each.has_dim("nO") else shim.width for each in projections]
    is_linear = all(each.name == "linear" for each in projections)
    ops = _NUMPY_OPS if is_linear else model.ops
    table = ops.alloc2f(offsets[-1], sum(widths))  # the projections' outputs, side by side

    def store_outputs(batch: PackedBatch, outputs: Any) -> None:
        table[ops.xp.asarray(batch.tokens)] = outputs

    def project_batch(batch: PackedBatch, vectors: Floats2d) -> None:
        outputs = [projection.predict(ops.asarray2f(vectors)) for projection in projections]
        store_outputs(batch, ops.xp.hstack(outputs))

    wait_for_batches = None
    if is_linear:
        wait_for_batches = _submit_linear(shim, batches, projections, store_outputs, prefetch)
    else:
        shim.run(batches, ops, project_batch)

    def get_results() -> list[list[Floats2d]]:
        if wait_for_batches:
            wait_for_batches()
        # Copies, so that a Doc that the user keeps does not keep its whole batch alive.
        return [
            [table[start:end, low:high].copy() for start, end in pairwise(offsets)]
            for low, high in pairwise(accumulate(widths, initial=0))
        ]

    return get_results


def _submit_linear(
    shim: EncoderShim,
    batches: Iterator[PackedBatch],
    layers: Sequence[Projection],
    on_batch: BatchCallback,
    prefetch: bool,
) -> Callable[[], None] | None:
    """Apply `layers` in one product, where the vectors are. Any result waits for `on_batch`."""
    ops = layers[0].ops
    weight, bias = (ops.xp.concatenate([each.get_param(name) for each in layers]) for name in "Wb")
    if not (backend := shim.onnx_backend):
        return shim.get_torch_backend(ops).submit_linear(batches, weight, bias, on_batch)
    from ..backends.onnx_linear import apply_linear

    weight, bias = ops.to_numpy(weight), ops.to_numpy(bias)

    def project_batch(batch: PackedBatch, vectors: Floats2d) -> None:
        on_batch(batch, apply_linear(vectors, weight, bias))

    return (backend.submit if prefetch else backend.run)(batches, project_batch)


def _build_model(shim: EncoderShim, build_parts: Any, window: int, batch_pieces: int) -> DocModel:
    """`build_parts` returns the tokenizer and the network, given the `X` of `Model.initialize`."""
    init, attrs = (
        partial(_initialize, build_parts),
        {"window": window, "batch_pieces": batch_pieces},
    )
    return Model("encoder", _forward, init=init, dims={"nO": None}, attrs=attrs, shims=[shim])


def _initialize(build_parts: Any, model: DocModel, X: Any = None, Y: Any = None) -> None:
    require_torch("Training")
    get_shim(model).initialize(*build_parts(X))
    model.set_dim("nO", get_shim(model).width)


def _build_transformer_parts(name: str, word_shapes: bool, mixed_precision: bool, _: Any) -> Any:
    from ..networks.transformer import Transformer
    from ..pretrained.loading import load_pretrained

    transformer, tokenizer = load_pretrained(name)
    return tokenizer, Transformer(transformer, tokenizer.padding_id, word_shapes, mixed_precision)


def _build_luke_parts(name: str, max_words: int, mixed_precision: bool, _: Any) -> Any:
    from ..networks.luke import Luke, load_luke

    transformer, tokenizer = load_luke(name, max_words)
    return tokenizer, Luke(transformer, tokenizer.padding_id, False, mixed_precision)


def _build_bilstm_parts(hidden: int, dropout: float, lexicon: Lexicon | list[Doc] | None) -> Any:
    from ..networks.bilstm import BiLstm

    if not isinstance(lexicon, tuple):  # `Lexicon` may come from another copy of the runtime
        raise UserError(
            "A BiLSTM needs a lexicon. Copy [initialize.components] from configs/bilstm-crf.cfg."
        )
    return lexicon.tokenizer, BiLstm.from_lexicon(lexicon, hidden, dropout)


def _forward(model: DocModel, docs: list[Doc], is_train: bool) -> tuple[list[Floats2d], Backprop]:
    if not is_train:
        return start_projection(model, docs, [noop()])()[0], lambda _: []
    shim, ops = get_shim(model), model.ops
    vectors: Any = ops.alloc2f(sum(map(len, docs)), shim.width)
    batches = build_batches(model, docs, is_train=True)
    outputs = [(ops.xp.asarray(batch.tokens), shim.network(batch)) for batch in batches]
    for tokens, output in outputs:
        vectors[tokens] = torch2xp(output.detach(), ops=ops)

    def backprop(d_vectors: list[Floats2d]) -> list[Doc]:
        gradient = ops.flatten(d_vectors)
        for tokens, output in outputs:
            output.backward(xp2torch(gradient[tokens], device=output.device))
        return []

    return ops.unflatten(vectors, ops.asarray1i([len(doc) for doc in docs])), backprop
