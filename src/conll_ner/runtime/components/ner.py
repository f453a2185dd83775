"""The `ner` pipe on a tag head."""

from collections.abc import Sequence
from math import inf

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from ..annotations import ScoredSpan
from ..batching.doc_batch import DocBatch
from ..decoding.attached_spans import join_attached_spans
from ..decoding.consistency import add_mention_votes
from ..decoding.decoder import Scores
from ..errors import UserError
from .bilou import BilouPipe
from .entities import EntityPipe, align_entities
from .head import Head, Scorer
from .protocols import EntityPrediction


def make_ner(
    nlp: Language,
    name: str,
    model: Head,
    scorer: Scorer | None,
    threshold: float,
    loss_weight: float,
    consistency: float,
) -> "EntityTagger":
    """Create the pipe of the factory `conll_ner_ner`."""
    if not 0 <= consistency < inf:
        raise UserError(f"components.{name}.consistency is {consistency}. Set it to 0 or more.")
    pipe = EntityTagger(nlp.vocab, model, name, scorer, loss_weight, threshold)
    pipe.consistency = consistency
    return pipe


class EntityTagger(EntityPipe, BilouPipe):
    """Predicts entities as BILOU tags."""

    consistency = 0.0  # the `weight` of `add_mention_votes`

    def predict_entities(self, docs: Sequence[Doc]) -> EntityPrediction:
        return self._decode_entities(docs, self.predict_tag_scores(docs))

    def decode_scores(self, docs: Sequence[Doc], scores: Scores) -> list[list[ScoredSpan]]:
        return self.calibrate_entities(self._decode_entities(docs, scores))

    def _decode_entities(self, docs: Sequence[Doc], scores: Scores) -> EntityPrediction:
        batch = DocBatch(docs)
        if self.consistency:
            scores = add_mention_votes(batch, scores, self.scheme, self.consistency)
        decoded = self.decoder.decode(batch, scores, batch.get_entity_mask())
        if self.cfg.get("join_attached"):
            decoded = join_attached_spans(batch, decoded)
        return self.build_prediction(batch, decoded)

    def get_gold_tags(self, example: Example) -> NDArray[np.intp]:
        return self.encode_spans(example.predicted, *align_entities(example))
