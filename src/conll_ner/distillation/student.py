"""Adapts a student's config to its teacher and to the labeled text."""

from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.training import Corpus
from spacy.training.initialize import init_nlp
from thinc.api import Config

from ..runtime.components.lemmatizer import has_rule_lemmatizer
from ..runtime.errors import UserError
from ..terms import inherit_terms
from .label_cache import read_manifest
from .teachers import HEAD_NAMES, Teacher, get_heads, label_texts

_PROBE_DOC_COUNT = 50
_LOSS_WEIGHTS = {"morphologizer": 0.1, "senter": 0.3}  # of the heads that a config may lack
_SCORE_NAMES = {"morphologizer": ("pos_acc", "morph_acc"), "senter": ("sents_f",)}


def check_gold_labels(path: Path, teacher: Teacher) -> set[str]:
    """Return the entity labels of the gold data at `path`. Raise if `teacher` lacks one.

    The teacher would mark such entities as `O`. If it does not declare a label, it must predict
    the label in a sample of the gold Docs that have it.
    """
    texts_by_label: dict[str, list[str]] = {}
    for example in Corpus(path)(teacher.nlp):
        for label in {entity.label_ for entity in example.reference.ents}:
            texts_by_label.setdefault(label, []).append(example.reference.text)
    for label in sorted(texts_by_label.keys() - teacher.labels["ner"]):
        docs = label_texts(teacher, islice(texts_by_label[label], _PROBE_DOC_COUNT))
        if not any(entity.label_ == label for doc in docs for entity in doc.ents):
            raise UserError(
                f"{path} has the label {label}, which --teacher does not predict. Use gold data "
                "and a teacher with the same labels, or add --gold false."
            )
    return set(texts_by_label)


def configure_reader(config: Config, manifest_path: Path, gold_copies: int, swapped: float) -> None:
    """Make `config` train on the shards of `manifest_path`, and on `gold_copies` of its corpus."""
    corpus = config["corpora"]["train"]
    corpus["articles"] = {
        "@readers": "conll_ner.Taught.v1",
        "gold": corpus["articles"] | {"augmenter": None},
        "lesson": manifest_path.as_posix(),
        "augmenter": corpus["articles"]["augmenter"],
        "gold_copies": gold_copies,
        "swapped": swapped,
    }


def get_student_labels(manifest_path: Path, gold_labels: Collection[str]) -> dict[str, list[str]]:
    """Return the labels of each head that the teacher's predictions in `manifest_path` supply."""
    labels = read_manifest(manifest_path).labels
    if extra_labels := sorted(set(gold_labels).difference(labels.get("ner", []))):
        labels["ner"] = [*labels.get("ner", []), *extra_labels]
    if not labels:
        raise UserError(
            "--teacher predicts no entities, tags or sentences in --text. Check that it is a "
            "trained pipeline for that language."
        )
    return labels


def configure_pipes(config: Config, teacher: Teacher, labels: dict[str, list[str]]) -> None:
    """Give `config` a head for each key of `labels`, and the rule-based lemmatizer of `teacher`."""
    components, pipeline = config["components"], config["nlp"]["pipeline"]
    for name, head_labels in labels.items():
        config["initialize"]["components"][name] = {"labels": head_labels}
    for name in (name for name in _LOSS_WEIGHTS if name in labels):
        settings = {"factory": f"conll_ner_{name}", "loss_weight": _LOSS_WEIGHTS[name]}
        components.setdefault(name, settings)
        if "model" in components.get("tagger", {}):  # it listens to another library's encoder
            components[name].setdefault("model", components["tagger"]["model"])
        if name not in pipeline:
            later_names = HEAD_NAMES[HEAD_NAMES.index(name) :]
            indices = (index for index, other in enumerate(pipeline) if other in later_names)
            pipeline.insert(next(indices, len(pipeline)), name)
    if "ner" in pipeline and "ner" not in labels:
        pipeline.remove("ner")
    heads = set(pipeline)
    if {"tagger", "morphologizer"} <= heads:
        components["tagger"]["universal_pos"] = False
    if "chunker" in labels and (root := _get_chunk_root(teacher)) != "last_noun":
        components["chunker"].setdefault("root", root)
    source = next(filter(has_rule_lemmatizer, teacher.pipelines), None)
    if source and heads & {"tagger", "morphologizer"}:
        pipeline.append("lemmatizer")
        components["lemmatizer"] = {"factory": "conll_ner_lemmatizer"}
        config["initialize"]["components"]["lemmatizer"] = {"source": str(source.path)}
    if "ner" in heads:
        remove_score_weights(config, heads)
    else:  # the other heads select the best step
        config["training"]["score_weights"] = {}


def remove_score_weights(config: Config, head_names: Collection[str]) -> None:
    """Keep the scores of a morphologizer and a senter in `head_names` out of the dev score."""
    for name in _SCORE_NAMES.keys() & set(head_names):
        for score_name in _SCORE_NAMES[name]:
            config["training"]["score_weights"].setdefault(score_name, 0.0)


def initialize_student(teacher: Teacher, config: Config) -> Language:
    """Return the untrained pipeline of `config`, with the license and sources of `teacher`."""
    nlp = init_nlp(config)
    # The lemmatizer's source is a private directory. confection doubles the `$` of a label such
    # as `PRP$` whenever the config is saved and loaded.
    for name in (*HEAD_NAMES, "lemmatizer"):
        nlp.config["initialize"]["components"].pop(name, None)
    nlp.meta.update(inherit_terms(teacher.pipelines))
    return nlp


def _get_chunk_root(teacher: Teacher) -> str:
    """Return the chunker's setting `root`. spaCy's English noun chunks end with their root."""
    for nlp in teacher.pipelines:
        if "chunker" in get_heads(nlp):
            settings: Any = nlp.get_pipe_config("chunker")
            return str(settings["root"])
    return "last_token" if teacher.nlp.lang == "en" else "last_noun"
