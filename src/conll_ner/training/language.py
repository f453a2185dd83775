"""Adapts a config to a language other than English."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from thinc.api import Config

from ..corpus.convert import get_corpus_language
from ..corpus.input_file import create_blank_pipeline

# For each English encoder of the configs, one of similar size for about 50 to 100 languages.
MULTILINGUAL_ENCODERS = {
    "sentence-transformers/all-MiniLM-L6-v2": (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    ),
    "FacebookAI/roberta-base": "FacebookAI/xlm-roberta-base",
    "FacebookAI/roberta-large": "FacebookAI/xlm-roberta-large",
    "answerdotai/ModernBERT-base": "jhu-clsp/mmBERT-base",
    "answerdotai/ModernBERT-large": "jhu-clsp/mmBERT-base",
    "distilbert/distilbert-base-cased": "distilbert/distilbert-base-multilingual-cased",
    "studio-ousia/luke-base": "studio-ousia/mluke-base",
}


def configure_language(config: Config, overrides: Mapping[str, Any], data: Path) -> Iterator[str]:
    """Adapt `config` to the language of `data`, except for `overrides`. Describe each change."""
    nlp, model = config["nlp"], config.get("model", {})
    lang = None if "nlp.lang" in overrides else get_corpus_language(data)
    if lang and lang != nlp["lang"]:
        nlp["lang"] = lang
        yield f"Language: {lang}, from the converted corpus"
    create_blank_pipeline(nlp["lang"])  # validates the language code
    multilingual = MULTILINGUAL_ENCODERS.get(model.get("encoder"))
    uses_encoder = model.get("vectors", "auto") == "auto"
    if nlp["lang"] != "en" and multilingual and uses_encoder and "model.encoder" not in overrides:
        model["encoder"] = multilingual
        yield f"Encoder: {multilingual}, because the config's encoder is English-only"
