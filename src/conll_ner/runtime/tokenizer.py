"""Registry functions for our two tokenizers, and the choice of one for a pipeline."""

from collections.abc import Callable
from typing import Any

from spacy.language import Language
from spacy.tokenizer import Tokenizer
from spacy.util import registry

from .tokenization.rule_based import MarkupAwareTokenizer
from .tokenization.segmenter import Segmenter

RULE_BASED_NAME = "conll_ner.Tokenizer.v1"
SEGMENTER_NAME = "conll_ner.Segmenter.v1"

_SPACY_RULES = {"@tokenizers": "spacy.Tokenizer.v1"}


def build_tokenizer() -> Callable[[Language], MarkupAwareTokenizer]:
    """Return the factory of the tokenizer for a language that spaCy has rules for."""
    return MarkupAwareTokenizer.from_language


def build_segmenter(words: dict[str, Any] | None = None) -> Callable[[Language], Segmenter]:
    """Return the factory of the tokenizer for a language that has a word segmenter.

    `words` overrides settings of that segmenter, such as Sudachi's `split_mode`.
    """

    def create_segmenter(nlp: Language) -> Segmenter:
        settings = {"tokenizer": _get_default_config(nlp) | (words or {})}
        return Segmenter(registry.resolve(settings)["tokenizer"](nlp))

    return create_segmenter


def configure_tokenizer(nlp: Language) -> Language:
    """Give `nlp` our tokenizer for its language, unless its config names a custom one.

    The configs name spaCy's rules, which would find no words in a language such as Japanese.
    """
    if nlp.config["nlp"]["tokenizer"] == _SPACY_RULES != _get_default_config(nlp):
        _set_tokenizer(nlp, SEGMENTER_NAME, build_segmenter()(nlp))
    extend_tokenizer(nlp)
    return nlp


def extend_tokenizer(nlp: Language) -> None:
    """Make the default tokenizer of `nlp` aware of markup. It keeps its rules and its files.

    A pipe finds only whole tokens, so the factories call this for the pipeline that they join.
    """
    tokenizer: Any = nlp.tokenizer
    if nlp.config["nlp"]["tokenizer"] != _get_default_config(nlp):
        return
    if _get_default_config(nlp) != _SPACY_RULES:
        _set_tokenizer(nlp, SEGMENTER_NAME, Segmenter(tokenizer))
    elif type(tokenizer) is Tokenizer and tokenizer.prefix_search:
        _set_tokenizer(nlp, RULE_BASED_NAME, MarkupAwareTokenizer.from_tokenizer(tokenizer))


def _set_tokenizer(nlp: Language, registry_name: str, tokenizer: Any) -> None:
    nlp.config["nlp"]["tokenizer"] = {"@tokenizers": registry_name}
    nlp.tokenizer = tokenizer


def _get_default_config(nlp: Language) -> dict[str, Any]:
    return dict(nlp.default_config["nlp"]["tokenizer"])
