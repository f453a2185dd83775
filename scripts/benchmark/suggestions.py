"""Simulates rounds of annotation, and compares the selection of `suggest` with a random one."""

import json
import os
import shlex
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import inf
from multiprocessing import get_context
from pathlib import Path
from random import Random
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Protocol

import numpy as np
from spacy.tokens import DocBin
from spacy.training import Corpus, Example
from typer import Argument, Option

from conll_ner.corpus.articles import Article, count_articles
from conll_ner.corpus.docs import make_docs
from conll_ner.corpus.formats import read_articles
from conll_ner.corpus.splits import find_splits
from conll_ner.device import choose_device
from conll_ner.files import compute_digest, write_text
from conll_ner.runtime.decoding.tag_scheme import TagScheme
from conll_ner.runtime.threads import get_thread_count
from conll_ner.selection.digests import compute_text_digest
from conll_ner.selection.strategies import Candidate, select_informative, select_random
from conll_ner.selection.uncertainty import Uncertainty, estimate_from_tags
from conll_ner.training.loop import train_weights
from conll_ner.training.recipe import find_config, load_recipe, parse_overrides
from conll_ner.training.store import RunStore

from .accuracy import CONFIG_DIRECTORY, LAST_STEP_ONLY
from .probe import EncodedSplit, train_probe
from .reporter import SilentReporter
from .table import Table

RANDOM, SUGGEST = STRATEGIES = "random", "suggest"
COST_UNITS = ("texts", "words", "entities")

Point = dict[str, float]  # the costs of a round, and its F1


@dataclass(frozen=True)
class Simulation:
    corpus: Path
    strategy: str
    seed: int
    sizes: tuple[int, ...]  # the number of annotated texts after each round
    recipe: str  # a config and overrides
    pool_size: int
    device: str
    output: Path

    @property
    def path(self) -> Path:
        """The file of the finished rounds."""
        key = compute_digest(self.recipe, str(self.pool_size))
        name = f"{self.corpus.name}-{self.strategy}-{self.seed}-{key}.json"
        return self.output / name

    def read_points(self) -> list[Point]:
        return json.loads(self.path.read_bytes()) if self.path.exists() else []


@cache
def read_sentences(corpus: Path, split: str) -> list[Article]:
    """Return each sentence of the `split` of `corpus` as an article."""
    articles = (a for path in find_splits(corpus)[split] for a in read_articles(path))
    return [[sentence] for article in articles for sentence in article]


class Learner(Protocol):
    """Trains from scratch in each round."""

    def train(self, indices: list[int]) -> float:
        """Train on the pool's texts `indices`, and return the test F1 as a fraction."""

    def estimate_uncertainties(self) -> list[Uncertainty]:
        """Return the uncertainty of the last model about each text of the pool."""


class PipelineLearner:
    """Trains the simulation's recipe as `conll-ner train` does, and keeps its last step."""

    def __init__(
        self, simulation: Simulation, pool: list[Article], test: list[Article], directory: Path
    ) -> None:
        self._simulation, self._pool, self._directory = simulation, pool, directory
        self._write_split("pool", pool)
        self._write_split("test", test)

    def train(self, indices: list[int]) -> float:
        config, *arguments = shlex.split(self._simulation.recipe)
        overrides = parse_overrides(arguments) | LAST_STEP_ONLY  # dev data is annotation too
        overrides["system.seed"] = self._simulation.seed
        for split, part in (("train", indices), ("dev", indices[:1])):
            overrides[f"paths.{split}"] = self._write_split(split, [self._pool[i] for i in part])
        recipe = load_recipe(find_config(config, [CONFIG_DIRECTORY], True), overrides)
        store = RunStore(self._directory, recipe.run_name)
        device = choose_device(self._simulation.device)
        self._nlp, _ = train_weights(recipe, store, device, SilentReporter(), inf)
        return float(self._nlp.evaluate(self._read_split("test"))["ents_f"])

    def estimate_uncertainties(self) -> list[Uncertainty]:
        ner: Any = self._nlp.get_pipe("ner")
        inputs = (example.predicted for example in self._read_split("pool"))
        return estimate_from_tags(ner, list(self._nlp.pipe(inputs, disable=["ner"])))

    def _write_split(self, name: str, articles: list[Article]) -> str:
        DocBin(docs=make_docs(articles)).to_disk(path := self._directory / f"{name}.spacy")
        return str(path)

    def _read_split(self, name: str) -> list[Example]:
        return list(Corpus(self._directory / f"{name}.spacy")(self._nlp))


class ProbeLearner:
    """Trains a linear layer on the frozen encoder that the recipe names after `frozen`."""

    def __init__(self, simulation: Simulation, pool: list[Article], test: list[Article]) -> None:
        _, encoder = shlex.split(simulation.recipe)
        labels = {label for (each,) in (*pool, *test) for _, _, label in each.entities or ()}
        self._scheme, self._seed = TagScheme(sorted(labels)), simulation.seed
        self._pool, self._test = (
            EncodedSplit(split, self._scheme, encoder, simulation.output) for split in (pool, test)
        )

    def train(self, indices: list[int]) -> float:
        self._probe = train_probe(self._scheme, self._pool, indices, self._seed)
        return self._probe.compute_f1(self._test)

    def estimate_uncertainties(self) -> list[Uncertainty]:
        return estimate_from_tags(self._probe, self._pool.batch.docs)


