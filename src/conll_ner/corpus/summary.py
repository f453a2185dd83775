"""Summarizes a conversion: counts, overlap between splits, and the readers' notes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np
from rich.cells import cell_len, set_cell_size
from spacy.attrs import ENT_IOB, IS_SPACE, ORTH, SENT_START
from spacy.tokens import Doc

from ..runtime.annotations import CHUNKS_KEY, IOB_MISSING, get_all_entities
from .input_file import Notes, describe_location
from .splits import SPLITS

MAX_PRINTED_LOCATIONS = 5  # of each note, on a terminal

_MIN_SHARED_LENGTH = 5  # tokens: shorter sentences, such as datelines, recur by chance


@dataclass
class Statistics:
    totals: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    sentence_hashes: Counter[int] = field(default_factory=Counter)

    def add_doc(self, doc: Doc) -> None:
        """Count the annotations of `doc`, without its whitespace tokens."""
        words, starts, iob, is_space = doc.to_array([ORTH, SENT_START, ENT_IOB, IS_SPACE]).T
        is_word = is_space == 0
        boundaries = sorted({0, len(doc), *np.flatnonzero(starts == 1).tolist()})
        sentences = [words[start:end][is_word[start:end]] for start, end in pairwise(boundaries)]
        long_sentences = (words for words in sentences if len(words) >= _MIN_SHARED_LENGTH)
        self.sentence_hashes.update(hash(sentence.tobytes()) for sentence in long_sentences)
        entities = get_all_entities(doc)
        self.labels.update(entity.label_ for entity in entities)
        is_unknown = is_word & (iob == IOB_MISSING) & (CHUNKS_KEY not in doc.spans or iob.any())
        self.totals["Documents"] += 1
        self.totals["Sentences"] += len(sentences)
        self.totals["Tokens"] += int(is_word.sum())
        self.totals["Tokens not annotated"] += int(is_unknown.sum())
        self.totals["Chunks"] += len(doc.spans.get(CHUNKS_KEY, ()))
        self.totals["Entities that overlap a longer one"] += len(entities) - len(doc.ents)
        self.totals["Entities"] += len(entities)


def format_summary(
    statistics: Mapping[str, Statistics], notes: Notes, max_locations: int | None = None
) -> str:
    """Return a table with a column for each of `statistics`, then warnings, then `notes`."""
    columns = list(statistics.values())
    names = [name for name in columns[0].totals if any(column.totals[name] for column in columns)]
    labels = sorted({label for column in columns for label in column.labels})
    rows = [
        ["", *statistics],
        *([name, *(f"{column.totals[name]:,}" for column in columns)] for name in names),
        *([f"  {label}", *(f"{column.labels[label]:,}" for column in columns)] for label in labels),
    ]
    warnings = _format_warnings(statistics, labels)
    return "\n".join([format_table(rows), *warnings, *format_notes(notes, max_locations)])


def format_notes(notes: Notes, max_locations: int | None) -> Iterator[str]:
    """Yield each of `notes` once, with its files or at most `max_locations` of its locations."""
    file_names, locations = defaultdict(list), defaultdict(list)
    for (path, message), occurrences in notes.items():
        if not occurrences:
            file_names[message].append(path.name)
        for line, detail in occurrences:
            location = describe_location(path, line)
            locations[message].append(f"  {location}{': ' * bool(detail)}{detail}")
    for message, names in file_names.items():
        remainder = f" and {len(names) - 4:,} more" * (len(names) > 4)
        yield f"{message} ({', '.join(names[:4])}{remainder})."
    for message, lines in locations.items():
        yield f"{message} ({len(lines):,}):"
        yield from lines[:max_locations]
        if max_locations is not None and len(lines) > max_locations:
            yield f"  and {len(lines) - max_locations:,} more"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Align `rows` of a name and numbers. Rich's tables would crop them to the terminal's width."""
    name_width, *widths = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        set_cell_size(name, name_width) + "".join(map(str.rjust, cells, (w + 2 for w in widths)))
        for name, *cells in rows
    )


def _format_warnings(statistics: Mapping[str, Statistics], labels: list[str]) -> Iterator[str]:
    splits = [split for split in SPLITS if split in statistics]
    for first, second in combinations(splits, 2):
        earlier, later = statistics[first].sentence_hashes, statistics[second].sentence_hashes
        shared_count = sum(count for sentence, count in later.items() if sentence in earlier)
        yield (
            f"Shared text: {shared_count:,} of {second}'s {later.total():,} sentences of "
            f"{_MIN_SHARED_LENGTH} tokens or more are in {first} too."
        )
    if splits and (unseen := [name for name in labels if name not in statistics["train"].labels]):
        yield f"Not in train, so never learned: {', '.join(unseen)}."
    if labels and (empty := [split for split in splits if not statistics[split].labels]):
        yield f"No entities in {' or '.join(empty)}, so scores are meaningless. Add documents."
    spellings = Counter(label.casefold() for label in labels)
    if similar := [label for label in labels if spellings[label.casefold()] > 1]:
        yield f"Different labels, though only their case differs: {', '.join(similar)}."
