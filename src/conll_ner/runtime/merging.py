"""spaCy's `merge_noun_chunks` and `merge_entities`, for Docs without a dependency parse."""

from collections.abc import Callable

from spacy.language import Language
from spacy.pipeline import functions
from spacy.tokens import Doc, Span
from spacy.util import registry

from .annotations import IOB_INSIDE
from .noun_chunks import NounChunkIterator, set_roots


def register_merge_factories() -> None:
    """Replace spaCy's two factories. On a parsed Doc, ours call spaCy's functions.

    This is not done on import, so that programs without a chunker keep spaCy's own factories.
    """
    factories = {"merge_noun_chunks": make_merge_noun_chunks, "merge_entities": make_merge_entities}
    for name, make in factories.items():
        # Language.factory refuses to replace a different function.
        registry.factories.register(name, func=make)
        Language.factory(name, func=make, retokenizes=True)


def make_merge_entities(nlp: Language, name: str) -> Callable[[Doc], Doc]:
    """Create the pipe of the factory `merge_entities`."""
    return merge_entities


def merge_entities(doc: Doc) -> Doc:
    """Merge each entity into one token. spaCy's would tag `the United States` as its first word."""
    set_roots(doc, doc.ents, "last_noun")
    functions.merge_entities(doc)
    return doc


def make_merge_noun_chunks(nlp: Language, name: str) -> Callable[[Doc], Doc]:
    """Create the pipe of the factory `merge_noun_chunks`."""
    return merge_noun_chunks


def merge_noun_chunks(doc: Doc) -> Doc:
    """Merge each noun chunk into one token, except where `_is_mergeable` forbids it."""
    if doc.has_annotation("DEP"):
        functions.merge_noun_chunks(doc)
        return doc
    iterator = doc.noun_chunks_iterator  # type: ignore[attr-defined]
    if isinstance(iterator, NounChunkIterator) and iterator.find_chunks(doc) is not None:
        with doc.retokenize() as retokenizer:
            for phrase in doc.noun_chunks:
                if _is_mergeable(phrase):
                    retokenizer.merge(phrase)
    return doc


def _is_mergeable(phrase: Span) -> bool:
    """Return False if the merge would remove a sentence start or truncate an entity."""
    if len(phrase) < 2 or any(token.is_sent_start for token in phrase[1:]):
        return False
    # The merged token gets the root's entity, so an entity that crosses a boundary must have it.
    inside = [token.ent_iob == IOB_INSIDE for token in phrase.doc[phrase.start : phrase.end + 1]]
    after_root = phrase.root.i - phrase.start + 1
    crosses_start, crosses_end = inside[0], any(inside[len(phrase) :])
    return (not crosses_start or all(inside[:after_root])) and (
        not crosses_end or all(inside[after_root:])
    )
