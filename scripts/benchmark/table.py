"""The Markdown table in which every benchmark reports."""

import sys
from dataclasses import dataclass, field


@dataclass
class Table:
    title: str
    rows: dict[str, dict[str, str]] = field(default_factory=dict)

    def add_cells(self, row: str, cells: dict[str, str]) -> None:
        """Add `cells`, keyed by column, to `row`, and log them to standard error as progress."""
        self.rows.setdefault(row, {}).update(cells)
        print(f"{row}: {cells}", file=sys.stderr, flush=True)

    def __str__(self) -> str:
        columns = list(dict.fromkeys(column for cells in self.rows.values() for column in cells))
        lines = [[self.title, *columns], ["---", *["--:"] * len(columns)]]
        lines += [[row, *(cells.get(c, "") for c in columns)] for row, cells in self.rows.items()]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)
