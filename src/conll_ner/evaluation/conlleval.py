"""Reproduces the report of conlleval (Tjong Kim Sang, version 2004-01-26), byte for byte.

Like that script, it works on bytes and accepts any string as a tag, such as a stray `[PAD]`. So it
cannot use the runtime's tag decoder, which accepts only valid tags.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from itertools import chain, pairwise
from typing import Any

from ..runtime.errors import UserError

_Tag = tuple[bytes, bytes]  # the prefix before the first hyphen, and the label
_OUTSIDE: _Tag = (b"O", b"")
_BOUNDARY = b"-X-"
_ENDS = {b"BB", b"BO", b"IB", b"IO", b"EE", b"EI", b"EO"}
_STARTS = {b"BB", b"IB", b"OB", b"OI", b"EE", b"EI", b"OE"}
_BRACKETS = (b"[", b"]")
# conlleval lacks these prefixes, and would merge two adjacent one-token entities.
_BIOES_PREFIXES = (b"S", b"L", b"U")


@dataclass
class ChunkCounts:
    token_count: int = 0
    correct_tag_count: int = 0
    gold: Counter[bytes] = field(default_factory=Counter)
    predicted: Counter[bytes] = field(default_factory=Counter)
    correct: Counter[bytes] = field(default_factory=Counter)

    def get_counts(self, label: bytes | None = None) -> tuple[int, ...]:
        """Return the gold, predicted and correct chunk counts of `label`, or of all labels."""
        counters = (self.gold, self.predicted, self.correct)
        return tuple(counter.total() if label is None else counter[label] for counter in counters)

    def compute_prf(self, label: bytes | None = None) -> tuple[float, float, float]:
        """Return precision, recall and F1 in percent, by conlleval's exact formulas."""
        gold, predicted, correct = self.get_counts(label)
        p, r = 100 * correct / (predicted or 1), 100 * correct / (gold or 1)
        return p, r, 2 * p * r / (p + r or 1)

    @property
    def labels(self) -> list[bytes]:
        """conlleval lists the empty label twice if both columns have it."""
        is_duplicated = b"" in self.gold and b"" in self.predicted
        return [b""] * is_duplicated + sorted({*self.gold, *self.predicted})


def count_chunks(
    content: bytes, name: str, delimiter: str | None, raw: bool, outside: str
) -> ChunkCounts:
    """Count the chunks in `content`, from the file `name`. The options are -d, -r and -o."""

    def parse_tag(tag: bytes) -> _Tag:
        if tag in (outside.encode(), b"O"):
            return _OUTSIDE
        prefix, _, label = (b"B-" + tag if raw else tag).partition(b"-")
        return prefix, b"" if label == b"0" else label

    parse_row = cache(lambda gold, predicted: (parse_tag(gold), parse_tag(predicted)))
    rows = [parse_row(*row) if row else None for row in _read_rows(content, name, delimiter)]
    tags = {tag for row in set(rows) for tag in row or ()}
    is_bioes = any(prefix in _BIOES_PREFIXES and label for prefix, label in tags)
    result = ChunkCounts(
        token_count=len(rows) - rows.count(None),
        correct_tag_count=sum(n for row, n in Counter(rows).items() if row and row[0] == row[1]),
    )
    find_boundaries = cache(_find_bioes_boundaries if is_bioes else _find_boundaries)
    is_matching, label = False, b""
    for previous, current in pairwise(row or (_OUTSIDE, _OUTSIDE) for row in chain([None], rows)):
        (gold_ends, gold_starts), (ends, starts) = map(find_boundaries, previous, current)
        label = current[0][1]
        if is_matching and gold_ends and ends and previous[0][1] == previous[1][1]:
            result.correct[previous[0][1]] += 1
            is_matching = False
        is_aligned = (is_matching and gold_ends == ends) or (gold_starts and starts)
        is_matching = is_aligned and label == current[1][1]
        if gold_starts:
            result.gold[label] += 1
        if starts:
            result.predicted[current[1][1]] += 1
    result.correct[label] += is_matching
    return result


