"""Finds the texts that are already annotated."""

from collections.abc import Iterator
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc

from ..corpus.sources import CorpusSource
from .digests import compute_text_digest

_DEFAULT_TRAIN_PATH = "corpus/train.spacy"


def find_training_files(nlp: Language) -> list[Path]:
    """Return the existing train and dev data of `nlp`'s config, and the test split beside them."""
    paths = nlp.config.interpolate().get("paths", {})
    train = Path(paths.get("train") or _DEFAULT_TRAIN_PATH)
    dev = Path(paths.get("dev") or train.with_name("dev.spacy"))
    return list(filter(Path.exists, dict.fromkeys([train, dev, train.with_name("test.spacy")])))


def iter_corpus_digests(source: CorpusSource) -> Iterator[bytes]:
    """Yield the digest of each document in all splits of `source`."""
    for split in source.files:
        for document in source.read_files(split):
            if isinstance(document, Doc):
                yield compute_text_digest(document.text)
            else:
                yield compute_text_digest("".join(w for each in document for w in each.words))
