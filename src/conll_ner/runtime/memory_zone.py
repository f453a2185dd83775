"""A thread-safe `nlp.memory_zone()`.

spaCy has one zone for each vocabulary: the first thread that leaves its block frees the strings of
all others. A pipe's `memory_zone` hook cannot prevent that, as it runs inside that zone.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Condition, get_ident
from typing import Any
from weakref import ref

from spacy.language import Language

# Under constant load the blocks always overlap. After this many, new ones wait for the zone to end.
MAX_BLOCKS_PER_ZONE = 256
# An open block may itself be waiting for the new one, so the wait has a limit, in seconds.
_DRAIN_TIMEOUT = 2.0


class SharedMemoryZone:
    """Overlapping blocks share one zone of spaCy's, which ends with the last of them."""

    def __init__(self, nlp: Language) -> None:
        self._weak_nlp = ref(nlp)  # a reference cycle would delay freeing the weights
        self._condition = Condition()
        self._exit_stack = ExitStack()
        self._pool: Any = None
        self._open_blocks: Counter[int] = Counter()  # by thread id
        self._block_count = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._weak_nlp(),)

    @contextmanager
    def __call__(self, mem: Any = None) -> Iterator[Any]:
        """`mem` is the `cymem.Pool` to allocate from. A block that joins a zone gets the zone's."""
        thread_id = get_ident()
        pool = self._enter_block(thread_id, mem)
        try:
            yield pool
        finally:
            self._exit_block(thread_id)

    def _enter_block(self, thread_id: int, mem: Any) -> Any:
        with self._condition:
            if thread_id not in self._open_blocks and not self._condition.wait_for(
                lambda: self._block_count < MAX_BLOCKS_PER_ZONE, _DRAIN_TIMEOUT
            ):
                self._reset_block_count()
            if not self._open_blocks:
                nlp: Any = self._weak_nlp()
                self._pool = self._exit_stack.enter_context(type(nlp).memory_zone(nlp, mem))
            self._open_blocks[thread_id] += 1
            self._block_count += 1
            return self._pool

    def _exit_block(self, thread_id: int) -> None:
        with self._condition:
            self._open_blocks -= Counter([thread_id])
            if not self._open_blocks:
                self._reset_block_count()
                self._exit_stack.close()
                self._pool = None

    def _reset_block_count(self) -> None:
        self._block_count = 0
        self._condition.notify_all()


def share_memory_zone(nlp: Language) -> None:
    """Make `nlp.memory_zone` thread-safe, for this pipeline only."""
    if not isinstance(nlp.memory_zone, SharedMemoryZone):
        nlp.memory_zone = SharedMemoryZone(nlp)  # type: ignore[method-assign]
