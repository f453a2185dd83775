"""Registers the runtime with spaCy, which imports this module through an entry point."""

from typing import Any

from packaging.version import Version
from spacy.language import Language
from spacy.util import registry

from .components.answerer import make_answerer
from .components.chunker import make_chunk_scorer, make_chunker
from .components.encoder import make_encoder
from .components.entities import make_ner_scorer
from .components.lemmatizer import make_lemma_scorer, make_lemmatizer
from .components.morphologizer import make_morphologizer, make_morphology_scorer
from .components.ner import make_ner
from .components.open_ner import OPEN_NER_DEFAULTS, OpenNer, make_open_ner_scorer
from .components.senter import make_sentence_scorer, make_senter
from .components.span_ner import make_span_ner, make_span_ner_scorer
from .components.tagger import make_tag_scorer, make_tagger
from .heads.luke import build_luke_head
from .heads.spans import build_span_head
from .heads.tags import build_tag_head
from .models.curated import build_curated
from .models.encoder import build_bilstm, build_encoder, build_luke
from .models.listener import build_listener
from .optimizer import build_optimizer
from .tokenizer import RULE_BASED_NAME, SEGMENTER_NAME, build_segmenter, build_tokenizer
from .version import __version__

_VERSION_KEY = "conll_ner.runtime_version"
_ENTS = ["doc.ents", "token.ent_iob", "token.ent_type"]


def register() -> None:
    """Register this copy of the runtime unless a newer one is, which reads all older formats."""
    if _VERSION_KEY in registry.misc and registry.misc.get(_VERSION_KEY)() >= Version(__version__):
        return
    registry.misc.register(_VERSION_KEY, func=lambda: Version(__version__))
    registry.architectures.register("conll_ner.Encoder.v1", func=build_encoder)
    registry.architectures.register("conll_ner.BiLSTM.v1", func=build_bilstm)
    registry.architectures.register("conll_ner.Luke.v1", func=build_luke)
    registry.architectures.register("conll_ner.LukeHead.v1", func=build_luke_head)
    registry.architectures.register("conll_ner.EncoderListener.v1", func=build_listener)
    registry.architectures.register("conll_ner.TagHead.v1", func=build_tag_head)
    registry.architectures.register("conll_ner.SpanHead.v1", func=build_span_head)
    registry.architectures.register("conll_ner.Curated.v1", func=build_curated)
    registry.tokenizers.register(RULE_BASED_NAME, func=build_tokenizer)
    registry.tokenizers.register(SEGMENTER_NAME, func=build_segmenter)
    registry.optimizers("conll_ner.AdamW.v1")(build_optimizer)
    registry.scorers.register("conll_ner.ner_scorer.v1", func=make_ner_scorer)
    registry.scorers.register("conll_ner.span_ner_scorer.v1", func=make_span_ner_scorer)
    registry.scorers.register("conll_ner.tag_scorer.v1", func=make_tag_scorer)
    registry.scorers.register("conll_ner.chunk_scorer.v1", func=make_chunk_scorer)
    registry.scorers.register("conll_ner.morphology_scorer.v1", func=make_morphology_scorer)
    registry.scorers.register("conll_ner.sentence_scorer.v1", func=make_sentence_scorer)
    registry.scorers.register("conll_ner.lemma_scorer.v1", func=make_lemma_scorer)
    registry.scorers.register("conll_ner.open_ner_scorer.v1", func=make_open_ner_scorer)
    _register_factory(
        "open_ner",
        OpenNer,
        OPEN_NER_DEFAULTS | {"scorer": {"@scorers": "conll_ner.open_ner_scorer.v1"}},
        prefix="",
        assigns=["doc.spans"],
        default_score_weights=_get_span_weights("spans_open_ner"),
    )
    _register_factory(
        "answerer",
        make_answerer,
        {"model": "auto", "window": 512, "threads": 0, "int8": True},
        prefix="",
    )
    _register_factory(
        "encoder", make_encoder, {"model": {"@architectures": "conll_ner.Encoder.v1"}}
    )
    _register_factory(
        "ner",
        make_ner,
        _build_head_config("conll_ner.ner_scorer.v1") | {"threshold": 0.0, "consistency": 0.0},
        assigns=_ENTS,
        default_score_weights=_get_span_weights("ents"),
    )
    _register_factory(
        "span_ner",
        make_span_ner,
        _build_head_config("conll_ner.span_ner_scorer.v1", "conll_ner.SpanHead.v1")
        | {"threshold": 0.0, "nested": False},
        assigns=[*_ENTS, "doc.spans"],
        default_score_weights=_get_span_weights("ents"),
    )
    _register_factory(
        "tagger",
        make_tagger,
        _build_head_config("conll_ner.tag_scorer.v1") | {"universal_pos": True},
        assigns=["token.tag", "token.pos"],
        default_score_weights={"tag_acc": 1.0, "pos_acc": 0.0},
    )
    _register_factory(
        "chunker",
        make_chunker,
        _build_head_config("conll_ner.chunk_scorer.v1") | {"root": "last_noun"},
        assigns=["doc.spans"],
        default_score_weights=_get_span_weights("spans_chunks"),
    )
    _register_factory(
        "morphologizer",
        make_morphologizer,
        _build_head_config("conll_ner.morphology_scorer.v1"),
        assigns=["token.pos", "token.morph"],
        default_score_weights={"pos_acc": 0.5, "morph_acc": 0.5},
    )
    _register_factory(
        "senter",
        make_senter,
        _build_head_config("conll_ner.sentence_scorer.v1"),
        assigns=["token.is_sent_start", "doc.sents"],
        default_score_weights={"sents_f": 1.0, "sents_p": 0.0, "sents_r": 0.0},
    )
    _register_factory(
        "lemmatizer",
        make_lemmatizer,
        {"scorer": {"@scorers": "conll_ner.lemma_scorer.v1"}},
        assigns=["token.lemma"],
        requires=["token.pos"],
        default_score_weights={"lemma_acc": 0.0},
    )


def _register_factory(
    name: str, make: Any, config: dict[str, Any], prefix: str = "conll_ner_", **meta: Any
) -> None:
    # Language.factory refuses to replace another copy's function, so register ours first.
    registry.factories.register(prefix + name, func=make)
    Language.factory(prefix + name, func=make, default_config=config, **meta)


def _build_head_config(scorer: str, head: str = "conll_ner.TagHead.v1") -> dict[str, Any]:
    model = {"@architectures": head, "tok2vec": {"@architectures": "conll_ner.EncoderListener.v1"}}
    return {"model": model, "scorer": {"@scorers": scorer}, "loss_weight": 1.0}


def _get_span_weights(name: str) -> dict[str, float | None]:
    return {f"{name}_f": 1.0, f"{name}_p": 0.0, f"{name}_r": 0.0, f"{name}_per_type": None}


register()
