"""The examples on which an import chooses its settings and checks int8."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from math import ceil
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.scorer import PRFScore, get_ner_prf
from spacy.tokens import Doc
from spacy.training import Example

from ..corpus.input_file import ReadOptions
from ..evaluation.data import GoldCorpus, make_example, read_gold
from ..export.pipeline import Criterion
from ..runtime.errors import UserError

MAX_DEV_TOKENS = 25_000  # the model reads them several times
MIN_AGREEMENT = 0.98  # the F1 of the entities in int8 against those in float32
MIN_ENTITY_COUNT = 50  # fewer cannot show that agreement
MAX_F1_LOSS = 0.003

_SAMPLE_FILE = Path(__file__).with_name("sample_text.toml")
_SAMPLE_ROUNDS = 14  # for one language. They give the 2,000 subwords that constant scales need.


@dataclass(frozen=True)
class CheckData:
    """Reference Docs, which are annotated for `labels`. The built-in text has no `labels`."""

    references: Sequence[Doc]
    labels: Sequence[str] = ()
    corpus: GoldCorpus | None = None

    def select_tokens(self, max_tokens: int) -> "CheckData":
        """Return evenly spaced Docs with about `max_tokens` tokens."""
        parts = [part for doc in self.references for part in _split_doc(doc, max_tokens // 10)]
        step = ceil(sum(map(len, parts)) / max_tokens)
        return self if step <= 1 else CheckData(parts[::step], self.labels, self.corpus)

    def make_examples(self, nlp: Language) -> list[Example]:
        """Return examples whose predicted Docs are new, and tokenized from raw text."""
        return [make_example(nlp, reference, "raw") for reference in self.references]

    def predict(self, nlp: Language) -> list[Example]:
        """Return examples with the predictions of `nlp`."""
        examples = self.make_examples(nlp)
        docs = nlp.pipe(example.predicted for example in examples)
        return [Example(doc, eg.reference) for doc, eg in zip(docs, examples, strict=True)]

    def compute_scores(self, examples: Sequence[Example]) -> dict[str, Any]:
        """Return spaCy's NER scores on `labels`. Other predicted entities are removed."""
        for example in examples:
            example.predicted.ents = [e for e in example.predicted.ents if e.label_ in self.labels]
        return dict(get_ner_prf(examples))


@dataclass
class Int8Check:
    """Compares each run of `nlp` on `data` with the first one, which is in float32."""

    nlp: Language
    data: CheckData
    expected: set[tuple[int, int, int, str]] | None = None  # the entities of the first run

    @property
    def criterion(self) -> Criterion:
        """The condition for `export_encoders`."""
        margins = {"agreement": 1 - MIN_AGREEMENT, "ents_f": MAX_F1_LOSS}
        return Criterion(self._compute_scores, margins)

    def _compute_scores(self) -> dict[str, float]:
        examples = self.data.predict(self.nlp)
        entities = ((i, e) for i, example in enumerate(examples) for e in example.predicted.ents)
        predicted = {(i, e.start, e.end, e.label_) for i, e in entities}
        if self.expected is None:
            self.expected = predicted
        if len(self.expected) < MIN_ENTITY_COUNT:
            return {}
        (agreement := PRFScore()).score_set(predicted, self.expected)
        f1 = self.data.compute_scores(examples)["ents_f"] if self.data.labels else 0
        return {"agreement": agreement.fscore, "ents_f": f1 or 0}


def read_dev_corpus(dev: str, assets: Path, lang: str) -> GoldCorpus:
    """Read the file `dev`, or the dev split of the corpus `dev`."""
    return read_gold(dev, "dev", assets, {}, ReadOptions(lang=lang))[0]


def build_dev_data(nlp: Language, corpus: GoldCorpus, model_labels: Sequence[str]) -> CheckData:
    """Return the Docs of `corpus`, with the entities that have one of `model_labels`."""
    references = corpus.load_references(nlp, "raw")
    dev_labels = {entity.label_ for doc in references for entity in doc.ents}
    if not (labels := [label for label in model_labels if label in dev_labels]):
        raise UserError(
            f"it has the labels {', '.join(model_labels)}, but --dev {corpus.path} has "
            f"{', '.join(sorted(dev_labels)) or 'no entities'}. Use other data, or rename the "
            "model's tags with --tag-names."
        )
    for doc in references:
        others = [entity for entity in doc.ents if entity.label_ not in labels]
        doc.set_ents([], missing=others, default="unmodified")
    return CheckData(references, labels, corpus).select_tokens(MAX_DEV_TOKENS)


def build_sample_data(nlp: Language) -> tuple[CheckData, bool]:
    """Return the built-in text, and whether it is in the language of `nlp`.

    Otherwise, and for the multilingual tokenizer, it has each language that uses spaces.
    """
    samples = tomllib.loads(_SAMPLE_FILE.read_text(encoding="utf-8"))
    if nlp.lang in samples:
        texts = _fill_templates(samples[nlp.lang], _SAMPLE_ROUNDS)
    else:
        spaced = (sample for sample in samples.values() if " " in sample["templates"][0])
        texts = [text for sample in spaced for text in _fill_templates(sample, 2)]
    return CheckData([nlp.make_doc(text) for text in texts]), nlp.lang in (*samples, "xx")


def _fill_templates(sample: dict[str, list[str]], round_count: int) -> list[str]:
    """Return each of `texts` once, and each of `templates` with `round_count` sets of names."""
    names = {key: cycle(sample[key]) for key in ("person", "organization", "location")}
    templates = sample["templates"] * round_count
    filled = (t.format_map({key: next(values) for key, values in names.items()}) for t in templates)
    return [*sample.get("texts", []), *filled]


def _split_doc(doc: Doc, max_tokens: int) -> list[Doc]:
    """Split a long `doc` between sentences, so that a corpus of one Doc can be sampled too."""
    starts = [0]
    for sentence in doc.sents if len(doc) > max_tokens else ():
        if sentence.start - starts[-1] >= max_tokens:
            starts.append(sentence.start)
    if len(starts) == 1:
        return [doc]
    array_head = ["SENT_START", "ENT_IOB", "ENT_TYPE"]
    options: Any = {"array_head": array_head, "array": doc.to_array(array_head)}  # type: ignore[arg-type]
    return [
        doc[a:b].as_doc(**options) for a, b in zip(starts, [*starts[1:], len(doc)], strict=True)
    ]
