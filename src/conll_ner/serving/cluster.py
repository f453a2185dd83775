"""Runs a pipeline on rows, distributed over Ray actors.

One task on this node reads the texts. The responses return in order, and are joined with the rows,
which this process reads again. So no other node needs the files, no field passes through Ray, and
a checksum detects a lost, duplicated or changed batch.
"""

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from hashlib import sha256
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..catalog import find_ready_made
from ..corpus.rows.row import BadRow, RowSource
from ..corpus.rows.sources import get_total_bytes, read_rows
from ..runtime.backends.torch_support import has_torch
from ..runtime.errors import UserError
from .annotator import Annotator, PipelineOptions, Prediction, Query
from .batches import TaggedRow, attach_outcomes, batch_rows, describe_error, get_texts
from .connection import connect_ray

_MAX_BLOCK_BYTES = 2000  # so small that each batch is a separate task
_OBJECT_STORE_BYTES = 200_000_000


class _Actor:
    """Returns a load error as data, because Ray would wrap an exception in a traceback."""

    def __init__(self, options: PipelineOptions, query: Query) -> None:
        self._load_error = None
        try:
            self._annotator = Annotator(options, query)
            self._annotator.warm_up()
        except (UserError, OSError) as error:
            self._load_error = str(error)

    def __call__(self, block: Any) -> Any:
        return pa.table({"response": list(map(self._handle_request, block["request"].to_pylist()))})

    def _handle_request(self, request: str) -> str:
        if self._load_error:
            return json.dumps({"error": self._load_error})
        with self._annotator.annotate(json.loads(request), self._annotator.query) as outcomes:
            results = [describe_error(o) if isinstance(o, Exception) else o.spans for o in outcomes]
        return json.dumps({"checksum": _compute_checksum(request), "results": results})


def annotate_on_ray(
    sources: Sequence[RowSource], options: PipelineOptions, query: Query, address: str, workers: int
) -> Generator[list[TaggedRow | BadRow]]:
    """Yield the batches that `annotate_sources` would, from `workers` actors at `address`."""
    if get_total_bytes(sources) is None:
        raise UserError("--ray reads the input twice, so it cannot read a pipe. Give files.")
    if Path(options.model).exists() and not find_ready_made(options.model):
        options = replace(options, model=str(Path(options.model).resolve()))
    with (
        connect_ray(address) as ray,
        closing(_stream_responses(ray, sources, options, query, workers)) as responses,
    ):
        for batch, response in zip_longest(batch_rows(read_rows(sources), query), responses):
            if response and "error" in response:
                raise UserError(response["error"])
            checksum = batch and _compute_checksum(json.dumps(get_texts(batch)))
            if not (batch and response and response["checksum"] == checksum):
                raise UserError("The input changed while it was read. Run the command again.")
            results = response["results"]
            outcomes = (UserError(r) if isinstance(r, str) else Prediction(r) for r in results)
            yield attach_outcomes(batch, outcomes)


def plan_actors(resources: dict[str, float], device: str, workers: int) -> tuple[int, bool]:
    """Return the number of actors for Ray's `resources`, and whether each gets a GPU."""
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"--device is '{device}', but Ray assigns GPUs. Use auto, cpu or cuda.")
    uses_gpus = device == "cuda" or (
        device == "auto" and bool(resources.get("GPU")) and has_torch()
    )
    resource = "GPU" if uses_gpus else "CPU"
    if not (actor_count := workers or int(resources.get(resource, 0))):
        raise UserError(f"Ray has no {resource} now. If the cluster autoscales, give --workers.")
    return actor_count, uses_gpus


def _stream_responses(
    ray: Any, sources: Sequence[RowSource], options: PipelineOptions, query: Query, workers: int
) -> Generator[dict[str, Any]]:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.target_max_block_size = _MAX_BLOCK_BYTES
    context.execution_options.preserve_order = True
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=_OBJECT_STORE_BYTES
    )
    count, uses_gpus = plan_actors(ray.cluster_resources(), options.device, workers)
    this_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    arguments: dict[str, Any] = {"batch_format": "pyarrow", "batch_size": None}
    requests = ray.data.from_arrow(pa.table({"start": [0]})).map_batches(
        _read_requests, fn_args=(sources, query), num_cpus=0, label_selector=this_node, **arguments
    )
    responses = requests.map_batches(
        _Actor,
        fn_constructor_args=(replace(options, device="cuda" if uses_gpus else "cpu"), query),
        compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=count, max_size=count),
        **arguments | {"num_cpus": 1, "num_gpus": int(uses_gpus)},
    )
    # The other iterators leave threads that crash the process after Ray's shutdown. This one stops
    # when its last reference is dropped, so it must not be assigned to a variable.
    for bundle in responses.iter_internal_ref_bundles():
        for table in filter(len, ray.get(list(bundle.block_refs))):
            yield from map(json.loads, table["response"].to_pylist())


def _read_requests(_: Any, sources: Sequence[RowSource], query: Query) -> Iterator[Any]:
    for batch in batch_rows(read_rows(sources), query):
        yield pa.table({"request": [json.dumps(get_texts(batch))]})


def _compute_checksum(request: str) -> str:
    return sha256(request.encode()).hexdigest()
