"""Teachers: trained pipelines that write training targets into Docs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import spacy
import torch
from spacy.language import Language
from spacy.tokens import Doc
from spacy.ty import ListenedToComponent

from ..corpus.docs import mark_sentences
from ..device import move_pipeline
from ..files import compute_digest
from ..pipelines import load_pipeline
from ..runtime.batching.doc_batch import DocBatch
from ..runtime.components.protocols import TagPredictor
from ..runtime.errors import UserError
from ..runtime.soft_tags import SOFT_TAGS_KEY, SoftTags
from ..runtime.tokenizer import configure_tokenizer
from ..training.recipe import describe_encoder
from .bilou import to_bilou
from .projection import mark_line_starts, project_annotations, project_sentence_starts

HEAD_NAMES = ("tagger", "morphologizer", "chunker", "ner", "senter")  # in pipeline order


class Teacher(Protocol):
    """A source of training targets for unlabeled text."""

    nlp: Language  # tokenizes the text
    pipelines: list[Language]
    labels: dict[str, list[str]]  # by head name; empty where only the predictions will tell
    descriptions: list[str]  # of each pipeline, for the model card
    fingerprint: str  # a hash of the pipelines' files, for the names of cached labels

    def annotate(self, docs: list[Doc]) -> None:
        """Write the targets into `docs`: hard labels and, if there are any, soft tags."""


class SoftLabelTeacher:
    """Averages tag probabilities over `pipelines`, by name. Each head needs only one of them.

    The span tags are BILOU. With `keep_scheme`, they are those of an imported pipeline's head.
    """

    def __init__(self, pipelines: Mapping[str, Language], *, keep_scheme: bool = False) -> None:
        self._keep_scheme = keep_scheme
        self.pipelines = list(pipelines.values())
        self._decoders: dict[str, Any] = {}
        self.nlp = self.pipelines[0]
        self.labels: dict[str, list[str]] = {}
        for name, nlp in pipelines.items():
            for head_name, head in get_heads(nlp).items():
                if head_name not in self.labels:
                    self.labels[head_name] = list(head.labels)
                    self._decoders[head_name] = _build_decoder(head_name, head, keep_scheme)
                if list(head.labels) != (expected := self.labels[head_name]):
                    raise UserError(
                        f"The {head_name} of --teacher {name} has the labels "
                        f"{', '.join(head.labels)}, but the first one has {', '.join(expected)}. "
                        "Use teachers with the same labels."
                    )
        self.descriptions = [describe_encoder(nlp.config) for nlp in self.pipelines]
        self.fingerprint = compute_digest(*(nlp.path or "" for nlp in self.pipelines))

    def annotate(self, docs: list[Doc]) -> None:
        self.set_annotations(docs, self.predict_probabilities(docs))

    def predict_probabilities(self, docs: list[Doc]) -> SoftTags:
        """Return each head's mean probabilities for `docs`, shape (token_count, tag_count)."""
        tables: dict[str, list[Any]] = {name: [] for name in self.labels}
        for nlp in self.pipelines:
            # Only the encoders run, because a ruler's entities have no probabilities.
            disabled = [n for n, pipe in nlp.pipeline if not isinstance(pipe, ListenedToComponent)]
            list(nlp.pipe(docs, disable=disabled))
            for name, head in get_heads(nlp).items():
                table = head.predict_tag_probabilities(docs)
                tables[name].append(table if self._keep_scheme else to_bilou(head, docs, table))
        return {name: np.mean(head_tables, axis=0) for name, head_tables in tables.items()}

    def set_annotations(self, docs: list[Doc], probabilities: SoftTags) -> None:
        """Store `probabilities` and their best tags in `docs`. Existing entities are kept."""
        for name in sorted(self._decoders, key=HEAD_NAMES.index):
            decoder, table = self._decoders[name], probabilities[name]
            decoder.set_annotations(docs, decoder.decode_scores(docs, np.log(table.clip(1e-12))))
            for doc, rows in zip(docs, DocBatch(docs).split_by_doc(table), strict=True):
                doc.user_data.setdefault(SOFT_TAGS_KEY, {})[name] = rows.astype(np.float16)


class HardLabelTeacher:
    """Copies the annotations of any spaCy `pipeline`.

    The pipeline may tokenize differently or merge tokens, so it reads the raw text, and its
    annotations are projected by character offsets onto the tokens that the student will see.
    """

    def __init__(self, pipeline: Language) -> None:
        self.pipelines = [pipeline]
        self.nlp = configure_tokenizer(spacy.blank(pipeline.meta["lang"]))
        # A custom pipe declares no labels, so they are collected from the predictions.
        self.labels: dict[str, list[str]] = {name: [] for name in HEAD_NAMES if name != "senter"}
        metas = map(pipeline.get_pipe_meta, pipeline.pipe_names)
        if any("token.is_sent_start" in meta.assigns for meta in metas):
            self.labels["senter"] = list(create_head("senter").labels)
        self.descriptions = [f"{pipeline.lang}_{pipeline.meta['name']}"]
        self.fingerprint = compute_digest("all hard labels", pipeline.path or "")

    def annotate(self, docs: list[Doc]) -> None:
        (pipeline,), has_sentences = self.pipelines, "senter" in self.labels
        with pipeline.memory_zone():
            inputs = [pipeline.make_doc(doc.text) for doc in docs]
            if has_sentences:
                for doc, tokenized in zip(docs, inputs, strict=True):
                    mark_line_starts(doc, tokenized)
            for doc, predicted in zip(docs, pipeline.pipe(inputs), strict=True):
                project_annotations(predicted, doc)
                if has_sentences:
                    project_sentence_starts(predicted, doc)


def load_teacher(names: Sequence[str], device: torch.device) -> Teacher:
    """Load the pipelines `names` as one teacher, with their conll-ner encoders on `device`."""
    pipelines = {name: load_pipeline(name) for name in names}
    for name, nlp in pipelines.items():
        move_pipeline(nlp, device)
        if "ner" in get_heads(nlp):
            continue
        if len(pipelines) > 1:
            raise UserError(
                f"--teacher {name} has no conll-ner 'ner' pipe, so it has no probabilities to "
                "average. Use it as the only teacher."
            )
        return HardLabelTeacher(nlp)
    return SoftLabelTeacher(pipelines)


def label_texts(teacher: Teacher, texts: Iterable[str]) -> list[Doc]:
    """Return a Doc for each of `texts`, with the targets of `teacher` and sentence starts."""
    docs = [teacher.nlp.make_doc(text) for text in texts]
    teacher.annotate(docs)
    if "senter" not in teacher.labels:
        for doc in docs:
            mark_sentences(doc)
    return docs


def get_heads(nlp: Language) -> dict[str, TagPredictor]:
    """Return the conll-ner pipes of `nlp` that predict tags, by name."""
    pipes: list[tuple[str, Any]] = nlp.pipeline
    return {n: pipe for n, pipe in pipes if n in HEAD_NAMES and isinstance(pipe, TagPredictor)}


def create_head(name: str) -> Any:
    """Return an untrained pipe of the kind `name`, which can read and write annotations."""
    settings = {"universal_pos": False} if name == "tagger" else {}
    return spacy.blank("xx").create_pipe(f"conll_ner_{name}", name, config=settings)


def _build_decoder(name: str, head: Any, keep_scheme: bool) -> Any:
    """Return a pipe with the labels of `head` and no CRF, whose marginals include transitions."""
    decoder = create_head(name)
    decoder.cfg = head.cfg if keep_scheme else head.cfg | {"scheme": "BILOU"}
    return decoder
