"""Prepares a saved pipeline and its test scores for a wheel."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.training import Corpus

from ..catalog import CATALOG, has_pipeline_files
from ..files import compute_digest
from ..pipelines import Pipeline, find_pipe_names, load_pipeline, strip_training_strings
from ..runtime.errors import UserError
from ..runtime.tokenization.words import has_word_hashes
from .wheel import ENCODER_FACTORY, build_wheel, check_names, get_export_status


def package_ready_made(model: Path, output_directory: Path, name: str, version: str | None) -> Path:
    """Build a wheel of the ready-made `model`, whose meta has its scores, and return its path."""
    check_names(name, version)
    nlp = _open_for_release(model, output_directory, name)
    scores = nlp.meta["performance"] | {"measured": nlp.meta["measured"]}
    with _save_copy(nlp, model) as directory:
        return build_wheel(directory, scores, output_directory, name, version)


def package_pipeline(
    model: Path,
    metrics: Path,
    dev: Path | None,
    output_directory: Path,
    name: str,
    version: str | None,
    print_message: Callable[[str], None],
) -> Path:
    """Build a wheel of `model`, with the scores in the file `metrics`, and return its path.

    An encoder without an ONNX export gets one, which is checked on `dev` (default: the config's).
    """
    check_names(name, version)
    if not has_pipeline_files(str(model)):
        raise UserError(
            f"{model} is neither a pipeline nor one of {', '.join(CATALOG)}. "
            "Train a model first: spacy project run train"
        )
    nlp = _open_for_release(model, output_directory, name)
    remedy = f"Score it first: conll-ner evaluate {model} corpus/test.spacy --output {metrics}"
    try:
        scores = dict(json.loads(metrics.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise UserError(f"{metrics} is missing or damaged. {remedy}") from error
    if scores.get("measured", {}).get("model") != compute_digest(model):
        raise UserError(f"{metrics} does not hold the scores of {model}. {remedy}")

    test = Path(scores["measured"]["path"])
    if not all((export_status := get_export_status(model)).values()):
        if not test.exists():
            raise UserError(f"The export is scored on {test} again, which is missing. {remedy}")
        _export_encoders(nlp, dev, print_message)
    # Saving a pipeline of format 1 drops its table of entity hashes, which changes its scores.
    pipes = (pipe for _, pipe in nlp.pipeline if isinstance(pipe, TrainablePipe))
    drops_table = any(pipe.cfg.get("name_weight") for pipe in pipes)
    with _save_copy(nlp, model) as directory:
        if (drops_table or get_export_status(directory) != export_status) and test.exists():
            print_message(f"Scoring on {test}, so that the wheel has the scores of its contents.")
            scores = _score_pipeline(directory, test)
        elif drops_table:
            scores["ents_ece"] = None
            scores.get("analysis", {})["calibration"] = None
        return build_wheel(directory, scores, output_directory, name, version)


def _open_for_release(model: Path, output_directory: Path, name: str) -> Language:
    """Loading verifies the checksums, so a damaged pipeline is never packaged."""
    nlp = load_pipeline(str(model.absolute()))
    package_directory = output_directory / f"{nlp.lang}_{name}"
    if package_directory.resolve().is_relative_to(model.resolve()):
        raise UserError(
            f"The output {package_directory} is inside the input {model}, so nothing was "
            "written. Give another output directory."
        )
    for encoder_name in find_pipe_names(nlp, ENCODER_FACTORY):
        encoder: Any = nlp.get_pipe(encoder_name)
        if has_word_hashes(encoder.shim.tokenizer):
            raise UserError(
                f"{model} is a BiLSTM that conll-ner 0.1.0 trained with --vectors none. It needs "
                "its list of word hashes, from which training entities can be recovered, so it "
                "is not packaged. Train it again with this release, into a new --output."
            )
    return nlp


@contextmanager
def _save_copy(nlp: Language, model: Path) -> Iterator[Path]:
    """Yield a temporary directory with `nlp` in the current format, and `model`'s other files."""
    with TemporaryDirectory() as temporary:
        directory = Path(temporary, "pipeline")
        shutil.copytree(model, directory, copy_function=shutil.copyfile)
        for path in (directory, *directory.rglob("*/")):
            path.chmod(0o700)  # the source may be read-only
        strip_training_strings(nlp).to_disk(directory)
        yield directory


def _export_encoders(nlp: Language, dev: Path | None, print_message: Callable[[str], None]) -> None:
    # These modules need the 'train' extra, and the ready-made pipeline is packaged without it.
    from ..corpus.docs import check_docbins
    from ..export.pipeline import export_encoders
    from ..training.schedule import disable_schedule

    dev = dev or Path(nlp.config["paths"].get("dev") or "corpus/dev.spacy")
    if not dev.exists():
        raise UserError(f"The export check needs dev data, but {dev} is missing. Give --dev FILE.")
    check_docbins(dev)
    for outcome in export_encoders(nlp, list(Corpus(dev)(nlp))):
        print_message(outcome)
    disable_schedule(nlp)


def _score_pipeline(directory: Path, test: Path) -> dict[str, Any]:
    from ..evaluation.data import read_gold
    from ..evaluation.evaluate import evaluate_pipeline

    gold = read_gold(str(test), "test", Path(), {})[0]
    return evaluate_pipeline(Pipeline.load(str(directory), "cpu"), gold).scores
