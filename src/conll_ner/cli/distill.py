"""`conll-ner distill`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..extras import require_extra
from .progress import LabelingProgress
from .terminal import Device, Switch, console, strip_quotes
from .train import (
    CheckpointSeconds,
    Chunks,
    Output,
    Pos,
    find_config_path,
    list_optional_pipes,
    model_option,
    output_option,
    run_training,
)

if TYPE_CHECKING:
    from thinc.api import Config

_STUDENT_OVERRIDES = {"model.epochs": 2, "training.batcher.pieces": 2048}
_TEXT_HELP = "Unlabeled text: a .jsonl or .txt file, or a directory. Repeatable."
_TEACHER_HELP = "Any spaCy pipeline. Repeat it to average conll-ner pipelines."
_GOLD_HELP = "Use the config's paths.train and paths.dev where they exist."
_WORKERS_HELP = "Processes that run the teacher. 0: one on a CPU, and as many as fit on a GPU."

_data_option = partial(typer.Option, rich_help_panel="Data")


def distill(
    context: typer.Context,
    text: Annotated[list[str], _data_option(help=_TEXT_HELP, parser=strip_quotes, metavar="PATH")],
    gold: Annotated[Switch, _data_option(help=_GOLD_HELP, case_sensitive=False)] = Switch.ON,
    gold_copies: Annotated[int, _data_option(min=0, help="Copies of paths.train per epoch.")] = 3,
    swapped: Annotated[
        float, _data_option(min=0, max=1, help="Fraction of texts whose names are swapped.")
    ] = 0.3,
    teacher: Annotated[list[str], model_option(help=_TEACHER_HELP)] = ["training/model-best"],  # noqa: B006
    config: Annotated[str, model_option(help="Config name or path of the student.")] = "small",
    pos: Pos = Switch.OFF,
    chunks: Chunks = Switch.OFF,
    output: Output = Path("training/student"),
    label_cache: Annotated[
        Path | None,
        output_option(help="Directory of the teacher's labels. Default: OUTPUT/labels."),
    ] = None,
    checkpoint_seconds: CheckpointSeconds = 120,
    workers: Annotated[int, typer.Option(min=0, help=_WORKERS_HELP)] = 0,
    device: Device = "auto",
) -> None:
    """Label text with teacher pipelines, and train a student on it and on any gold data.

    Override the student's config settings as with spacy train: --model.epochs 3
    """
    require_extra("train")
    from ..corpus.texts import iter_texts
    from ..device import choose_device
    from ..distillation import student
    from ..distillation.label_cache import read_manifest
    from ..distillation.labeling import Labeler, choose_dev_stride, get_dev_path, measure_texts
    from ..distillation.teachers import load_teacher
    from ..training.recipe import parse_overrides

    overrides = _STUDENT_OVERRIDES | parse_overrides(context.args)
    torch_device = choose_device(device)
    gold_paths = _find_gold_paths(find_config_path(config, torch_device), overrides, gold)
    get_texts = partial(iter_texts, [Path(source) for source in text])
    text_count, word_count = measure_texts(get_texts())
    dev_stride = None if "dev" in gold_paths else choose_dev_stride(text_count, word_count)
    # Workers load their own copies, on the device.
    source = load_teacher(teacher, choose_device("cpu"))
    gold_labels: set[str] = set()
    if "train" in gold_paths:
        gold_labels = student.check_gold_labels(gold_paths["train"], source)
    else:
        console.print("There is no gold training data, so the student learns only from --teacher.")

    labeler = Labeler(
        source, tuple(teacher), label_cache or output / "labels", torch_device, workers
    )
    console.print(f"Labeling {text_count:,} texts.")
    with LabelingProgress().track(word_count) as progress:
        manifest_path = labeler.cache_labels(get_texts, dev_stride, progress.on_shard)
    console.print(
        f"Labeled {progress.labeled_count:,} words; {progress.cached_count:,} were cached."
    )
    labels = student.get_student_labels(manifest_path, gold_labels)
    console.print(f"Distilling {', '.join(labels)}.")

    metadata: dict[str, Any] = {"teachers": source.descriptions, "taught_words": word_count}
    if dev_stride:
        console.print(f"One text in {dev_stride} is the dev split, with the teacher's labels.")
        overrides["paths.dev"] = get_dev_path(manifest_path).as_posix()
    if "train" not in gold_paths:
        # spaCy needs a file here. With no gold copies, it is not trained on twice.
        shard_path = manifest_path.with_name(read_manifest(manifest_path).shares[0])
        overrides = {"nlp.lang": source.nlp.lang} | overrides
        overrides["paths.train"], gold_copies, metadata["corpus"] = shard_path.as_posix(), 0, None

    def adapt(settings: "Config") -> dict[str, Any]:
        student.configure_reader(settings, manifest_path, gold_copies, swapped)
        student.configure_pipes(settings, source, labels)
        return metadata

    # Each pipe is inserted directly before `ner`, and the tagger must precede the chunker.
    names = {*labels, *list_optional_pipes(pos, chunks)}
    pipes: list[str] = [name for name in ("tagger", "chunker") if name in names]
    initialize = partial(student.initialize_student, source)
    run_training(
        "distill", config, overrides, pipes, output, device, checkpoint_seconds, adapt, initialize
    )


def _find_gold_paths(config_path: Path, overrides: dict[str, Any], gold: Switch) -> dict[str, Path]:
    """Return the checked gold data by split: the paths in `overrides`, or the config's if any."""
    from ..corpus.docs import check_docbins
    from ..training.recipe import get_data_paths, load_settings, report_config_errors

    with report_config_errors(config_path):
        paths = get_data_paths(load_settings(config_path, overrides))
    gold_paths = {
        split: path
        for split, path in paths.items()
        if f"paths.{split}" in overrides or (gold == Switch.ON and path.exists())
    }
    for path in gold_paths.values():
        check_docbins(path)
    return gold_paths
