"""Times whole processes, from a JSONL file to an output file."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import srsly

from .library import FEATURES
from .table import Table
from .texts import NewsFile, Size, count_words, read_news, split_sentences, take_words
from .timing import time_interleaved

Commands = dict[str, list[str | Path]]  # each contender's arguments for `python -m`


def build_commands(feature: str, file: Path) -> Commands:
    """Return the commands that apply `feature` to `file`."""
    fields = FEATURES[feature]
    cli = ["ask", fields["question"]] if feature == "question" else ["tag"]
    cli += ["--labels", ",".join(fields["labels"])] if feature == "labels" else []
    commands: Commands = {
        "Python API": [f"{__package__}.library", feature, file],
        "CLI": ["conll_ner", *cli, file, "-o", file.with_name("output.jsonl")],
    }
    if feature == "entities":
        output = file.with_name("output.spacy")
        commands["spacy apply"] = ["spacy", "apply", "conll_ner", file, output, "--force"]
    return commands


def build_ray_commands(file: Path) -> Commands:
    """Return the commands that tag `file` without and with Ray."""
    tag = build_commands("entities", file)["CLI"]
    return {"tag": tag, "tag --ray": [*tag, "--ray"]}


def compare_commands(
    title: str, build: Callable[[Path], Commands], inputs: dict[str, list[str]], rounds: int
) -> None:
    """Print each command's median time on `inputs`, and its throughput after start-up."""
    table, startup = Table(title), dict[str, float]()
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    for kind, texts in ({"a sentence": ["Ada Okafor left Siemens."]} | inputs).items():
        with TemporaryDirectory() as directory:
            srsly.write_jsonl(file := Path(directory, "input.jsonl"), ({"text": t} for t in texts))
            commands = {name: [sys.executable, "-m", *a] for name, a in build(file).items()}
            times = time_interleaved({n: [partial(run, c)] * rounds for n, c in commands.items()})
        words, seconds = count_words(texts), {name: median(t) for name, t in times.items()}
        table.add_cells(f"{kind}, {words:,} words, s", {n: f"{s:.2f}" for n, s in seconds.items()})
        if startup:
            speeds = {name: f"{words / (s - startup[name]):,.0f}" for name, s in seconds.items()}
            table.add_cells(f"{kind}, words/s after start-up", speeds)
        startup = startup or seconds
    print(table)


def time_commands(news: NewsFile, size: Size = 1, rounds: int = 3) -> None:
    """Time `tag` and `ask` against a script that calls the Python API, and `spacy apply`."""
    articles = read_news(news)
    for feature, fields in FEATURES.items():
        inputs = {"articles": take_words(iter(articles), size * (12_000 if fields else 170_000))}
        if feature == "entities":
            inputs["messages"] = take_words(split_sentences(articles[500:]), size * 120_000)
        compare_commands(feature, partial(build_commands, feature), inputs, rounds)


def time_ray(news: NewsFile, size: Size = 1, rounds: int = 3) -> None:
    """Time `tag` with and without `--ray`."""
    inputs = {"articles": take_words(iter(read_news(news)), size * 300_000)}
    compare_commands("entities", build_ray_commands, inputs, rounds)
