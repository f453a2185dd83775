"""Fine-tunes a base pipeline on new labels, and distills its other labels to retain them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from spacy.language import Language
from spacy.training import Corpus
from spacy.ty import ListenedToComponent
from spacy.util import fix_random_seed, load_model_from_config, set_dot_to_object
from thinc.api import Config

from ..corpus.formats import read_articles
from ..corpus.typography import detokenize
from ..device import move_pipeline
from ..files import compute_digest
from ..pipelines import find_pipe_names, load_pipeline
from ..runtime.components.protocols import TagScorer
from ..runtime.errors import UserError
from ..terms import inherit_terms
from ..training.recipe import describe_encoder, get_data_paths
from ..training.schedule import fit_schedule
from ..training.store import ARCHIVE_NAME, read_training_meta
from .completion import complete_docs
from .label_cache import get_shard_path, write_shard
from .student import remove_score_weights
from .teachers import SoftLabelTeacher, get_heads

_ENCODER_RATE_DIVISOR = 3  # relative to the base's first training
_DEFAULT_RATES = {"encoder_rate": 5e-5, "head_rate": 1e-3}


def resolve_base_name(name: str, train_path: Path) -> str:
    """Return `name`, or its archived base if `name` was fine-tuned from that on `train_path`.

    Otherwise each repetition of `--base training/model-best` would fine-tune the last result.
    """
    training = read_training_meta(Path(name))
    archived = Path(name).parent / ARCHIVE_NAME / str(training.get("base_run"))
    is_repetition = archived.is_dir() and training.get("data") == compute_digest(train_path)
    return str(archived) if is_repetition else name


def read_rehearsal_texts(path: Path) -> list[str]:
    """Return the articles of the corpus file `path` as plain text, for the base to label."""
    return ["\n".join(detokenize(s.words) for s in article) for article in read_articles(path)]


class BasePipeline:
    """The pipeline `name`. It supplies the targets for each label that the gold data lacks."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.nlp = load_pipeline(name)
        move_pipeline(self.nlp, device)
        if (ner := get_heads(self.nlp).get("ner")) is None:
            raise UserError(f"--base {name} has no conll-ner 'ner' pipe. Use one that has it.")
        if not isinstance(ner, TagScorer):
            raise UserError(f"--base {name} has a span head. Use a base with a tag head, or none.")
        self._teacher = SoftLabelTeacher({name: self.nlp}, keep_scheme=True)
        self._training_meta = self.nlp.meta.get("training", {})
        self._gold_labels: list[str] = []
        self.head_names = list(self._teacher.labels)

    def get_default_overrides(self) -> dict[str, Any]:
        """Return the learning rates and the window settings that suit this base."""
        optimizer = self.nlp.config.interpolate()["training"]["optimizer"]
        rates = {name: optimizer.get(name, default) for name, default in _DEFAULT_RATES.items()}
        if "base_corpora" not in self._training_meta:
            rates["encoder_rate"] /= _ENCODER_RATE_DIVISOR
        encoder = next(iter(find_pipe_names(self.nlp, "conll_ner_encoder")), None)
        return {
            **{f"training.optimizer.{name}": rate for name, rate in rates.items()},
            "corpora.train.encoder": encoder,
            "corpora.train.window": 256 if encoder else 128,  # subwords, or else tokens
        }

    def adapt_config(
        self,
        config: Config,
        overrides: Mapping[str, Any],
        rehearsal_texts: Sequence[str],
        cache_directory: Path,
        print_message: Callable[[str], None],
    ) -> dict[str, Any]:
        """Give `config` the base's pipes and the completed data. Return the run's metadata."""
        paths = get_data_paths(config)
        gold = {s: [eg.reference for eg in Corpus(path)(self.nlp)] for s, path in paths.items()}
        present = {s: {e.label_ for doc in docs for e in doc.ents} for s, docs in gold.items()}
        if not present["train"]:
            raise UserError(f"{paths['train']} has no entities. Check its tag column.")
        # A rare new label may be in the dev split alone, whose tags must be encoded too.
        dev_labels = present["dev"].difference(self._teacher.labels["ner"])
        labels = self._gold_labels = sorted(present["train"] | dev_labels)
        kept_labels = [label for label in self._teacher.labels["ner"] if label not in labels]
        print_message(f"Labels from the data: {', '.join(labels)}.")
        print_message(f"Labels kept from the base: {', '.join(kept_labels) or 'none'}.")
        self._add_gold_labels(self.nlp)
        readers = {"train": config["corpora"]["train"]["articles"], "dev": config["corpora"]["dev"]}
        for split, reader in readers.items():
            texts = rehearsal_texts if split == "train" and kept_labels else []
            path = get_shard_path(cache_directory, self._teacher, paths[split], *labels, *texts)
            if not path.exists():
                write_shard(path, complete_docs(self._teacher, gold[split], labels, texts))
            reader["path"] = path.as_posix()
        config["training"]["before_to_disk"]["labels"] = labels if kept_labels else None
        self._copy_components(config, overrides)
        meta = self._training_meta
        return {
            "encoder": describe_encoder(config),
            "data": compute_digest(paths["train"]),
            "base_run": meta.get("run"),
            "base_corpora": [*meta.get("base_corpora", []), meta.get("corpus")],
            "kept_labels": kept_labels,
        }

    def initialize(self, config: Config) -> Language:
        """Return the pipeline of `config`, with the base's weights, sources and license."""
        fix_random_seed(config.interpolate()["training"]["seed"])
        nlp = load_model_from_config(config, meta=inherit_terms([self.nlp]), auto_fill=True)
        nlp.from_disk(str(self.nlp.path), exclude=["config", "meta"])
        self._add_gold_labels(nlp)
        return fit_schedule(nlp)

    def _add_gold_labels(self, nlp: Language) -> None:
        ner: Any = nlp.get_pipe("ner")
        for label in self._gold_labels:
            ner.add_label(label)

    def _copy_components(self, config: Config, overrides: Mapping[str, Any]) -> None:
        """Copy the base's pipes into `config`, and freeze all but the heads and their encoders."""
        base_config = self.nlp.config.interpolate()
        config["nlp"], config["components"] = base_config["nlp"], base_config["components"]
        config["model"]["encoder"] = describe_encoder(base_config)
        config["model"].pop("vectors", None)
        config["initialize"]["components"] = {}
        heads, trained_names = set(self.head_names), set(self.head_names)
        for name, pipe in self.nlp.pipeline:
            if isinstance(pipe, ListenedToComponent) and heads & {*pipe.listening_components}:
                trained_names.add(name)
        remove_score_weights(config, heads)
        frozen_names = [name for name in self.nlp.pipe_names if name not in trained_names]
        config["training"]["frozen_components"] = frozen_names
        for name, value in overrides.items():
            if name.startswith(("nlp.", "components.")):
                set_dot_to_object(config, name, value)
