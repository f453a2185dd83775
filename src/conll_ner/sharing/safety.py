"""Limits what a downloaded pipeline can make spaCy do.

A config can call any function that an installed library has registered, with any arguments, and
can import any installed pipeline. Some pipes and tokenizers read pickles. So a downloaded config
keeps only the sections that inference needs, and may name only the functions below.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from spacy.util import get_model_meta, load_config, load_config_from_str
from thinc.api import Config

from ..runtime.checksums import reraise_as_damaged
from ..runtime.errors import UserError, quote_value

CONFIG_FILE, META_FILE = "config.cfg", "meta.json"

_FACTORIES = re.compile(
    r"conll_ner_\w+|open_ner|answerer|sentencizer|lemmatizer|(entity|span|attribute)_ruler"
    r"|merge_(entities|noun_chunks)"
)
_FUNCTIONS = {  # by registry
    "@architectures": r"conll_ner\.(?!Curated)\w+\.v\d+",
    "@misc": r"spacy\.(levenshtein_compare|\w+_(spans|ents)_filter)\.v\d+",
    "@optimizers": r"conll_ner\.AdamW\.v1",
    "@scorers": r"(conll_ner|spacy)\.\w+\.v\d+",
    "@tokenizers": r"conll_ner\.(Tokenizer|Segmenter)\.v1|spacy\.Tokenizer\.v1",
    "@vectors": r"spacy\.Vectors\.v1",
}
_SEGMENTER_SETTINGS = {"split_mode", "segmenter", "use_pyvi"}  # MeCab's arguments can name files
_RESERVED_NAMES = {"tokenizer", "vocab", "config", "meta"}  # spaCy's own files


def read_safe_config(directory: Path) -> Config:
    """Return the interpolated config in `directory`, without its training and initialization.

    Raise if the rest names a function, a pipe or a path that is not known to be safe.
    """
    with reraise_as_damaged(directory / CONFIG_FILE):
        stored = load_config(directory / CONFIG_FILE, interpolate=True)
        settings, components = stored["nlp"], stored["components"]
        config = Config({"nlp": settings, "model": stored.get("model", {})})
        config["components"] = {name: components[name] for name in settings["pipeline"]}
        optimizer = stored.get("training", {}).get("optimizer", {})
        if re.fullmatch(_FUNCTIONS["@optimizers"], str(optimizer.get("@optimizers"))):
            config["training"] = {"optimizer": optimizer}  # `train --base` reads its rates
        problems = [*_check_pipeline(config), *_check_functions(config, ())]
        # spaCy writes and parses a config repeatedly, which must not reveal other settings.
        if not problems and load_config_from_str(config.to_str(), interpolate=True) != config:
            problems.append("a value that changes when it is parsed again")
    if problems:
        raise _create_refusal(f"its {CONFIG_FILE} has {problems[0]}")
    return config


def read_safe_meta(directory: Path, config: Config) -> dict[str, Any]:
    """Return the meta in `directory`. Raise if it or the tokenizer's files could load code."""
    with reraise_as_damaged(directory / META_FILE):
        meta = get_model_meta(directory)
    if meta["lang"] != config["nlp"]["lang"]:  # spaCy imports the module of a language
        raise _create_refusal(f"its {META_FILE} has another language than its {CONFIG_FILE}")
    if any(path.name != "cfg" for path in directory.glob("tokenizer/*")):
        raise _create_refusal("its tokenizer has a model, which may be a pickle")
    return meta


def _check_pipeline(config: Config) -> Iterator[str]:
    if not re.fullmatch("[a-z]{2,3}", lang := config["nlp"]["lang"]):
        yield f"the language {quote_value(lang)}"
    if unknown := {*(config["nlp"]["tokenizer"].get("words") or {})} - _SEGMENTER_SETTINGS:
        yield f"the tokenizer setting {quote_value(min(unknown))}"
    for name, component in config["components"].items():
        if not re.fullmatch(r"[\w-]+", name) or name.lower() in _RESERVED_NAMES:
            yield f"a pipe with the name {quote_value(name)}"
        elif "source" in component:
            yield f"a pipe from the source {quote_value(component['source'])}"
        elif not _FACTORIES.fullmatch(str(factory := component.get("factory"))):
            yield f"the factory {quote_value(factory)}"


def _check_functions(value: object, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _check_functions(item, path)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if key.startswith("@") and not re.fullmatch(_FUNCTIONS.get(key, "(?!)"), str(item)):
                yield f"the function {quote_value(item)} in {quote_value('.'.join(path))}"
            yield from _check_functions(item, (*path, key))


def _create_refusal(problem: str) -> UserError:
    return UserError(
        f"{problem}, which a pipeline from the Hub may not use. If you trust its author, download "
        "it with 'hf download NAME --local-dir DIRECTORY', and load that directory."
    )
