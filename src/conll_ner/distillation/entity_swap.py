"""Augmentation that replaces entities by other names with the same label."""

import random
from collections.abc import Iterable, Mapping, Sequence

from spacy.language import Language
from spacy.tokens import Doc, Span, Token
from spacy.training import Example

from ..training.words import Word, make_example, read_sentences, to_inside_tag

Names = Mapping[str, Sequence[Sequence[str]]]  # by label, as `serialize_name` returns them


def serialize_name(tokens: Iterable[Token]) -> tuple[str, ...]:
    """Return the texts of `tokens`, each but the last with its trailing space."""
    *leading, last = tokens
    return (*(token.text_with_ws for token in leading), last.text)


class NameSampler:
    """Draws a name with an entity's label and form, so that `today` never replaces `1990`."""

    def __init__(self, names: Names) -> None:
        self._names: dict[tuple[str, bool, bool], list[Sequence[str]]] = {}
        for label, label_names in names.items():
            for name in label_names:
                self._names.setdefault(_get_form(label, "".join(name)), []).append(name)

    def draw_name(self, entity: Span) -> Sequence[str]:
        """Return a replacement for `entity`, which is empty if there is none."""
        return random.choice(self._names.get(_get_form(entity.label_, entity.text), [()]))


def _get_form(label: str, text: str) -> tuple[str, bool, bool]:
    return label, text.islower(), any(map(str.isdigit, text))


def swap_entities(nlp: Language, doc: Doc, names: NameSampler, probability: float) -> Example:
    """Replace each distinct entity of `doc` by one of `names`, with `probability`.

    All mentions of an entity get the same replacement. Uses Python's `random`.
    """
    replacements: dict[tuple[str, str], Sequence[str]] = {}
    for entity in sorted(doc.ents, key=len, reverse=True):
        label = entity.label_
        if (entity.text.lower(), label) not in replacements:
            name = names.draw_name(entity) if random.random() < probability else ()
            replacements[entity.text.lower(), label] = name
            # A short form such as `Okafor` follows its full form, `Maria Okafor`.
            replacements.setdefault((entity[-1].lower_, label), name[-1:])
            replacements.setdefault((entity[0].lower_, label), name[:1])
    sentences = read_sentences(doc)
    words = [word for sentence in sentences for word in sentence]
    new_words = [[word] for word in words]  # for each token of `doc`
    for entity in doc.ents:
        if name := replacements.get((entity.text.lower(), entity.label_), ()):
            new_words[entity.start : entity.end] = [[] for _ in entity]
            new_words[entity.start] = _build_name_words(words[entity.start : entity.end], name)
    sentences = [[new for old in s for new in new_words[old.source_index]] for s in sentences]
    example = make_example(nlp, sentences, doc)
    example.reference.has_unknown_spaces = doc.has_unknown_spaces
    return example


def _build_name_words(replaced: list[Word], name: Sequence[str]) -> list[Word]:
    """Return `name` with the entity and chunk tags of `replaced`, but no soft tags or POS tags."""
    entity, chunk = replaced[0].entity, replaced[0].chunk
    words = []
    for text_with_space in name:
        text = text_with_space.removesuffix(" ") or text_with_space
        words.append(Word(text, text != text_with_space, entity, chunk))
        entity, chunk = to_inside_tag(entity), to_inside_tag(chunk)
    return [*words[:-1], words[-1]._replace(space=replaced[-1].space)]
