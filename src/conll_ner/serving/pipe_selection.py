"""Removes the pipes that a job does not need."""

from collections.abc import Collection

from spacy.language import Language

from ..runtime.annotations import OPEN_NER_KEY
from ..runtime.errors import UserError, quote_value
from .outputs.formats import Annotations

_SENTER = "conll_ner_senter"
_TOKEN_ANNOTATORS = {
    f"conll_ner_{name}" for name in ("tagger", "morphologizer", "chunker", "lemmatizer")
}
_SENTENCE_READERS = {"conll_ner_encoder", "conll_ner_ner", "conll_ner_span_ner", OPEN_NER_KEY}


def remove_named_pipes(nlp: Language, names: Collection[str]) -> None:
    """Remove the pipes `names`, which a user gave, from `nlp`."""
    if unknown := set(names) - set(nlp.component_names):
        raise UserError(
            f"--disable: the pipeline has no pipe {quote_value(min(unknown))}. Its pipes are "
            f"{', '.join(nlp.component_names)}."
        )
    for name in set(names):
        nlp.remove_pipe(name)


def remove_unused_pipes(nlp: Language, annotations: Annotations) -> None:
    """Remove our pipes that affect neither `annotations` nor a later pipe of `nlp`.

    Any other pipe, such as a ruler, may read every annotation, so all pipes before it remain.
    """
    if annotations == Annotations.ALL:
        return
    needs_sentences = annotations == Annotations.SENTENCES
    for name in reversed(nlp.pipe_names):
        factory = nlp.get_pipe_meta(name).factory
        if factory in _TOKEN_ANNOTATORS or (factory == _SENTER and not needs_sentences):
            nlp.remove_pipe(name)
        elif factory in _SENTENCE_READERS:
            needs_sentences = True
        elif factory != _SENTER:
            return
