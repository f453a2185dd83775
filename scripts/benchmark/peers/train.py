"""Times one contender's epoch, without loading or evaluation, and prints the result as JSON.

Arguments: training wheel|stock|curated|tutorial|tuned MODEL cpu|gpu DOCBIN ARTICLE_COUNT
"""

import json
import sys
from collections import deque
from itertools import islice
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import spacy
import torch
import transformers
from spacy.tokens import Doc, DocBin
from spacy.training.initialize import init_nlp
from spacy.training.loop import train_while_improving
from spacy.util import get_package_path, load_config, registry, resolve_dot_names

from conll_ner.runtime.models.curated import build_curated
from conll_ner.runtime.networks.network import has_fast_bfloat16
from conll_ner.training import loop
from conll_ner.training.recipe import load_recipe
from conll_ner.training.store import RunStore, TrainingState

from ..reporter import SilentReporter
from ..timing import time_task


class EpochFinished(Exception):
    """Stops training before its evaluation. Its argument is the elapsed seconds."""


class EpochReporter(SilentReporter):
    def on_step(self, state: TrainingState, loss: float) -> None:
        if state.step == self.total_steps:
            raise EpochFinished(state.seconds)

    def on_evaluation(self, state: TrainingState, score: float) -> None:
        raise AssertionError("An evaluation ran within the timed epoch.")


def time_wheel(package: str, paths: dict[str, str], device: torch.device, output: Path) -> float:
    """Time this project's training loop with the config of `package`."""
    (config,) = get_package_path(package).glob("*/config.cfg")
    recipe = load_recipe(config, paths | {"model.epochs": 1, "training.eval_frequency": 10**9})
    try:
        loop.train_weights(recipe, RunStore(output, recipe.run_name), device, EpochReporter(), inf)
    except EpochFinished as finished:
        return float(finished.args[0])
    raise AssertionError("Training ended before its last step.")


def time_spacy(model: Path, paths: dict[str, str], device: torch.device) -> float:
    """Time the loop of `spacy train` with the config of `model`."""
    if gpu := device.type == "cuda":
        spacy.require_gpu()
    nlp = init_nlp(load_config(model / "config.cfg", paths), use_gpu=0 if gpu else -1)
    if model.name == "curated":  # or it fails with NumPy 2.4
        build_curated(nlp.get_pipe("transformer").model)  # type: ignore[attr-defined]
    config = nlp.config.interpolate()
    settings = registry.resolve(config["training"])
    (corpus,) = resolve_dot_names(config, [settings["train_corpus"]])
    steps = train_while_improving(
        nlp,
        settings["optimizer"],
        ((0, batch) for batch in settings["batcher"](corpus(nlp))),
        lambda: (0.0, {}),
        dropout=settings["dropout"],
        accumulate_gradient=settings["accumulate_gradient"],
        patience=0,
        max_steps=0,
        eval_frequency=10**9,
        exclude=[],
        annotating_components=[],
        before_update=None,
    )
    return time_task(lambda: deque(steps, maxlen=0))


def time_trainer(
    model: str, docs: list[Doc], tuned: bool, device: torch.device, output: str
) -> float:
    """Time `Trainer` on sentences. Unless `tuned`, it uses random batches of 16 in float32."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForTokenClassification.from_pretrained(model)
    ids = {tag: i for i, tag in network.config.id2label.items()}
    examples = []
    for sentence in (sentence for doc in docs for sentence in doc.sents):
        tokens = [token for token in sentence if not token.is_space]
        tags = [ids[f"{t.ent_iob_}-{t.ent_type_}".rstrip("-")] for t in tokens]
        encoded = tokenizer([t.text for t in tokens], is_split_into_words=True, truncation=True)
        labels = [-100 if word is None else tags[word] for word in encoded.word_ids()]
        examples.append({**encoded, "labels": labels})
    tuning: dict[str, Any] = {
        "per_device_train_batch_size": 48,  # about as many subwords per step as `time_wheel`
        "train_sampling_strategy": "group_by_length",
        "bf16": has_fast_bfloat16(device),
    }
    arguments = transformers.TrainingArguments(
        output,
        num_train_epochs=1,
        optim="adamw_torch_fused",
        use_cpu=device.type == "cpu",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **(tuning if tuned else {"per_device_train_batch_size": 16}),
    )
    collator = transformers.DataCollatorForTokenClassification(tokenizer)
    return time_task(transformers.Trainer(network, arguments, collator, examples).train)


if __name__ == "__main__":
    kind, model, device_name, docbin, article_count = sys.argv[2:]
    device = torch.device("cuda" if device_name == "gpu" else "cpu")
    all_docs = DocBin().from_disk(docbin).get_docs(spacy.blank("en").vocab)
    docs = list(islice(all_docs, int(article_count) or None))
    with TemporaryDirectory() as directory:
        DocBin(docs=docs).to_disk(data := Path(directory, "train.spacy"))
        paths = dict.fromkeys(("paths.train", "paths.dev"), str(data))
        if kind == "wheel":
            seconds = time_wheel(model, paths, device, Path(directory))
        elif kind in ("stock", "curated"):
            seconds = time_spacy(Path(model), paths, device)
        else:
            seconds = time_trainer(model, docs, kind == "tuned", device, directory)
    words = sum(not token.is_space for doc in docs for token in doc)
    print(json.dumps({"value": words / seconds, "words": words}))
