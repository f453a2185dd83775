"""Trains recipes with several seeds, and reports the mean and standard deviation of their F1."""

import json
import os
import shlex
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from math import inf
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Corpus, Example
from typer import Argument, Option

from conll_ner.corpus.docs import check_docbins
from conll_ner.device import choose_device, describe_device
from conll_ner.files import compute_digest, remove_path, stage_output
from conll_ner.runtime.errors import UserError
from conll_ner.runtime.optimizer import AdamW
from conll_ner.runtime.threads import get_thread_count
from conll_ner.training.loop import train_weights
from conll_ner.training.recipe import find_config, load_recipe, parse_overrides
from conll_ner.training.store import RunStore, TrainingState

from .reporter import SilentReporter
from .table import Table

CONFIG_DIRECTORY = Path(__file__).resolve().parents[2] / "configs"
DEFAULT_RECIPES = ["roberta-large", "modernbert", "roberta", "small"]
COLUMN_TITLES = {"dev": "Dev", "lower_case_dev": "Dev, lower-cased", "test": "Test"}
LAST_STEP_ONLY = {"training.eval_frequency": 10**9}  # so that the dev split selects no step


@dataclass(frozen=True)
class Run:
    recipe: str
    seed: int
    corpus_directory: Path
    device: str
    dev_only: bool
    train_on_dev: bool

    def parse_recipe(self) -> tuple[Path, dict[str, Any]]:
        """Return the path of the config, and its overrides."""
        name, *arguments = shlex.split(self.recipe)
        overrides = parse_overrides(arguments) | {"system.seed": self.seed}
        for split in ("train", "dev"):
            overrides[f"paths.{split}"] = str(self.corpus_directory / f"{split}.spacy")
        return find_config(name, [CONFIG_DIRECTORY], has_gpu=True), overrides

    def get_cache_name(self) -> str:
        """Return a file name that changes with the recipe, seed, config file and data."""
        config_path, _ = self.parse_recipe()
        key = json.dumps([self.recipe, self.seed, self.dev_only, self.train_on_dev])
        inputs = [config_path, *sorted(self.corpus_directory.glob("*.spacy"))]
        return f"{config_path.stem}-{compute_digest(key, *inputs)}.json"


class BestStepStore(RunStore):
    """Keeps only the best step. The checkpoints of parallel runs would saturate the disk."""

    def save_checkpoint(self, nlp: Language, optimizer: AdamW, state: TrainingState) -> None:
        best_directory = self.get_best_directory(state)
        for directory in set(best_directory.parent.glob("*")) - {best_directory}:
            remove_path(directory)


def lower_case_example(example: Example) -> Example:
    """Return the tokens and entities of `example`, with every word in lower case."""
    gold = example.reference
    words, spaces = [token.lower_ for token in gold], [bool(token.whitespace_) for token in gold]
    predicted = Doc(gold.vocab, words=words, spaces=spaces)
    columns: list[int | str] = ["ENT_IOB", "ENT_TYPE"]
    entities: Any = gold.to_array(columns)
    return Example(predicted, predicted.copy().from_array(columns, entities))


def measure_run(run: Run, cache_path: Path) -> None:
    """Train `run`, and write the scores of its best step to `cache_path`."""
    (config_path, overrides), device = run.parse_recipe(), choose_device(run.device)
    with TemporaryDirectory() as directory:
        if run.train_on_dev:
            (data_directory := Path(directory, "data")).mkdir()
            for split in ("train", "dev"):
                shutil.copy(overrides[f"paths.{split}"], data_directory)
            overrides |= LAST_STEP_ONLY | {"paths.train": str(data_directory)}
        recipe = load_recipe(config_path, overrides)
        store = BestStepStore(Path(directory), recipe.run_name)
        nlp, state = train_weights(recipe, store, device, SilentReporter(), inf)
    splits: dict[str, list[Example]] = {}
    if not run.train_on_dev:
        splits["dev"] = list(Corpus(run.corpus_directory / "dev.spacy")(nlp))
        splits["lower_case_dev"] = list(map(lower_case_example, splits["dev"]))
    if not run.dev_only:
        splits["test"] = list(Corpus(run.corpus_directory / "test.spacy")(nlp))
    f1 = {name: 100 * nlp.evaluate(examples)["ents_f"] for name, examples in splits.items()}
    result = {"recipe": run.recipe, "seed": run.seed, "device": describe_device(device), "f1": f1}
    result |= {"best_step": state.best_step, "dev_curve": state.scores}
    with stage_output(cache_path) as staging_path:
        staging_path.write_text(json.dumps(result), encoding="utf-8")


def score_recipes(
    recipes: Annotated[list[str], Argument(help="Each a config and overrides.")] = DEFAULT_RECIPES,
    seeds: Annotated[int, Option(min=1, help="The number of seeds, from 0.")] = 3,
    jobs: Annotated[int, Option(min=1, help="The number of parallel runs.")] = 1,
    dev_only: Annotated[bool, Option("--dev-only", help="Skip the test split.")] = False,
    train_on_dev: Annotated[bool, Option("--train-on-dev", help="Add dev to train.")] = False,
    device: Annotated[str, Option(help="As for `conll-ner train`.")] = "auto",
    corpus: Annotated[Path, Option(help="The directory of the three DocBins.")] = Path("corpus"),
    output: Annotated[Path, Option(help="Caches each run's scores.")] = Path("benchmark/accuracy"),
) -> None:
    """Train RECIPES, such as "roberta --model.epochs 8", with several seeds, and report F1.

    The step with the best dev score is evaluated in torch. Cached runs are not repeated.
    """
    for split in ("train", "dev", "test"):
        check_docbins(corpus / f"{split}.spacy")
    if dev_only and train_on_dev:
        raise UserError("With --train-on-dev, only the test split is scored. Omit --dev-only.")
    options = corpus, device, dev_only, train_on_dev
    runs = [Run(recipe, seed, *options) for seed in range(seeds) for recipe in recipes]
    paths = {run: output / run.get_cache_name() for run in runs}
    os.environ["OMP_NUM_THREADS"] = str(max(1, get_thread_count() // jobs))
    # A new process for each run, so that none inherits another's state or GPU memory.
    with ProcessPoolExecutor(jobs, max_tasks_per_child=1) as pool:
        futures = {r: pool.submit(measure_run, r, p) for r, p in paths.items() if not p.exists()}
        for run, future in futures.items():
            outcome = f"failed: {error!r}" if (error := future.exception()) else "done"
            print(f"{run.recipe}, seed {run.seed}: {outcome}", file=sys.stderr, flush=True)
    results = [json.loads(path.read_bytes()) for path in paths.values() if path.exists()]
    table = Table("Recipe")
    for recipe in dict.fromkeys(result["recipe"] for result in results):
        rows = [result["f1"] for result in results if result["recipe"] == recipe]
        cells = {"Seeds": str(len(rows))}
        for split in rows[0]:
            scores = [row[split] for row in rows]
            deviation = f" ± {stdev(scores):.2f}" if len(scores) > 1 else ""
            cells[COLUMN_TITLES[split]] = f"{fmean(scores):.2f}{deviation}"
        table.add_cells(f"`{recipe}`", cells)
    print(table)
    if failure_count := len(paths) - len(results):
        sys.exit(f"{failure_count} of {len(paths)} runs failed.")
