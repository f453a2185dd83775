"""A linear tagger on a frozen encoder, which is cheap enough for simulations on a CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np
import spacy
import torch
from numpy.typing import NDArray
from spacy.attrs import IS_DIGIT, IS_LOWER, IS_TITLE, IS_UPPER
from spacy.tokens import Doc

from conll_ner.corpus.articles import Article
from conll_ner.files import compute_digest, stage_output
from conll_ner.runtime.batching.doc_batch import DocBatch
from conll_ner.runtime.decoding.decoder import Decoder
from conll_ner.runtime.decoding.tag_scheme import TagScheme

_BATCH_TOKENS, _MIN_STEPS, _MIN_EPOCHS = 256, 300, 4
_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 0.1


class EncodedSplit:
    """The Docs, gold tags and frozen token vectors of `articles`, each of one sentence."""

    def __init__(
        self, articles: list[Article], scheme: TagScheme, encoder: str, cache_directory: Path
    ) -> None:
        nlp, sentences = spacy.blank("en"), [sentence for (sentence,) in articles]
        self.batch = DocBatch(Doc(nlp.vocab, sentence.words) for sentence in sentences)
        path = (
            cache_directory / f"{compute_digest(encoder, repr([s.words for s in sentences]))}.npy"
        )
        if not path.exists():
            model = {"@architectures": "conll_ner.Encoder.v1", "name": encoder}
            pipe = nlp.add_pipe("conll_ner_encoder", config={"model": model})
            nlp.initialize()
            with stage_output(path) as staged, staged.open("wb") as file:
                np.save(file, np.concatenate(pipe.model.predict(self.batch.docs)))  # type: ignore[attr-defined]
        shapes = self.batch.get_columns(IS_TITLE, IS_UPPER, IS_LOWER, IS_DIGIT).T
        vectors = np.hstack([np.load(path), 2 * shapes], dtype=np.float32)
        # The last row is zero, for the neighbor that the first and last token of a text lack.
        self._vectors = torch.from_numpy(np.pad(vectors, ((0, 1), (0, 0))))
        self._contexts = torch.arange(len(vectors))[:, None] + torch.arange(-1, 2)
        self._contexts[self.batch.offsets[:-1], 0] = -1
        self._contexts[torch.tensor(self.batch.offsets[1:]) - 1, 2] = -1
        self.entities = {
            span.shift(offset)
            for sentence, offset in zip(sentences, self.batch.offsets, strict=False)
            for span in sentence.entities or ()
        }
        self.tags = torch.from_numpy(scheme.encode(self.entities, len(vectors)))

    def get_features(self, tokens: torch.Tensor) -> torch.Tensor:
        """Return the vectors of `tokens` and of their two neighbors, concatenated."""
        return self._vectors[self._contexts[tokens]].flatten(1)


@dataclass
class Probe:
    """A `TagPredictor` for the Docs of `pool`."""

    scheme: TagScheme
    pool: EncodedSplit
    layer: torch.nn.Linear

    @property
    def labels(self) -> tuple[str, ...]:
        return self.scheme.labels

    @property
    def tags(self) -> tuple[str, ...]:
        return self.scheme.tags

    def predict_tag_probabilities(self, docs: Sequence[Doc]) -> NDArray[np.float32]:
        """Return the probabilities of the tags in `docs`, which must be all Docs of the pool."""
        return self._predict_scores(self.pool).softmax(dim=1).numpy()

    def compute_f1(self, split: EncodedSplit) -> float:
        """Return the entity F1 on `split`, as a fraction."""
        decoder = Decoder(self.scheme, self.scheme.transitions)
        starts, ends, label_ids, _ = decoder.decode(
            split.batch, self._predict_scores(split).numpy()
        )
        predicted = {
            (*row, self.labels[i]) for *row, i in zip(starts, ends, label_ids, strict=True)
        }
        return 2 * len(predicted & split.entities) / (len(predicted) + len(split.entities))

    def _predict_scores(self, split: EncodedSplit) -> torch.Tensor:
        blocks = torch.arange(len(split.tags)).split(_BATCH_TOKENS)
        with torch.no_grad():
            return torch.cat([self.layer(split.get_features(block)) for block in blocks])


def train_probe(scheme: TagScheme, pool: EncodedSplit, indices: list[int], seed: int) -> Probe:
    """Return a probe that is trained on the texts `indices` of `pool`."""
    torch.manual_seed(seed)
    offsets = pool.batch.offsets
    tokens = torch.cat([torch.arange(offsets[index], offsets[index + 1]) for index in indices])
    epoch_count = max(_MIN_EPOCHS, ceil(_MIN_STEPS * _BATCH_TOKENS / len(tokens)))
    order = torch.cat([tokens[torch.randperm(len(tokens))] for _ in range(epoch_count)])
    batches = order.split(_BATCH_TOKENS)
    layer = torch.nn.Linear(pool.get_features(tokens[:1]).shape[1], len(scheme.tags))
    optimizer = torch.optim.AdamW(
        layer.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for batch in batches:
        scores = layer(pool.get_features(batch))
        torch.nn.functional.cross_entropy(scores, pool.tags[batch]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return Probe(scheme, pool, layer)
