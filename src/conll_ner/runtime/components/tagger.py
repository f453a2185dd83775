"""The `tagger` pipe: `token.tag_`, and `token.pos_` from it."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import ORTH, POS, TAG
from spacy.language import Language
from spacy.strings import get_string_id
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab

from ..batching.doc_batch import DocBatch
from ..decoding.decoder import Scores
from ..upos import SPACE_TAG, get_universal_tags
from .head import Head, Scorer
from .tagging import TaggingPipe
from .token_labels import (
    align_gold_tags,
    decode_label_indices,
    fill_attributes,
    require_no_crf,
    score_token_attributes,
)

# For markup and for white space. `SYM` is both a Penn Treebank tag and a Universal POS tag.
_BLANK_TAGS = ("SYM", SPACE_TAG)


def make_tagger(
    nlp: Language,
    name: str,
    model: Head,
    scorer: Scorer | None,
    loss_weight: float,
    universal_pos: bool,
) -> "PosTagger":
    """Create the pipe of the factory `conll_ner_tagger`."""
    require_no_crf(model, name)
    return PosTagger(nlp.vocab, model, name, scorer, loss_weight, universal_pos)


class PosTagger(TaggingPipe):
    """Like spaCy's tagger, it keeps the tags that a token already has."""

    no_labels_message = (
        "The training data has no POS tags. Use a corpus with a column of them, or disable the "
        "tagger with --vars.pos false."
    )

    def __init__(
        self,
        vocab: Vocab,
        model: Head,
        name: str,
        scorer: Scorer | None,
        loss_weight: float,
        universal_pos: bool,
    ) -> None:
        super().__init__(vocab, model, name, scorer, loss_weight)
        self.universal_pos = universal_pos

    def decode_scores(self, docs: Sequence[Doc], scores: Scores) -> list[NDArray[np.intp]]:
        return decode_label_indices(docs, scores)

    def set_annotations(self, docs: Iterable[Doc], scores: list[NDArray[np.intp]]) -> None:
        """Set the tags in `scores`, and their Universal POS tags, where `docs` have none."""
        tags = (*self.labels, *_BLANK_TAGS)
        tag_ids = _get_string_ids(tags)
        for doc, indices in zip(docs, scores, strict=True):
            strings: Any = doc.vocab.strings
            for index in set(indices.tolist()):
                # A tag first stored inside `memory_zone` must outlive it.
                strings.add(tags[index], allow_transient=False)
            fill_attributes(doc, [TAG], tag_ids[indices, None])
            if self.universal_pos:
                self._set_universal_tags(doc)

    def _set_universal_tags(self, doc: Doc) -> None:
        get_string: Any = doc.vocab.strings.__getitem__
        words, tags = ([*map(get_string, doc.to_array(a).tolist())] for a in (ORTH, TAG))
        universal = get_universal_tags(words, tags, self.labels)
        pos_ids = np.fromiter(map(get_string_id, universal), np.uint64, len(doc))
        fill_attributes(doc, [POS], pos_ids[:, None])

    def get_gold_labels(self, reference: Doc) -> set[str]:
        tags = set(reference.to_array(TAG)[DocBatch([reference]).word_indices].tolist())
        return {reference.vocab.strings[tag] for tag in tags if tag}

    def get_gold_tags(self, example: Example) -> NDArray[np.intp]:
        tags: Any = example.reference.to_array(TAG)
        return align_gold_tags(example, tags, _get_string_ids(self.labels))


@lru_cache(maxsize=32)
def _get_string_ids(tags: tuple[str, ...]) -> NDArray[np.uint64]:
    return np.array([get_string_id(tag) for tag in tags], dtype=np.uint64)


def make_tag_scorer() -> Scorer:
    """Return the scorer of `tag_acc` and `pos_acc`."""
    return _score_tags


def _score_tags(examples: Iterable[Example], **options: Any) -> dict[str, Any]:
    return score_token_attributes(examples, "tag", "pos")
