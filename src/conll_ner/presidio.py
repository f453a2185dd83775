"""An NLP engine for Microsoft Presidio. It needs the package `presidio-analyzer`."""

from collections.abc import Generator
from typing import Any

from presidio_analyzer.nlp_engine import (
    NerModelConfiguration,
    NlpArtifacts,
    NlpEngineProvider,
    SpacyNlpEngine,
)
from spacy.language import Language

from .runtime.confidence import get_score
from .runtime.errors import UserError


class ScoredNlpEngine(SpacyNlpEngine):
    """Gives Presidio each entity's `ent._.score`, where its own engine gives a constant.

    `ner_model_configuration` defaults to the label mapping of a plain `AnalyzerEngine()`.
    """

    def __init__(
        self, nlp: Language, ner_model_configuration: NerModelConfiguration | None = None
    ) -> None:
        if not any("token.lemma" in nlp.get_pipe_meta(name).assigns for name in nlp.pipe_names):
            raise UserError(
                "This pipeline sets no lemmas. Presidio finds context words such as 'account' by "
                'their lemmas, and would miss account numbers. Use conll_ner.load("web") with its '
                "lemmatizer enabled."
            )
        configuration = ner_model_configuration or NerModelConfiguration.from_dict(
            NlpEngineProvider().nlp_configuration["ner_model_configuration"]
        )
        # With a default of 1, the score from the base class is the configuration's multiplier.
        super().__init__(
            [{"lang_code": nlp.lang, "model_name": nlp.meta["name"]}],
            configuration.model_copy(update={"default_score": 1.0}),
        )
        self._default_score = configuration.default_score
        self.nlp = {nlp.lang: nlp}

    def load(self) -> None:
        """Do nothing: the pipeline is loaded, and the base class would try to download it."""

    def process_text(self, text: str, language: str) -> NlpArtifacts:
        """Return the annotations of `text`."""
        return self._apply_scores(super().process_text(text, language))

    def process_batch(self, *arguments: Any, **options: Any) -> Generator[Any]:
        """Yield each text with its annotations and, with `as_tuples`, its context."""
        for text, artifacts, *context in super().process_batch(*arguments, **options):
            yield text, self._apply_scores(artifacts), *context

    def _apply_scores(self, artifacts: NlpArtifacts) -> NlpArtifacts:
        # Presidio has renamed the labels of `artifacts.entities`, and a score belongs to its label.
        scores = {entity.start: get_score(entity) for entity in artifacts.tokens.ents}
        artifacts.scores = [
            multiplier * (self._default_score if (score := scores[entity.start]) is None else score)
            for entity, multiplier in zip(artifacts.entities, artifacts.scores, strict=True)
        ]
        return artifacts
