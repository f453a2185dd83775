"""The recipe of `web` and `web-fast`: MiniLM, distilled from en_core_web_trf on open text."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from conll_ner.corpus.texts import iter_texts
from conll_ner.device import choose_device
from conll_ner.distillation.labeling import Labeler, get_dev_path
from conll_ner.distillation.teachers import load_teacher
from conll_ner.files import stage_output
from conll_ner.terms import MINILM

from .commands import evaluate_student, format_options, run_cli
from .encoder import write_reduced_encoder
from .install import install_pipeline
from .text import TEXT_FILE, hash_text, write_texts


class Student(NamedTuple):
    layer_count: int
    feed_forward_width: int


STUDENTS = {"web": Student(6, 1536), "web-fast": Student(3, 640)}

_TEACHER = "en_core_web_trf"
_WINDOW, _VOCABULARY_SIZE = 256, 29_500
_TEST_STRIDE = 150  # one text in so many is held out, for the scores on the model card
_AUGMENTATION = {
    "lower_case": 0.08,
    "upper_case": 0.02,
    "lone_sentences": 0.2,
    "no_line_breaks": 0.15,
    "hard_wrapped": 0.05,
    "pretokenized": 0.1,
    "tables": 0.7,
}
_OPTIONS = {
    "teacher": _TEACHER,
    "text": TEXT_FILE,
    "label-cache": "labels",
    "gold": "false",
    "swapped": 0.15,
    "checkpoint-seconds": 600,
    "model.epochs": 0,
    "training.max_steps": 10_000,
    "training.eval_frequency": 100_000,  # only the last step
    "training.dropout": 0.0,
    "training.batcher.pieces": 12_288,
    "training.optimizer.encoder_rate": 7e-4,
    "training.optimizer.weight_decay": 0.02,
    "training.optimizer.warmup": 0.05,
    "components.tagger.loss_weight": 0.15,
    "components.ner.consistency": 1.0,
    "components.encoder.model.window": _WINDOW,
    **{f"corpora.train.articles.augmenter.{name}": rate for name, rate in _AUGMENTATION.items()},
}
_NOTES = (
    "It supports only English, and has no dependency parse and no word vectors. It skips markup "
    "such as HTML and Markdown tags, which is never an entity."
)


def build_pipeline(
    name: str, data_directory: Path, work_directory: Path, overrides: list[str]
) -> None:
    """Distill, evaluate and install the student `name`. The students share `work_directory`."""
    student, (texts, test_texts) = STUDENTS[name], split_texts(data_directory)
    write_texts(texts, work_directory)
    if not (encoder := work_directory / f"{name}-encoder").exists():
        write_reduced_encoder(
            MINILM.name,
            encoder,
            texts,
            layer_count=student.layer_count,
            feed_forward_width=student.feed_forward_width,
            position_count=_WINDOW,
            vocabulary_size=_VOCABULARY_SIZE,
        )
    options = {"output": name, "model.encoder": encoder.name}
    run_cli(work_directory, "distill", *format_options(_OPTIONS | options), *overrides)
    label_test_texts(test_texts, work_directory)
    directory = work_directory / name / "model-best"
    meta = json.loads((directory / "meta.json").read_bytes())
    description = (
        f"{MINILM.name} ({student.layer_count} layers, a feed-forward width of "
        f"{student.feed_forward_width:,}, {_VOCABULARY_SIZE:,} subwords)"
    )
    meta["training"] |= {"corpus": "open-text", "encoder": description}
    (directory / "meta.json").write_text(json.dumps(meta, indent=2), encoding="utf-8")
    scores = evaluate_student(work_directory, directory, "test.spacy")
    install_pipeline(name, directory, scores, _NOTES)


def split_texts(data_directory: Path) -> tuple[list[str], list[str]]:
    """Return the training texts and the test texts, in the order of a hash, which mixes sources."""
    texts = sorted(dict.fromkeys(iter_texts([data_directory / "open-text"])), key=hash_text)
    test_texts = [text for text in texts if hash_text(text) % _TEST_STRIDE == 0]
    return [text for text in texts if hash_text(text) % _TEST_STRIDE], test_texts


def label_test_texts(texts: list[str], work_directory: Path) -> None:
    """Write the teacher's labels for `texts` to test.spacy in `work_directory`."""
    teacher = load_teacher([_TEACHER], choose_device("cpu"))
    labeler = Labeler(teacher, (_TEACHER,), work_directory / "test-labels", choose_device("auto"))
    manifest_path = labeler.cache_labels(lambda: texts, 1, lambda *_: None)
    with stage_output(work_directory / "test.spacy") as draft:
        shutil.copyfile(get_dev_path(manifest_path), draft)
