"""The recipe of `conll`: the encoder of `web`, distilled from two teachers on CoNLL-2003."""

from pathlib import Path

import conll_ner

from .commands import evaluate_student, format_options, run_cli
from .encoder import write_pipeline_encoder
from .install import install_pipeline
from .text import TEXT_FILE, build_distillation_texts, write_texts

_TEACHERS = ("roberta-large", "roberta")
_FEED_FORWARD_WIDTH = 896
_STUDENT_OPTIONS = {
    "pos": "true",
    "chunks": "true",
    "checkpoint-seconds": 300,
    "gold-copies": 8,
    "model.encoder": "encoder",
    "model.epochs": 0,
    "training.max_steps": 8000,
    "training.eval_frequency": 100_000,  # only the last step
    "training.dropout": 0.0,
    "training.batcher.pieces": 8192,
    "training.optimizer.encoder_rate": 4e-4,
    "training.optimizer.warmup": 0.05,
    "components.ner.consistency": 1.0,
    "components.encoder.model.window": 256,
    "corpora.train.articles.augmenter.lower_case": 0.08,
}
_NOTES = (
    "It supports only English. It skips markup such as HTML and Markdown tags, which is never an "
    "entity. Social media, product names and scientific terms are outside its training domain. The"
    " tagger and the chunker were trained only on CoNLL-2003."
)


def build_pipeline(data_directory: Path, work_directory: Path, overrides: list[str]) -> None:
    """Train the teachers in `work_directory`, then distill, evaluate and install the student."""
    texts = build_distillation_texts(data_directory)
    write_texts(texts, work_directory)
    if not (encoder := work_directory / "encoder").exists():
        web = conll_ner.load("web")
        write_pipeline_encoder(web, encoder, texts, feed_forward_width=_FEED_FORWARD_WIDTH)
    run_cli(work_directory, "convert", data_directory / "conll2003", "corpus")
    for name in _TEACHERS:
        run_cli(work_directory, "train", "--config", name, "--output", name)
    options = [f"--teacher={name}/model-best" for name in _TEACHERS]
    options += [*format_options(_STUDENT_OPTIONS), *overrides]
    run_cli(work_directory, "distill", f"--text={TEXT_FILE}", "--output=student", *options)
    student = work_directory / "student/model-best"
    scores = evaluate_student(work_directory, student, "corpus/test.spacy")
    install_pipeline("conll", student, scores, _NOTES)
