"""The `morphologizer` pipe: `token.pos_` and `token.morph`."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import MORPH, POS
from spacy.language import Language
from spacy.morphology import Morphology
from spacy.parts_of_speech import IDS as POS_IDS
from spacy.strings import get_string_id
from spacy.tokens import Doc
from spacy.training import Example

from ..batching.doc_batch import DocBatch
from ..decoding.decoder import Scores
from ..errors import UserError
from .head import Head, Scorer
from .tagging import TaggingPipe
from .token_labels import (
    align_gold_tags,
    decode_label_indices,
    fill_attributes,
    require_no_crf,
    score_token_attributes,
)

_POS_FIELD = "POS"
_BLANK_LABELS = ("POS=SYM", "POS=SPACE")  # for markup and for white space
_NO_FEATURES = "_"
_NO_FEATURES_ID = np.uint64(get_string_id(_NO_FEATURES))


def make_morphologizer(
    nlp: Language, name: str, model: Head, scorer: Scorer | None, loss_weight: float
) -> "MorphologyTagger":
    """Create the pipe of the factory `conll_ner_morphologizer`."""
    require_no_crf(model, name)
    return MorphologyTagger(nlp.vocab, model, name, scorer, loss_weight)


class MorphologyTagger(TaggingPipe):
    """Its labels are spaCy's, such as `Number=Sing|POS=NOUN`. It keeps the values that are set."""

    no_labels_message = (
        "The training data has no Universal POS tags and no morphological features. Use a corpus "
        "that has them, or remove the morphologizer from the pipeline."
    )

    def add_label(self, label: str) -> int:
        features = Morphology.feats_to_dict(label)
        if features.get(_POS_FIELD, "") not in POS_IDS:
            raise UserError(f"The label {label} of '{self.name}' has no valid Universal POS tag.")
        return super().add_label(_format_features(features))

    def decode_scores(self, docs: Sequence[Doc], scores: Scores) -> list[NDArray[np.intp]]:
        return decode_label_indices(docs, scores)

    def set_annotations(self, docs: Iterable[Doc], scores: list[NDArray[np.intp]]) -> None:
        """Set the POS and the features of the labels in `scores`, where `docs` have none."""
        features, ids = _parse_labels((*self.labels, *_BLANK_LABELS))
        for doc, indices in zip(docs, scores, strict=True):
            for index in set(indices.tolist()):
                doc.vocab.morphology.add(features[index])
            fill_attributes(doc, [POS, MORPH], ids[indices])

    def get_gold_labels(self, reference: Doc) -> set[str]:
        batch, strings = DocBatch([reference]), reference.vocab.strings
        pairs = set(
            zip(*batch.get_columns(POS, MORPH)[:, batch.word_indices].tolist(), strict=True)
        )
        return {
            _format_features(
                Morphology.feats_to_dict(strings[morph])
                | ({_POS_FIELD: strings[pos]} if pos else {})
            )
            for pos, morph in pairs - {(0, 0)}
        }

    def get_gold_tags(self, example: Example) -> NDArray[np.intp]:
        pos, morph = DocBatch([example.reference]).get_columns(POS, MORPH)
        # A POS tag without features is a label. A token with neither gets the key 0, of no label.
        keys = pos + np.where((morph == 0) & (pos != 0), _NO_FEATURES_ID, morph)
        label_pos, label_morph = _parse_labels(self.labels).ids.T
        return align_gold_tags(example, keys, label_pos + label_morph)


class _ParsedLabels(NamedTuple):
    features: list[str]  # each label without its POS
    ids: NDArray[np.uint64]  # POS and MORPH, shape (label_count, 2)


@lru_cache(maxsize=32)
def _parse_labels(labels: tuple[str, ...]) -> _ParsedLabels:
    fields = [Morphology.feats_to_dict(label) for label in labels]
    pos_ids = [POS_IDS[each.pop(_POS_FIELD, "")] for each in fields]
    features = list(map(_format_features, fields))
    ids = list(zip(pos_ids, map(get_string_id, features), strict=True))
    return _ParsedLabels(features, np.array(ids, dtype=np.uint64))


def _format_features(features: dict[str, str]) -> str:
    return Morphology.dict_to_feats(features) or _NO_FEATURES


def make_morphology_scorer() -> Scorer:
    """Return the scorer of `pos_acc` and `morph_acc`."""
    return _score_morphology


def _score_morphology(examples: Iterable[Example], **options: Any) -> dict[str, Any]:
    return score_token_attributes(examples, "pos", "morph")
