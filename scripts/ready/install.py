"""Copies a distilled pipeline into the source package, with its metadata and model card."""

import json
import shutil
from pathlib import Path
from typing import Any

from spacy.util import load_config

from conll_ner import __version__
from conll_ner.catalog import CATALOG, DEFAULT_NAME
from conll_ner.files import remove_path, stage_output
from conll_ner.packaging.card import render_model_card
from conll_ner.packaging.wheel import CARD_FILE, build_scored_meta
from conll_ner.runtime.artifacts.model_artifact import FLOAT_WEIGHTS, INT8_WEIGHTS
from conll_ner.runtime.tokenizer import RULE_BASED_NAME
from conll_ner.terms import MINILM


def install_pipeline(name: str, student: Path, scores: dict[str, Any], notes: str) -> None:
    """Replace the ready-made pipeline `name` with `student` in int8, which has `scores`."""
    if not (student / "encoder" / INT8_WEIGHTS).exists():
        raise SystemExit(f"{student} failed the int8 export check, and is too large in float32.")
    entry = CATALOG[name]
    meta = build_scored_meta(student, scores) | entry.terms.to_meta()
    meta |= {"name": entry.package_name, "version": __version__, "notes": notes}
    config = load_config(student / "config.cfg")
    # The references to the work directory are removed.
    corpus = config["corpora"]["train"]
    corpus["articles"] = corpus["articles"]["gold"] | {"augmenter": corpus["articles"]["augmenter"]}
    config["paths"] |= {split: f"corpus/{split}.spacy" for split in ("train", "dev")}
    config["model"]["encoder"] = MINILM.name
    config["nlp"]["tokenizer"] = {"@tokenizers": RULE_BASED_NAME}  # it is built once at load
    suffix, argument = ("", "") if name == DEFAULT_NAME else (f" {name}", f'"{name}"')
    title, load = f"The ready-made pipeline{suffix}", f"conll_ner.load({argument})"
    card = render_model_card(title, meta, load=load)
    with stage_output(entry.directory) as staging_path:
        shutil.copytree(student, staging_path, ignore=shutil.ignore_patterns(FLOAT_WEIGHTS))
        config.to_disk(staging_path / "config.cfg")
        for file_name, text in {"meta.json": json.dumps(meta, indent=2), CARD_FILE: card}.items():
            (staging_path / file_name).write_text(text, encoding="utf-8", newline="\n")
        remove_path(entry.directory)
    if name == DEFAULT_NAME:  # `spacy info conll_ner` reads the meta beside __init__.py
        shutil.copyfile(entry.directory / "meta.json", entry.directory.parent / "meta.json")
