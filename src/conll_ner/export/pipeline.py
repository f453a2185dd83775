"""Exports a pipeline's encoders in the fastest form that passes the checks on dev data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from ..runtime.annotations import CHUNKS_KEY, get_all_entities
from ..runtime.artifacts.model_artifact import (
    FLOAT_GRAPH,
    INT8_GRAPH,
    INT8_WEIGHTS,
    ModelArtifact,
    serialize_weights,
)
from ..runtime.backends.onnx_backend import OnnxBackend
from ..runtime.batching.packed_batch import PackedBatch, Packing, pack_encoding
from ..runtime.components.encoder import EncoderPipe
from ..runtime.families.family import ModelFamily
from ..runtime.families.registry import get_family
from ..runtime.graphs.calibration import measure_inputs
from ..runtime.graphs.int8 import (
    DYNAMIC_SCHEME,
    MAX_INT8_ERROR,
    PARTIAL_SCHEME,
    STATIC_SCHEME,
    Int8Graph,
)
from ..runtime.graphs.onnx_graph import OnnxGraph
from ..runtime.models.encoder import get_window_length
from ..runtime.networks.network import Network

MAX_SCORE_LOSS = 0.001  # of each score in `_SCORES`
MAX_FLOAT_ERROR = 1e-3  # the relative L2 distance from torch's vectors
# Constant scales gain under a tenth of the time, so they must be nearly lossless, and must be
# measured on enough text that other text is not clipped.
MAX_STATIC_ERROR, MIN_STATIC_SUBWORDS = 0.04, 2000

_SCORES = ("ents_f", "spans_entities_f", "spans_chunks_f", "tag_acc")
_MAX_CHANCE_ERRORS = 2  # predictions that may flip by chance, even beyond `MAX_SCORE_LOSS`
_SAMPLE_BATCH_COUNT, _SAMPLE_PACKING = 12, Packing(512, pad_to=1, mixed=True)
_RANDOM_LENGTHS = [*range(1, 25), 300]  # in subwords


class Criterion(NamedTuple):
    """int8 is accepted if no score falls by more than its margin. Without scores, it is not."""

    compute_scores: Callable[[], dict[str, float]]  # of the pipeline, with its current backend
    margins: dict[str, float]


def export_encoders(
    nlp: Language, dev: Sequence[Example], criterion: Criterion | None = None
) -> list[str]:
    """Export each encoder of `nlp` that has no export, check it on `dev`, and return messages.

    `criterion` replaces the scores on `dev`.
    """
    encoders: list[Any] = [pipe for _, pipe in nlp.pipeline if isinstance(pipe, EncoderPipe)]
    return [_export_encoder(nlp, e, dev, criterion) for e in encoders if not e.shim.export]


def _export_encoder(
    nlp: Language, encoder: EncoderPipe, dev: Sequence[Example], criterion: Criterion | None
) -> str:
    shim = encoder.shim
    config, original = shim.network.config, shim.to_artifact()
    if not (family := get_family(original.config_json)).has_graph:
        return f"The encoder stays on torch: there is no export for this {config.model_type} model."
    network = family.build_network(original, mixed_precision=False).eval()
    if not (sample := _sample_batches(encoder, dev)):
        return "The encoder stays on torch: the dev split has no words to check an export on."
    with torch.inference_mode():
        expected = np.concatenate([network(batch).numpy() for batch in sample])

    def measure_error(artifact: ModelArtifact, graph_name: str) -> float:
        outputs = OnnxBackend(artifact, graph_name, threads=0).compute_outputs(sample)
        actual = np.concatenate([rows for (rows,) in outputs])
        return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))

    graph = OnnxGraph(network.get_weights())
    float_graph = graph.to_bytes([family.write_graph(graph, config)], *original.graph_weights)
    float_export = replace(original, graphs={FLOAT_GRAPH: float_graph})
    if not (error := measure_error(float_export, FLOAT_GRAPH)) <= MAX_FLOAT_ERROR:
        return f"The encoder stays on torch: its export's vectors are {error:.1%} off."
    if not family.supports_int8:
        shim.load_artifact(float_export)
        return "Exported to ONNX."
    compute_scores, margins = criterion or Criterion(
        lambda: _compute_scores(nlp, dev), _compute_margins(dev)
    )
    before = compute_scores()

    def check_export(
        artifact: ModelArtifact, graph_name: str, max_error: float
    ) -> dict[str, float] | None:
        """Return the dev scores, or None if they or the vectors exceed their tolerance."""
        if not measure_error(artifact, graph_name) <= max_error:
            return None
        shim.load_artifact(artifact, graph_name)
        shim.move_to(torch.device("cpu"))
        after = compute_scores()
        return after if all(before[key] - after[key] <= margins[key] for key in before) else None

    noise = _pack_docs(encoder, _build_random_docs(nlp, encoder))
    candidates = _iter_int8_exports(original, network, family, sample, noise) if before else ()
    for candidate, max_error in candidates:
        after = check_export(candidate, INT8_GRAPH, max_error)
        if after and check_export(candidate, FLOAT_GRAPH, max_error):
            metadata = candidate.metadata | {"dev": {"torch": before, "int8": after}}
            shim.load_artifact(replace(candidate, metadata=metadata))
            key = next(iter(before))
            return (
                f"Exported to ONNX in int8. Dev {key}: {100 * after[key]:.2f}, "
                f"against {100 * before[key]:.2f} in torch."
            )
    shim.load_artifact(float_export)
    return "Exported to ONNX in float32, since int8 was not shown to be as accurate on dev data."


def _iter_int8_exports(
    original: ModelArtifact,
    network: Network,
    family: ModelFamily,
    sample: list[PackedBatch],
    noise: list[PackedBatch],
) -> Iterator[tuple[ModelArtifact, float]]:
    """Yield each int8 form with the limit of its vectors' error, the fastest first."""
    config, weights = network.config, network.get_weights()
    statistics = measure_inputs(original, config, weights, sample + noise)
    schemes = {DYNAMIC_SCHEME: MAX_INT8_ERROR, PARTIAL_SCHEME: MAX_INT8_ERROR}
    if sum(len(batch.ids) for batch in sample) >= MIN_STATIC_SUBWORDS:
        schemes = {STATIC_SCHEME: MAX_STATIC_ERROR} | schemes
    for scheme, max_error in schemes.items():
        graphs = {}
        for name in (FLOAT_GRAPH, INT8_GRAPH):  # both get the same weights
            dequantize = name == FLOAT_GRAPH
            graph = Int8Graph(weights, statistics, network.width, scheme, dequantize=dequantize)
            output = family.write_graph(graph, config)
            content = serialize_weights(graph.weights)
            graphs[name] = graph.to_bytes([output], INT8_WEIGHTS, content)
        yield replace(original, int8_weights=content, graphs=graphs), max_error


