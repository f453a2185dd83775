"""The `peers` command."""

import json
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from conll_ner.runtime.errors import UserError

from ..texts import Size, read_news, split_sentences
from .contenders import Workspace
from .report import build_table, describe_hardware, write_plot

CASES = ["sentence", "messages", "articles", "long", "cold", "size", "training"]


def select_texts(news: Path, gpu: bool, size: float) -> dict[str, list[list[str]]]:
    """Return each case's trial texts, for the warm-up and the batch size, and its timed texts."""
    articles = iter(read_news(news))
    messages = split_sentences(articles)
    sources = {
        "sentence": (split_sentences(messages, 18, 28), 10, 60),
        "messages": (messages, 96, 2000),
        "articles": (articles, 4, 200 if gpu else 20),  # a GPU needs more to fill its batches
    }
    texts = {
        case: [list(islice(source, ceil(size * count))) for count in counts]
        for case, (source, *counts) in sources.items()
    }
    if len(long_text := "\n\n".join(articles)) < (length := ceil(size * 500_000)):
        raise UserError(f"{news} has too little text. Use a larger file or a smaller --size.")
    return texts | {"long": [["\n\n".join(texts["articles"][0])], [long_text[:length]]]}


def compare_peers(
    wheels: Annotated[list[Path], Argument(exists=True, help="The peers use the first's encoder.")],
    text: Annotated[Path, Option(help='Gzipped JSONL of articles: {"text": ...}.')],
    corpus: Annotated[Path, Option(help="The directory of the three DocBins.")] = Path("corpus"),
    train_articles: Annotated[int, Option(help="Limits the training articles; 0 is all.")] = 0,
    cases: Annotated[list[str], Option("--case", help="Repeat to select several.")] = CASES,
    only: Annotated[list[str] | None, Option(help="A contender's name. Repeatable.")] = None,
    rounds: Annotated[int, Option(min=1, help="The rounds of the short cases.")] = 3,
    gpu: Annotated[bool, Option(help="Run every contender on CUDA.")] = False,
    install: Annotated[bool, Option(help="Install each contender in a clean environment.")] = True,
    output: Annotated[Path, Option(help="For results and environments.")] = Path("benchmark"),
    size: Size = 1,
) -> None:
    """Time WHEELS against spaCy's recipes and transformers, each measurement in a new process."""
    valid_cases = [case for case in CASES if install or case != "size"]
    if unknown := set(cases) - set(valid_cases):
        raise UserError(f"Cannot run {', '.join(unknown)}. Choose --case from {valid_cases}.")
    workspace = Workspace(output.resolve() / "work", wheels, corpus.resolve(), gpu, install)
    workspace.texts_path.write_text(json.dumps(select_texts(text, gpu, size)))
    contenders = {case: workspace.prepare_contenders(case, only, train_articles) for case in cases}
    results: dict[str, Any] = {"processor": describe_hardware(), "f1": workspace.f1, "runs": []}
    for case in cases:
        # Contenders are interleaved, so that background load affects all equally.
        for _ in range(rounds if case in ("sentence", "articles", "cold") else 1):
            for name, contender in contenders[case].items():
                results["runs"].append({"case": case, "contender": name} | contender.measure(case))
                print(results["runs"][-1], flush=True)
                (output / "results.json").write_text(json.dumps(results, indent=1))
    print(report := f"{results['processor']}\n\n{build_table(results['runs'])}")
    (output / "table.md").write_text(report, encoding="utf-8")
    if "articles" in cases:
        write_plot(results, output / "speed.svg")
    if failure_count := sum("failed" in run for run in results["runs"]):
        raise UserError(f"{failure_count} measurements failed. Their tracebacks are above.")
