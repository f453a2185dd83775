"""Adapts a config to nested entities."""

from copy import deepcopy

from thinc.api import Config

from ..runtime.annotations import ENTITIES_KEY
from ..runtime.errors import UserError

NESTED_SETTING = "components.ner.nested"


def enable_nesting(config: Config) -> None:
    """Replace a tag head in `config`, which gives each token one tag, by a nested span head."""
    components = config["components"]
    ner = components.get("ner", {})
    if ner.get("factory") == "conll_ner_ner":
        model = ner.get("model", {})
        for pipe in components.values():
            if pipe.get("model") == "${components.ner.model}":
                pipe["model"] = deepcopy(model)
        tok2vec = model.get("tok2vec", {"@architectures": "conll_ner.EncoderListener.v1"})
        ner["factory"] = "conll_ner_span_ner"
        ner["model"] = {"@architectures": "conll_ner.SpanHead.v1", "tok2vec": tok2vec}
    if ner.get("factory") != "conll_ner_span_ner":
        raise UserError("--nested true requires conll-ner's 'ner' pipe. Use --config spans.")
    ner["nested"] = True


def set_nested_score_weights(config: Config) -> None:
    """If `config` is nested, select the best step on all entities, not only the outer ones."""
    if config["components"].get("ner", {}).get("nested"):
        weights = config["training"].setdefault("score_weights", {})
        weights.update({"ents_f": 0.0, f"spans_{ENTITIES_KEY}_f": 1.0} | weights)
