"""Runs an exported model on ONNX Runtime."""

import ctypes
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from threading import Lock, Semaphore
from typing import Any
from weakref import WeakSet

import numpy as np

from ..artifacts.model_artifact import INT8_GRAPH, PROBE_GRAPH, ModelArtifact
from ..batching.packed_batch import PackedBatch
from ..checksums import reraise_as_damaged
from ..threads import get_thread_count
from .backend import BatchCallback

# Otherwise the import below stores an ID for this machine, and reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_LOG_ERRORS_ONLY = 3
_ZERO_COPY_WEIGHTS = "session.use_external_initializer_file_buffers_directly"
_NO_PREPACKING = "session.disable_prepacking"
_AVOID_INT8_OVERFLOW = "session.x64quantprecision"  # selects a slower kernel
_MIN_BATCHES_PER_THREAD = 3  # with fewer, the pool's threads would often be idle
_MAX_QUEUED_PER_THREAD = 8


@cache
def has_exact_int8_sums(probe_graph: bytes) -> bool:
    """Run `probe_graph`, and return whether the CPU sums any int8 products without overflow (VNNI).

    Only an export of format 1 has this graph, since only its weights can overflow.
    """
    rows = np.full((8, 64), 255, dtype=np.uint8)
    weights = np.full((64, 16), 127, dtype=np.int8)
    (sums,) = open_serial_session(probe_graph).run(None, {"rows": rows, "weights": weights})
    return np.array_equal(sums, rows.astype(int) @ weights)


def open_serial_session(graph: bytes) -> Any:
    """Return a session of the self-contained `graph`, which runs on the calling thread."""
    return _open_session(graph, _build_options(thread_count=1))


class OnnxBackend:
    """A `Backend` for the graph `graph_name` of `artifact`. It can be pickled and forked.

    A few batches run one at a time on all threads, for the lowest latency. Many batches run on one
    thread each, for the highest throughput: no thread waits for another, or reads its cache. A
    session's thread count is fixed, so each mode has a session, which is opened on first use.

    With `prepack`, a session copies the weights into a faster layout, which one run does not repay.
    """

    def __init__(
        self, artifact: ModelArtifact, graph_name: str, threads: int, prepack: bool = True
    ) -> None:
        self._artifact, self.graph_name, self._requested_threads = artifact, graph_name, threads
        self.thread_count = get_thread_count(threads)
        self.uses_int8 = graph_name == INT8_GRAPH
        self._prepack = prepack
        self._sessions: dict[int, Any] = {}
        self._create_pool()
        _BACKENDS.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._artifact, self.graph_name, self._requested_threads, self._prepack)

    def warm_up(self) -> None:
        """Open a session now, so that neither its cost nor a damaged file delays the first text."""
        self._get_session(self.thread_count)

    def run(self, batches: Iterable[PackedBatch], on_batch: BatchCallback) -> None:
        """Call `on_batch` for each of `batches`, in any order and on any thread, then return."""
        batches, min_batch_count = iter(batches), _MIN_BATCHES_PER_THREAD * self.thread_count
        first = list(islice(batches, min_batch_count))
        if self.thread_count > 1 and len(first) == min_batch_count:
            self.submit(chain(first, batches), on_batch)()
        else:
            for batch in chain(first, batches):
                _run_batch(self._get_session(self.thread_count), batch, on_batch)

    def compute_outputs(self, batches: Iterable[PackedBatch]) -> list[list[Any]]:
        """Return all of the graph's outputs for each of `batches`."""
        session = self._get_session(self.thread_count)
        return [session.run(None, _get_inputs(batch)) for batch in batches]

    def submit(self, batches: Iterable[PackedBatch], on_batch: BatchCallback) -> Callable[[], None]:
        """Like `run`, but return once all `batches` are queued. The result waits for them."""
        session, queue_slots, futures = self._get_session(1), self._queue_slots, []
        for batch in batches:
            queue_slots.acquire()
            try:
                futures.append(self._pool.submit(_run_batch, session, batch, on_batch))
                futures[-1].add_done_callback(lambda _: queue_slots.release())
            except RuntimeError:  # pools shut down with the main thread, which a server may outlive
                queue_slots.release()
                _run_batch(session, batch, on_batch)

        def wait_for_batches() -> None:
            for future in futures:
                future.result()

        return wait_for_batches

    def reset_after_fork(self) -> None:
        """Leak the multithreaded sessions: closing one would wait for threads that are gone."""
        for thread_count in self._sessions.keys() - {1}:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._sessions.pop(thread_count)))
        self._create_pool()

    def _create_pool(self) -> None:
        self._lock, self._pool = Lock(), ThreadPoolExecutor(self.thread_count)
        self._queue_slots = Semaphore(_MAX_QUEUED_PER_THREAD * self.thread_count)

    def _get_session(self, thread_count: int) -> Any:
        with self._lock:
            if thread_count not in self._sessions:
                graphs, (name, data) = self._artifact.graphs, self._artifact.graph_weights
                options = _build_options(thread_count)
                options.add_external_initializers_from_files_in_memory([name], [data], [len(data)])
                options.add_session_config_entry(_ZERO_COPY_WEIGHTS, "1")
                options.add_session_config_entry(_NO_PREPACKING, "0" if self._prepack else "1")
                probe = graphs.get(PROBE_GRAPH) if self.uses_int8 else None
                if probe and not has_exact_int8_sums(probe):
                    options.add_session_config_entry(_AVOID_INT8_OVERFLOW, "1")
                with reraise_as_damaged(f"The encoder's {name} or {self.graph_name}"):
                    self._sessions[thread_count] = _open_session(graphs[self.graph_name], options)
        return self._sessions[thread_count]


def _run_batch(session: Any, batch: PackedBatch, on_batch: BatchCallback) -> None:
    on_batch(batch, session.run(None, _get_inputs(batch))[0])


def _get_inputs(batch: PackedBatch) -> dict[str, Any]:
    inputs = {"ids": batch.ids, "shapes": batch.shapes, "positions": batch.positions}
    inputs |= {"borders": batch.offsets, "first_pieces": batch.output_indices}
    if batch.type_ids is not None:
        inputs |= {"types": batch.type_ids, **batch.lora_weights}
    return inputs


def _build_options(thread_count: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ERRORS_ONLY
    options.intra_op_num_threads = thread_count
    options.enable_mem_pattern = False  # its cache grows with each new input shape, without limit
    # Spinning threads lower the latency, but take cores from Python and from other workers.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if multiprocessing.parent_process():
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def _open_session(graph: bytes, options: Any) -> Any:
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _reset_backends() -> None:
    for backend in _BACKENDS:
        backend.reset_after_fork()


_BACKENDS: WeakSet[OnnxBackend] = WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_backends)
