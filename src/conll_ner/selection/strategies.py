"""Selects `count` texts from a stream, in memory that is proportional to `count`."""

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from .digests import compute_text_digest
from .uncertainty import Uncertainty

_TEXT_COST = 15  # in words: the effort of opening and submitting a text of any length
_REPETITION_FACTOR = 0.25  # multiplies the weight of a word for each selected text that has it
_MIN_COVERED_UNCERTAINTY = 0.05  # an occurrence that is less uncertain leaves the weight unchanged
_SHORTLIST_FACTOR = 4  # the length of the shortlist, relative to `count`


class Candidate[Item](NamedTuple):
    """A text, and the `item` that a strategy returns for it."""

    item: Item
    text: str
    uncertainty: Uncertainty | None = None  # `select_random` does not read it


def select_informative[Item](
    candidates: Iterable[Candidate[Item]], count: int, excluded: Container[bytes] = ()
) -> list[Item]:
    """Return the items of the `count` most informative `candidates`, the best first.

    Blank texts, duplicates and texts whose digest is in `excluded` are omitted.
    """
    return _select(candidates, count, excluded, _SHORTLIST_FACTOR * count, _rank_by_coverage)


def select_random[Item](
    candidates: Iterable[Candidate[Item]],
    count: int,
    excluded: Container[bytes] = (),
    seed: int = 0,
) -> list[Item]:
    """Return a uniform sample of the distinct texts, with the omissions of `select_informative`."""
    return _select(candidates, count, excluded, count, partial(_rank_by_hash, seed))


def _select[Item](
    candidates: Iterable[Candidate[Item]],
    count: int,
    excluded: Container[bytes],
    shortlist_length: int,
    rank: Callable[[Mapping[bytes, Candidate[Item]]], Iterable[bytes]],
) -> list[Item]:
    """Whenever the shortlist has doubled, keep the `shortlist_length` that `rank` yields first.

    Pruning by rank and not by each text's own score keeps near-duplicates from filling the list.
    """
    shortlist: dict[bytes, Candidate[Item]] = {}
    for candidate in candidates:
        if candidate.text.strip() and (key := compute_text_digest(candidate.text)) not in excluded:
            shortlist.setdefault(key, candidate)
        if len(shortlist) >= 2 * shortlist_length:
            shortlist = {key: shortlist[key] for key in islice(rank(shortlist), shortlist_length)}
    return [shortlist[key].item for key in islice(rank(shortlist), count)]


def _rank_by_hash(seed: int, digests: Iterable[bytes]) -> list[bytes]:
    return sorted(digests, key=lambda digest: blake2b(b"%d %b" % (seed, digest)).digest())


def _rank_by_coverage[Item](candidates: Mapping[bytes, Candidate[Item]]) -> Iterator[bytes]:
    """Yield the keys greedily, by the weighted uncertainty of a text's words over its cost.

    Weights only fall, so a gain is computed again only when it reaches the top of the heap.
    """
    weights: dict[str, float] = {}
    keys = list(candidates)
    uncertainties = [candidates[key].uncertainty or Uncertainty({}, 0) for key in keys]

    def build_entry(index: int) -> tuple[float, int]:
        by_word, word_count = uncertainties[index]
        gain = sum(value * weights.get(word, 1) for word, value in by_word.items())
        return -gain / (word_count + _TEXT_COST), index

    heapq.heapify(heap := list(map(build_entry, range(len(keys)))))
    while heap:
        _, index = entry = build_entry(heapq.heappop(heap)[1])
        if heap and heap[0] < entry:
            heapq.heappush(heap, entry)
            continue
        yield keys[index]
        for word, value in uncertainties[index].by_word.items():
            if value >= _MIN_COVERED_UNCERTAINTY:
                weights[word] = weights.get(word, 1) * _REPETITION_FACTOR