def format_text(counts: ChunkCounts) -> bytes:
    """Return conlleval's default report on `counts`."""
    lines = [b"processed %d tokens with %d phrases; found: %d phrases; correct: %d."]
    lines[0] %= (counts.token_count, *counts.get_counts())
    metrics = b"precision: %6.2f%%; recall: %6.2f%%; FB1: %6.2f"
    if counts.token_count:
        accuracy = 100 * counts.correct_tag_count / counts.token_count
        lines.append((b"accuracy: %6.2f%%; " + metrics) % (accuracy, *counts.compute_prf()))
    for label in counts.labels:
        values = label, *counts.compute_prf(label), counts.predicted[label]
        lines.append((b"%17s: " + metrics + b"  %d") % values)
    return b"\n".join(lines) + b"\n"


def format_latex(counts: ChunkCounts) -> bytes:
    """Return conlleval's LaTeX table of `counts`."""
    row, rule = rb"%-7s &  %6.2f\%% & %6.2f\%% & %6.2f \\", rb"\hline"
    lines = [rb"        & Precision &  Recall  & F$_{\beta=1} \\" + rule]
    lines += [row % (label, *counts.compute_prf(label)) for label in counts.labels]
    lines[-1] += rule
    return b"\n".join([*lines, row % (b"Overall", *counts.compute_prf()) + rule]) + b"\n"


def to_dict(counts: ChunkCounts) -> dict[str, Any]:
    """Return `counts` for JSON output. The metrics are from 0 to 1."""

    def build_entry(label: bytes | None) -> dict[str, float]:
        values = *counts.get_counts(label), *(value / 100 for value in counts.compute_prf(label))
        return dict(zip(("gold", "found", "correct", "p", "r", "f"), values, strict=True))

    labels = {name.decode(errors="backslashreplace"): build_entry(name) for name in counts.labels}
    accuracy = counts.correct_tag_count / (counts.token_count or 1)
    totals = {"tokens": counts.token_count, "accuracy": accuracy}
    return totals | build_entry(None) | {"labels": labels}


def _read_rows(content: bytes, name: str, delimiter: str | None) -> Iterator[list[bytes] | None]:
    """Yield the last two fields of each line, or None at a sentence boundary."""
    if b"\0" in content:
        raise UserError(f"{name} contains NUL bytes, as UTF-16 does. Save it as UTF-8.")
    pattern = re.escape(delimiter) if delimiter and len(delimiter) == 1 else delimiter or "[ \t]+"
    try:
        split = re.compile(pattern.encode()).split
    except re.error as error:
        raise UserError(f"-d {delimiter!r} is not a valid regular expression: {error}.") from error
    field_count = 0
    content = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    for line_number, line in enumerate(BytesIO(content), start=1):
        fields = split(line.rstrip(b" \t\n"))
        while fields and not fields[-1]:
            fields.pop()
        field_count = field_count or len(fields)
        if fields and (len(fields) != field_count or (field_count < 2 and fields[0] != _BOUNDARY)):
            raise UserError(
                f"{name}, line {line_number}: {len(fields)} field(s), where {max(field_count, 2)} "
                "are needed. End each line with its gold tag and its predicted tag. If the "
                "delimiter is neither a space nor a tab, give it with -d."
            )
        yield fields[-2:] if fields and fields[0] != _BOUNDARY else None


def _find_boundaries(previous: _Tag, current: _Tag) -> tuple[bool, bool]:
    """Return whether a chunk ends between `previous` and `current`, and whether one starts."""
    left, right, label_changes = previous[0], current[0], previous[1] != current[1]
    pair = left + right if len(left) == len(right) else b""
    return (
        pair in _ENDS or left in _BRACKETS or (label_changes and left not in (b"O", b".")),
        pair in _STARTS or right in _BRACKETS or (label_changes and right not in (b"O", b".")),
    )


def _find_bioes_boundaries(previous: _Tag, current: _Tag) -> tuple[bool, bool]:
    is_inside = previous[0] in (b"B", b"I") and current[0] in (b"I", b"E", b"L")
    continues = is_inside and previous[1] == current[1]
    return bool(previous[1]) and not continues, bool(current[1]) and not continues
