"""Builds a pipeline from a token classifier, chooses its settings and exports it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast
from zlib import crc32

from spacy.language import Language

from ..export.pipeline import Criterion, export_encoders
from ..runtime.batching.doc_batch import DocBatch
from ..runtime.decoding.tag_scheme import SchemeName
from ..runtime.errors import UserError
from ..runtime.networks.transformer import Transformer
from ..training.calibrate import calibrate_pipe
from . import checks
from .checks import CheckData, Int8Check
from .classifier import Classifier
from .spacing import Spacing, apply_spacing, list_spacings
from .tags import TagSet, uses_iob1

PrintMessage = Callable[[str], None]

# Most token classifiers are trained on sentences. In windows of 512 subwords, bert-base-NER
# loses 3 F1 on CoNLL-2003's dev articles.
_WINDOW_LENGTHS = (128, 64, 512)
_MAX_SEARCH_TOKENS = 8000
_MIN_F1_GAIN = 0.005  # for a setting to replace the default


@dataclass(frozen=True)
class Settings:
    """The options of `conll-ner import`. None is chosen automatically."""

    lang: str | None = None
    tag_names: tuple[str, ...] = ()
    scheme: SchemeName | None = None
    window: int | None = None
    spacing: Spacing | None = None
    int8: bool = True


class PipelineBuilder:
    """Adds `classifier` to the blank pipeline `nlp`, as an `encoder` and an `ner` pipe."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        classifier: Classifier,
        tag_set: TagSet,
        print_message: PrintMessage,
    ) -> None:
        self.nlp, self._classifier, self._print_message = nlp, classifier, print_message
        self.spacing: Spacing = "text"
        nlp.config["model"] = {"encoder": name}
        nlp.meta["name"] = re.sub(r"[\W_]+", "_", name.rpartition("/")[2].lower()).strip("_")
        config = {"model": {"name": name}}
        self._encoder = cast(Any, nlp.add_pipe("conll_ner_encoder", "encoder", config=config))
        self._ner = cast(Any, nlp.add_pipe("conll_ner_ner", "ner"))
        padding_id = classifier.tokenizer.padding_id
        self._network = Transformer(classifier.encoder, padding_id, False, mixed_precision=False)
        self._encoder.shim.initialize(classifier.tokenizer, self._network)
        self._encoder.shim.fingerprint = crc32(classifier.weight.tobytes())
        self._encoder.model.set_dim("nO", self._network.width)
        self._initialize_head(tag_set)

    def _initialize_head(self, tag_set: TagSet) -> None:
        ner, listener = self._ner, self._ner.model.get_ref("tok2vec")
        # As if each label had one training entity, which did not cross a table cell.
        crossings = {label: [0, 1] for label in tag_set.labels}
        ner.cfg.update(scheme=tag_set.scheme_name, join_attached=True, layout_crossings=crossings)
        listener.set_dim("nO", self._network.width)
        ner.initialize(list, labels=tag_set.labels)
        listener.record_encoder(self._encoder.model)
        parameters = tag_set.convert_classifier(self._classifier.weight, self._classifier.bias)
        for name, value in zip(("W", "b"), parameters, strict=True):
            ner.model.get_ref("output").set_param(name, ner.model.ops.asarray(value))

    def choose_settings(self, settings: Settings, data: CheckData) -> None:
        """Apply `settings`. Those that are None get their default, or the best value on `data`."""
        max_length, data = self._classifier.max_length, data.select_tokens(_MAX_SEARCH_TOKENS)
        if settings.window and settings.window > max_length + 2:
            raise UserError(f"--window {settings.window} exceeds its {max_length + 2} positions.")
        lengths = [settings.window] if settings.window else _WINDOW_LENGTHS
        windows = list(dict.fromkeys(min(length, max_length) for length in lengths))
        spacings = list_spacings(self._classifier.tokenizer, self.nlp.lang or "")
        if settings.spacing and settings.spacing not in spacings:
            raise UserError(f"its tokenizer allows only --spacing {' or '.join(spacings)}.")
        spacings = [settings.spacing] if settings.spacing else spacings
        self._set_window(windows[0])
        self._set_spacing(spacings[0])
        self._choose_scheme(settings.scheme, data)
        if data.labels:
            self._ner.add_crossings(self._ner.measure_crossings(data.make_examples(self.nlp)))
            f1 = self._search("spacing", spacings, self._set_spacing, data, None)
            self._search("window", windows, self._set_window, data, f1)
        window = self._encoder.model.attrs["window"]
        self._print_message(
            f"Labels: {', '.join(self._ner.labels)}. Tag scheme: {self._ner.cfg['scheme']}. "
            f"Window: {window} subwords. Spacing: {self.spacing}."
        )

    def _choose_scheme(self, requested: SchemeName | None, data: CheckData) -> None:
        cfg = self._ner.cfg
        if requested and cfg["scheme"] not in ("IOB2", requested):
            raise UserError(f"its tags are {cfg['scheme']}, not {requested}. Omit --scheme.")
        if requested:
            cfg["scheme"] = requested
        elif cfg["scheme"] == "IOB2":
            examples = data.select_tokens(_MAX_SEARCH_TOKENS // 8).make_examples(self.nlp)
            docs = list(self._encoder.pipe(example.predicted for example in examples))
            if uses_iob1(self._ner.predict_tag_scores(docs)[DocBatch(docs).word_indices]):
                cfg["scheme"] = "IOB1"

    def _search[Value](
        self,
        name: str,
        values: list[Value],
        set_value: Callable[[Value], None],
        data: CheckData,
        default_f1: float | None,
    ) -> float | None:
        """Apply the best of `values`, and return its F1. The first, the default, is applied."""
        if len(values) == 1:
            return default_f1
        scores = [] if default_f1 is None else [default_f1]
        for value in values[len(scores) :]:
            set_value(value)
            scores.append(data.compute_scores(data.predict(self.nlp))["ents_f"] or 0)
        rows = (f"{value}: {100 * f1:.2f}" for value, f1 in zip(values, scores, strict=True))
        self._print_message(f"Dev F1 by {name}: {', '.join(rows)}.")
        index = scores.index(max(scores)) if max(scores) >= scores[0] + _MIN_F1_GAIN else 0
        set_value(values[index])
        return scores[index]

    def _set_window(self, length: int) -> None:
        self._encoder.model.attrs["window"] = length
        self.nlp.get_pipe_config("encoder")["model"]["window"] = length

    def _set_spacing(self, spacing: Spacing) -> None:
        self.spacing = spacing
        tokenizer = apply_spacing(self._classifier.tokenizer, spacing)
        self._encoder.shim.initialize(tokenizer, self._network)

    def export(self, data: CheckData, float_reason: str | None) -> None:
        """Export to ONNX, in int8 if that agrees on `data` and there is no `float_reason`."""
        check = Int8Check(self.nlp, data)
        criterion = Criterion(dict, {}) if float_reason else check.criterion
        (message,) = export_encoders(self.nlp, data.make_examples(self.nlp), criterion)
        if not (artifact := self._encoder.shim.export):
            raise UserError(f"it cannot run without torch. {message}")
        entity_count = len(check.expected or ())
        text = f"{entity_count:,} entities in the {'dev data' if data.labels else 'built-in text'}"
        if artifact.int8_weights:
            # The float32 weights would make the pipeline five times as large, and slow to load.
            self._encoder.shim.load_artifact(replace(artifact, float_weights=None))
            agreement = f"{100 * artifact.metadata['dev']['int8']['agreement']:.1f}"
            self._print_message(f"Precision: int8, with F1 {agreement} against float32 on {text}.")
            return
        if not float_reason and entity_count < checks.MIN_ENTITY_COUNT:
            float_reason = (
                f"{text} are too few to check int8 on. Give --dev with at least "
                f"{checks.MIN_ENTITY_COUNT} entities"
            )
        reason = float_reason or f"int8 did not agree closely enough on {text}"
        self._print_message(f"Precision: float32, because {reason}.")

    def calibrate(self, data: CheckData) -> None:
        """Fit the entity scores on the annotated `data`, and record its F1 in the meta."""
        labels = [] if len(data.labels) == len(self._ner.labels) else list(data.labels)
        calibrate_pipe(self.nlp, "ner", self._ner, data.make_examples(self.nlp), labels)
        scores = self.nlp.meta["performance"] = data.compute_scores(data.predict(self.nlp))
        token_count = sum(map(len, data.references))
        self._print_message(
            f"Calibrated the scores on {token_count:,} tokens. "
            f"Dev F1 on {', '.join(data.labels)}: {100 * (scores['ents_f'] or 0):.2f}."
        )