def run_simulation(simulation: Simulation) -> None:
    """Annotate, train and score in rounds. The first round is random under both strategies."""
    if [point["texts"] for point in simulation.read_points()] == list(simulation.sizes):
        return
    pool, test = (read_sentences(simulation.corpus, split) for split in ("train", "test"))
    if 0 < simulation.pool_size < len(pool):
        pool = Random(0).sample(pool, simulation.pool_size)
    texts = [" ".join(sentence.words) for (sentence,) in pool]
    selected: list[int] = []
    points: list[Point] = []
    with TemporaryDirectory() as directory:
        learner: Learner = (
            ProbeLearner(simulation, pool, test)
            if simulation.recipe.startswith("frozen ")
            else PipelineLearner(simulation, pool, test, Path(directory))
        )
        for size in simulation.sizes:
            count = size - len(selected)
            excluded = {compute_text_digest(texts[index]) for index in selected}
            if simulation.strategy == SUGGEST and selected:
                uncertainties = learner.estimate_uncertainties()
                candidates = map(Candidate, range(len(pool)), texts, uncertainties)
                selected += select_informative(candidates, count, excluded)
            else:
                candidates = map(Candidate, range(len(pool)), texts)
                selected += select_random(candidates, count, excluded, simulation.seed)
            costs = zip(COST_UNITS, count_articles([pool[i] for i in selected]), strict=True)
            points.append(dict(costs, f1=100 * learner.train(selected)))
            write_text(simulation.path, json.dumps(points))
            print(f"{simulation.path.stem}: {points[-1]}", file=sys.stderr, flush=True)


def average_curves(curves: list[list[Point]]) -> list[Point]:
    """Return the mean of each round that all `curves` have, with the deviation of its F1."""
    return [
        {key: fmean(point[key] for point in points) for key in points[0]}
        | {"deviation": stdev(point["f1"] for point in points) if len(points) > 1 else 0}
        for points in zip(*curves, strict=False)
    ]


def format_saving(point: Point, baseline: list[Point], unit: str) -> str:
    """Return the fraction of `unit` that `point` saves against `baseline` at the same F1.

    The baseline's cost is interpolated in its logarithm, and never extrapolated.
    """
    scores = np.maximum.accumulate([each["f1"] for each in baseline])
    cost = np.exp(np.interp(point["f1"], scores, np.log([each[unit] for each in baseline])))
    bound = "over " if point["f1"] > scores[-1] else "under " if point["f1"] < scores[0] else ""
    return f"{bound}{1 - point[unit] / cost:.0%}"


def build_table(name: str, curves: dict[str, list[Point]]) -> Table:
    """Return a row for each round of each strategy in `curves`."""
    table = Table(name)
    for strategy, curve in curves.items():
        for point in curve[strategy == SUGGEST :]:
            cells = {unit.title(): f"{point[unit]:,.0f}" for unit in COST_UNITS[1:]}
            cells["F1"] = f"{point['f1']:.1f} ± {point['deviation']:.1f}"
            for unit in COST_UNITS if strategy == SUGGEST and curves[RANDOM] else ():
                cells[f"{unit.title()} saved"] = format_saving(point, curves[RANDOM], unit)
            table.add_cells(f"{strategy}, {point['texts']:,.0f} texts", cells)
    return table


def simulate_suggestions(
    corpora: Annotated[list[Path], Argument(help="Directories with a train and a test file.")],
    recipe: Annotated[str, Option(help="A config and overrides, or: frozen ENCODER")] = "roberta",
    pool_size: Annotated[int, Option(help="Limits the texts to select from. 0: all.")] = 0,
    sizes: Annotated[str, Option(help="Texts after each round.")] = "100,200,400,700,1000",
    random_sizes: Annotated[str, Option(help="The same, at random.")] = "200,400,800,1600,3200",
    seeds: Annotated[int, Option(min=1, help="The number of seeds, from 0.")] = 3,
    jobs: Annotated[int, Option(min=1, help="The number of parallel simulations.")] = 1,
    device: Annotated[str, Option(help="As for `conll-ner train`.")] = "auto",
    output: Annotated[Path, Option(help="Caches the rounds.")] = Path("benchmark/suggestions"),
) -> None:
    """Simulate annotation with the gold labels of CORPORA, and report what `suggest` saves.

    Each sentence of the train split is a text. Each round trains a new pipeline.
    """
    schedules = {SUGGEST: sizes, RANDOM: random_sizes}
    simulations = [
        Simulation(
            corpus,
            name,
            seed,
            tuple(map(int, schedules[name].split(","))),
            recipe,
            pool_size,
            device,
            output,
        )
        for name, corpus, seed in product(schedules, corpora, range(seeds))
    ]
    os.environ["OMP_NUM_THREADS"] = str(max(1, get_thread_count() // jobs))
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        list((pool.map if jobs > 1 else map)(run_simulation, simulations))
    for corpus in corpora:
        groups = {
            name: [s.read_points() for s in simulations if (s.corpus, s.strategy) == (corpus, name)]
            for name in STRATEGIES
        }
        print(build_table(corpus.name, {name: average_curves(g) for name, g in groups.items()}))
