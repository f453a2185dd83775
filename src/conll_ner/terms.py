"""The terms of a pipeline's weights: the keys `license` and `sources` of its meta."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .runtime.errors import UserError

if TYPE_CHECKING:
    from spacy.language import Language

RESEARCH_USE = "LicenseRef-Research-Use"
TRAINING_DATA = "LicenseRef-Training-Data"  # the owner of the weights has not set a license
WORDNET = "LicenseRef-WordNet-3.0"
APACHE = "Apache-2.0"
MIT = "MIT"

# Each file is named for a license identifier, or for a source that has its own notice.
_TEXT_DIRECTORY = Path(__file__).parent / "licenses"
_CONJUNCTION = " AND "


class Source(NamedTuple):
    """A data set or a model that the weights derive from, with the keys that spaCy uses."""

    name: str
    author: str
    license: str
    url: str = ""


def _describe_hub_model(name: str, author: str, license_name: str) -> Source:
    return Source(name, author, license_name, f"https://huggingface.co/{name}")


CONLL_2003 = Source(
    "CoNLL-2003", "Tjong Kim Sang and De Meulder 2003", "Text copyright Reuters; research use only"
)
MINILM = _describe_hub_model(
    "sentence-transformers/all-MiniLM-L6-v2", "Sentence Transformers", APACHE
)
_ENCODERS = (
    MINILM,
    _describe_hub_model("FacebookAI/roberta-base", "Liu et al. 2019", MIT),
    _describe_hub_model("FacebookAI/roberta-large", "Liu et al. 2019", MIT),
    _describe_hub_model("answerdotai/ModernBERT-base", "Warner et al. 2024", APACHE),
    _describe_hub_model("answerdotai/ModernBERT-large", "Warner et al. 2024", APACHE),
    _describe_hub_model("distilbert/distilbert-base-cased", "Sanh et al. 2019", APACHE),
    _describe_hub_model("studio-ousia/luke-base", "Yamada et al. 2020", APACHE),
)
_QA_MODEL = _describe_hub_model("deepset/roberta-base-squad2", "deepset", "CC-BY-4.0")
_ADAPTER = Source("The ready-made adapter of open_ner", "The conll-ner authors", RESEARCH_USE)


@dataclass(frozen=True)
class Terms:
    """All of `licenses` apply. Each is an SPDX expression, or free text that a user wrote."""

    licenses: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()

    def __or__(self, other: "Terms") -> "Terms":
        licenses = dict.fromkeys((*self.licenses, *other.licenses))
        return Terms(tuple(licenses), tuple(dict.fromkeys((*self.sources, *other.sources))))

    @property
    def expression(self) -> str:
        """The conjunction of `licenses`."""
        return _CONJUNCTION.join(self.licenses)

    def to_meta(self) -> dict[str, Any]:
        """Return the entries `license` and `sources` for a pipeline's meta."""
        return {"license": self.expression, "sources": [s._asdict() for s in self.sources]}

    def read_texts(self) -> dict[str, str]:
        """Return the license texts and notices that conll-ner has for these terms, by file name."""
        names = {*self.expression.replace("(", " ").replace(")", " ").split()}
        names |= {name for source in self.sources for name in (source.name, source.license)}
        names = {name.lower() for name in names}  # SPDX identifiers ignore case
        paths = sorted(path for path in _TEXT_DIRECTORY.glob("*.txt") if path.stem.lower() in names)
        return {path.name: path.read_text(encoding="utf-8") for path in paths}


def get_terms(meta: Mapping[str, Any], config: Mapping[str, Any]) -> Terms:
    """Return the terms that `meta` states, with those of its corpora and pretrained models.

    `config` is the pipeline's interpolated config. The result has at least one license.
    """
    terms, training = _read_stated_terms(meta), meta.get("training", {})
    if "conll2003" in (training.get("corpus"), *training.get("base_corpora", [])):
        terms = Terms((RESEARCH_USE,), (CONLL_2003,)) | terms
    terms = terms if terms.licenses else Terms((TRAINING_DATA,), terms.sources)
    encoder_words = training.get("encoder", "").split()
    terms |= Terms(sources=tuple(s for s in _ENCODERS if s.name in encoder_words))
    for name in config["nlp"]["pipeline"]:
        settings = config["components"][name]
        has_prompt = settings.get("factory") in ("open_ner", "answerer")
        if has_prompt and settings.get("model") in ("auto", _QA_MODEL.name):
            terms |= Terms((_QA_MODEL.license,), (_QA_MODEL,))
        elif has_prompt and not meta.get("license"):
            terms |= Terms((TRAINING_DATA,))
        if has_prompt and settings.get("adapter") == "auto":
            terms = Terms((RESEARCH_USE,), (_ADAPTER,)) | terms
    return terms


def inherit_terms(parents: Iterable["Language"]) -> dict[str, Any]:
    """Return `license` and `sources` for a pipeline whose base or teachers are `parents`.

    The new training data has terms too, so a permissive parent does not make the result permissive.
    """
    terms = Terms()
    for nlp in parents:
        meta = nlp.meta
        if meta.get("author"):
            name = f"{meta['lang']}_{meta['name']}"
            source = Source(name, meta["author"], meta.get("license", ""), meta.get("url", ""))
            terms |= Terms(sources=(source,))
        terms |= get_terms(meta, nlp.config.interpolate())
    return (terms | Terms((TRAINING_DATA,))).to_meta()


def record_terms(nlp: "Language") -> None:
    """Set `license` and `sources` in the meta of the trained pipeline `nlp`. It is idempotent."""
    nlp.meta.update(get_terms(nlp.meta, nlp.config.interpolate()).to_meta())


def _read_stated_terms(meta: Mapping[str, Any]) -> Terms:
    stated, entries = meta.get("license") or "", meta.get("sources") or []
    is_list = isinstance(entries, list) and all(isinstance(e, str | dict) for e in entries)
    if not (isinstance(stated, str) and is_list):
        raise UserError(
            "In the pipeline's meta.json, 'license' must be a string, and 'sources' a list of "
            f"objects with the keys {', '.join(Source._fields)}."
        )
    licenses = _split_conjunction(" ".join(stated.split()))
    entries = [{"name": entry} if isinstance(entry, str) else entry for entry in entries]
    sources = (Source(*(str(entry.get(key) or "") for key in Source._fields)) for entry in entries)
    return Terms(tuple(filter(None, licenses)), tuple(sources))


def _split_conjunction(expression: str) -> list[str]:
    """Return the operands of the top-level AND operators, which bind more tightly than OR."""
    depths = [0, *accumulate((character == "(") - (character == ")") for character in expression)]
    operators = [m for m in re.finditer(" (AND|OR) ", expression) if not depths[m.start()]]
    if any(match[1] == "OR" for match in operators):
        return [f"({expression})"]
    offsets = [0, *(offset for match in operators for offset in match.span()), len(expression)]
    return [expression[start:end] for start, end in batched(offsets, 2)]
