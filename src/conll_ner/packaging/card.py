"""Renders the model card: labels, training data, method, scores and limitations."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..evaluation.scores import format_label_rows
from ..files import write_text
from ..terms import RESEARCH_USE, TRAINING_DATA, Source
from .card_header import render_header

Meta = Mapping[str, Any]

OPEN_TEXT = "open-text"  # the corpus of the pipelines `web` and `web-fast`
CARD_FILE = "README.md"
CORPUS_TERMS = {
    "conll2003": "Trained on CoNLL-2003 (Tjong Kim Sang and De Meulder 2003), whose text is "
    "copyright Reuters and licensed for research use. Its POS tags and chunks were made by "
    "a tagger.",
    OPEN_TEXT: "Trained on model-labelled text whose stated terms allow commercial use, except "
    "that the SEC filings state none.",
    "sample": "Trained on conll-ner's invented, model-labelled sample, which is only for trials.",
}
_CORPUS_LIMITATIONS = {
    "conll2003": "The gold data is English news of 1996, whose annotation rules apply: a team "
    "named by its city is an ORG, and nationalities, events and titles of works are all MISC. "
    "Dates, amounts and numbers are not entities.",
    OPEN_TEXT: "It repeats its teacher's errors, and follows the annotation rules of OntoNotes 5. "
    "There is no dependency parse.",
    "sample": "The sample follows a few templates, so its scores do not carry over to real text.",
}
_CONTEXT_LIMITATION = (
    "Accuracy is lower on isolated sentences than on documents, and on lowercase text."
)
_PRETRAINED_TERMS = {
    "open_ner": "`open_ner` contains a pretrained model, whose terms apply. If its adapter is "
    "conll-ner's ready-made one, or was fine-tuned from it, it is for research use only.",
    "answerer": "`answerer` contains a pretrained model, whose terms apply. The default is "
    "deepset's roberta-base-squad2, under CC BY 4.0.",
}
_LICENSE_SUMMARIES = {
    RESEARCH_USE: "These weights are for research use only, like data that they derive from. The "
    "MIT license of the code does not cover them.",
    TRAINING_DATA: "Whoever trained these weights sets their terms, within those of the data.",
}
_UNKNOWN_CORPUS = "an unrecorded corpus"
_OTHER_METRICS = {
    "annotated_ents_f": "F1 on the annotated labels",
    "annotated_ents_ece": "Expected calibration error on the annotated labels",
    "ents_ece": "Expected calibration error of entity scores",
    "spans_entities_f": "F1 with nested entities",
    "answers_exact": "Exact match of answers",
    "answers_f": "F1 of answers",
    "tag_acc": "Tag accuracy",
    "pos_acc": "Universal POS accuracy",
    "spans_chunks_f": "Chunk F1",
}


def write_model_card(directory: Path) -> None:
    """Write the card of the trained or imported pipeline in `directory`."""
    meta = json.loads((directory / "meta.json").read_bytes())
    card = render_model_card(f"{meta['lang']}_{meta['name']}", meta, 'conll_ner.load("OWNER/NAME")')
    write_text(directory / CARD_FILE, card)


def render_model_card(package: str, meta: Meta, load: str | None = None) -> str:
    """Return the result of `render_card_text`, after the header that the Hub reads."""
    split = "test" if "measured" in meta else "validation"
    header = render_header(package, meta, _get_scored_corpus(meta), split)
    return header + render_card_text(package, meta, load)


def render_card_text(package: str, meta: Meta, load: str | None = None) -> str:
    """Return Markdown for `meta`, whose scores are on dev data unless it has `measured`.

    `load` is the code that loads the pipeline.
    """
    labels = [(pipe, ", ".join(names)) for pipe, names in meta["labels"].items() if names]
    training, call = meta.get("training", {}), load or f'spacy.load("{package}")'
    blocks = [
        *(f"# {package}", f"Named-entity recognition, built with conll-ner. `nlp = {call}`"),
        *("## Labels", _render_table(("Pipe", "Labels"), labels)),
        *("## Training data and terms of use", *_describe_data(meta, training)),
        *("## Method", " ".join(_describe_method(meta, training))),
        *("## Scores", *_describe_scores(meta)),
        *("## Limitations", "\n".join(f"- {item}" for item in _list_limitations(meta, training))),
        _escape_markdown(meta.get("notes") or ""),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _get_scored_corpus(meta: Meta) -> str | None:
    corpus: str | None = (meta.get("measured") or meta.get("training", {})).get("corpus")
    return corpus or meta.get("imported", {}).get("dev")


def _describe_data(meta: Meta, training: Meta) -> Iterator[str]:
    if imported := meta.get("imported"):
        yield " ".join(_describe_import(imported))
    else:
        yield _describe_terms(training.get("corpus"))
    for corpus in training.get("base_corpora", []):
        yield f"The terms of its base pipeline also apply. {_describe_terms(corpus)}"
    if sources := meta.get("sources"):
        rows = [[source.get(key, "") for key in Source._fields] for source in sources]
        yield _render_table(("Source", "By", "Terms", "URL"), rows)
    if "teachers" in training:
        yield "The terms of the distillation text and of the teacher models also apply."
    yield from (terms for pipe, terms in _PRETRAINED_TERMS.items() if pipe in meta["pipeline"])
    if meta.get("license"):
        yield f"**License of the weights:** {_escape_markdown(meta['license'])}"
        yield " ".join(text for name, text in _LICENSE_SUMMARIES.items() if name in meta["license"])


def _describe_import(imported: Meta) -> Iterator[str]:
    commit = f" at commit {imported['revision']}" if imported["revision"] else ""
    origin = _escape_markdown(imported["name"] + commit)
    yield f"These are the weights of {origin}, converted to ONNX and not trained further."
    if imported["datasets"]:
        yield f"Its card names the data {_join_names(imported['datasets'])}, whose terms apply."
    if imported["documents"]:
        yield f"Its authors describe it and its terms in {_join_names(imported['documents'])}."


def _describe_terms(corpus: str | None) -> str:
    name = corpus or _UNKNOWN_CORPUS
    return CORPUS_TERMS.get(name) or f"Trained on {_escape_markdown(name)}, whose terms apply."


def _describe_method(meta: Meta, training: Meta) -> Iterator[str]:
    yield f"The pipes are, in order: {_join_names(meta['pipeline'])}."
    if encoder := training.get("encoder"):
        verb = "trained" if encoder.startswith("a BiLSTM") else "fine-tuned"
        yield (
            f"The encoder is {_escape_markdown(encoder)}, {verb} for {training['step']:,} steps "
            f"over {training['words']:,} words in total ({training['device']})."
        )
    if "teachers" in training:
        yield (
            f"It was distilled on {training['taught_words']:,} words of "
            f"model-labelled text. The teachers are {_join_names(training['teachers'])}."
        )
    if labels := training.get("kept_labels"):
        yield f"It keeps {_join_names(labels)} from its base pipeline, through model-labelled text."


def _describe_scores(meta: Meta) -> Iterator[str]:
    scores, measured = meta.get("performance") or {}, meta.get("measured", {})
    scorer = "SQuAD's metrics" if "answers_f" in scores else "spaCy's scorer"
    if measured:
        data = _escape_markdown(f"{measured['file']} ({measured['corpus']})")
        yield f"Measured with {scorer} on {data}. Device: {measured['device']}."
    elif scores:
        data = _escape_markdown(_get_scored_corpus(meta) or _UNKNOWN_CORPUS)
        yield f"Measured with {scorer} on dev data ({data}), which also selected this pipeline."
    else:
        yield "This pipeline has not been scored."
    if labels := measured.get("left_out"):
        yield (
            f"That split does not annotate {_join_names(labels)}, so spaCy's scorer counts each "
            "such entity as an error. The scores on the annotated labels exclude them."
        )
    if scores.get("ents_f") is not None and "ents_per_type" in scores:
        yield _render_table(("Label", "P", "R", "F1"), format_label_rows(dict(scores), "ents"))
    rows = [(f"F1 on {name}", f"{100 * f1:.2f}") for name, f1 in measured.get("also", {}).items()]
    for key, title in _OTHER_METRICS.items():
        if (value := scores.get(key)) is not None:
            rows.append((title, f"{value:.3f}" if key.endswith("_ece") else f"{100 * value:.2f}"))
    if rows:
        yield _render_table(("Metric", "Value"), rows)


def _list_limitations(meta: Meta, training: Meta) -> Iterator[str]:
    scores = meta.get("performance") or {}
    unannotated = meta.get("measured", {}).get("left_out", ())
    if limitation := _CORPUS_LIMITATIONS.get(training.get("corpus", "")):
        yield limitation
    yield "On text from another domain, accuracy is lower and confidence scores are too high."
    rows = (scores.get("ents_per_type") or {}).items()
    if f1_scores := [(row["f"], label) for label, row in rows if label not in unannotated]:
        f1, label = min(f1_scores)
        yield f"The weakest label is {_escape_markdown(label)}, with F1 {100 * f1:.1f}."
        if "imported" not in meta:
            yield _CONTEXT_LIMITATION
        if scores.keys().isdisjoint(("spans_entities_f", "spans_open_ner_f")):
            yield "Entities neither nest nor overlap."


def _render_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([*map(_escape_markdown, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _join_names(names: Sequence[str]) -> str:
    return _escape_markdown(", ".join(names))


def _escape_markdown(text: str) -> str:
    """Return a user's `text` on one line, with Markdown's special characters escaped."""
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", " ".join(text.split()))
