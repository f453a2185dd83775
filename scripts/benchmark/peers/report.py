"""The table and the plot of the `peers` command."""

import platform
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import torch
from matplotlib import rc_context
from matplotlib.figure import Figure

from conll_ner.runtime.threads import get_thread_count

from ..table import Table
from .contenders import BARE, CNN, STOCK

_PUBLISHED_STOCK_F1 = 91.6  # spaCy's figure for its recipe on CoNLL-2003
_COLUMNS = (  # the case, the result's key, the title and the number of decimals
    ("sentence", "value", "One sentence, ms", 1),
    ("messages", "value", "Messages, words/s", 0),
    ("articles", "value", "Articles, words/s", 0),
    ("long", "value", "Long text, words/s", 0),
    ("cold", "value", "Cold start, s", 2),
    ("articles", "peak", "Peak on articles, MB", 0),
    ("long", "peak", "Peak on the long text, MB", 0),
    ("size", "value", "Installed, MB", 0),
    ("training", "value", "Training, words/s", 0),
)


def describe_hardware() -> str:
    """Return the CPU's name, core count and vector extensions, and the GPU's name."""
    capabilities = torch.cpu.get_capabilities()
    features = [name for name in ("avx2", "avx512_vnni", "avx512_bf16") if capabilities.get(name)]
    gpu = [torch.cuda.get_device_name()] if torch.cuda.is_available() else []
    name = capabilities.get("cpu_name") or platform.machine()
    return ", ".join([str(name), f"{get_thread_count()} cores", *features, *gpu])


def build_table(runs: list[dict[str, Any]]) -> Table:
    """Tabulate the medians of `runs`, each with its improvement factor over the stock recipe."""
    table, names = Table("Contender"), dict.fromkeys(run["contender"] for run in runs)
    for name, (case, key, title, decimals) in product(names, _COLUMNS):
        value, stock = (_compute_median(runs, row, case, key) for row in (name, STOCK))
        if _compute_median(runs, name, case, "failed"):
            table.add_cells(name, {title: "failed"})
        elif value:
            cell = f"{value:,.{decimals}f}"
            if stock and name != STOCK:
                cell += f" ({value / stock if title.endswith('words/s') else stock / value:.1f}x)"
            table.add_cells(name, {title: cell})
    return table


def write_plot(results: dict[str, Any], path: Path) -> None:
    """Plot F1 against speed to `path`. A peer without a known F1 is a vertical line."""
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xscale="log", xlabel="Words/s on articles", ylabel="CoNLL-2003 test F1")
    axes.set_title(results["processor"], fontsize="small")
    axes.margins(0.2)
    for name in dict.fromkeys(run["contender"] for run in results["runs"]):
        speed = _compute_median(results["runs"], name, "articles", "value")
        if not speed or name.endswith(BARE):
            continue
        if f1 := _PUBLISHED_STOCK_F1 if name == STOCK else results["f1"].get(name):
            label = f"{name}\n(published F1)" if name == STOCK else name
            axes.scatter(speed, f1, color="gray" if name in (STOCK, CNN) else "tab:blue", zorder=3)
            axes.annotate(label, (speed, f1), (0, 7), textcoords="offset points", ha="center")
        else:
            axes.axvline(speed, color="lightgray", linestyle="--")
            transform = axes.get_xaxis_transform()
            axes.text(speed, 0.02, name, transform=transform, rotation=90, ha="right", color="gray")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def _compute_median(runs: list[dict[str, Any]], name: str, case: str, key: str) -> float:
    values = [r[key] for r in runs if (r["contender"], r["case"]) == (name, case) and key in r]
    return float(median(values or [0]))