def _sample_batches(encoder: EncoderPipe, dev: Sequence[Example]) -> list[PackedBatch]:
    batches = _pack_docs(encoder, [example.predicted for example in dev])
    return batches[:: max(1, len(batches) // _SAMPLE_BATCH_COUNT)]


def _build_random_docs(nlp: Language, encoder: EncoderPipe) -> list[Doc]:
    """Return random subwords, so that the measured ranges also fit text that is unlike dev's."""
    tokenizer, generator = encoder.shim.tokenizer.backend_tokenizer, np.random.default_rng(0)
    ids = (generator.integers(tokenizer.get_vocab_size(), size=size) for size in _RANDOM_LENGTHS)
    texts = [tokenizer.decode(row.tolist()) for row in ids]
    return [nlp.make_doc(text.title() if index % 2 else text) for index, text in enumerate(texts)]


def _pack_docs(encoder: EncoderPipe, docs: list[Doc]) -> list[PackedBatch]:
    tokenizer, max_length = encoder.shim.tokenizer, get_window_length(encoder.model)
    encoding = tokenizer(*docs, unwrap=True)
    return list(pack_encoding(encoding, tokenizer.template, max_length, _SAMPLE_PACKING))


def _compute_margins(dev: Sequence[Example]) -> dict[str, float]:
    """Return the loss that is tolerated in each score, given how many items it counts."""
    docs = [example.reference for example in dev]
    items = ((doc.ents, get_all_entities(doc), doc.spans.get(CHUNKS_KEY, ()), doc) for doc in docs)
    counts = np.sum([list(map(len, row)) for row in items], axis=0).tolist()
    margins = (max(MAX_SCORE_LOSS, _MAX_CHANCE_ERRORS / max(count, 1)) for count in counts)
    return dict(zip(_SCORES, margins, strict=True))


def _compute_scores(nlp: Language, dev: Sequence[Example]) -> dict[str, float]:
    scores = nlp.evaluate(dev)
    return {name: scores[name] for name in _SCORES if scores.get(name) is not None}
