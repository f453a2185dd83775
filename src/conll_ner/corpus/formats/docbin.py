"""spaCy's DocBin, whose Docs are passed on with all their annotations."""

from spacy.tokens import Doc

from ...runtime.annotations import CHUNKS_KEY, ENTITIES_KEY
from ...runtime.errors import quote_value
from ..docs import create_vocab, load_docs, read_docbin, set_nested_entities
from ..input_file import InputFile


def matches_file(file: InputFile) -> bool:
    """Return whether `file` has the suffix of a DocBin."""
    return file.path.suffix.lower() == ".spacy"


def read_file(file: InputFile) -> list[Doc]:
    """Return the Docs in `file`. With --nested, their only span group holds entities."""
    docs = load_docs(file, read_docbin(file.path), create_vocab())
    keys = sorted({key for doc in docs for key in doc.spans} - {CHUNKS_KEY})
    if file.options.nested:
        entities_key = keys[0] if len(keys) == 1 else ENTITIES_KEY
        if entities_key in keys:
            file.add_note(f"The entities are those of doc.ents and doc.spans[{entities_key!r}]")
            keys.remove(entities_key)
        elif keys:
            remedy = f"Put the entities in doc.spans[{ENTITIES_KEY!r}]."
            raise file.create_error(None, f"it has the span groups {quote_value(keys)}. {remedy}")
        for doc in docs:
            if (has_ents := doc.has_annotation("ENT_IOB")) or entities_key in doc.spans:
                unknown = [token.i for token in doc if has_ents and not token.ent_iob]
                set_nested_entities(doc, [*doc.spans.get(entities_key, ()), *doc.ents], unknown)
    for key in keys:
        file.add_note(f"doc.spans[{key!r}] is kept, but not learned")
    return docs
