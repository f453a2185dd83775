"""Renders the YAML header of a model card, which the Hugging Face Hub validates on upload."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

# The Hub rejects any other value of `license`, except `other` with a `license_name`.
_HUB_LICENSES = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bigcode-openrail-m bigscience-bloom-rail-1.0
    bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 c-uda cc
    cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0
    cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0
    cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0
    creativeml-openrail-m ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 gemma gfdl gpl gpl-2.0 gpl-3.0
    isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr llama2 mit mpl-2.0 ms-pl ncsa odbl odc-by openrail osl-3.0
    pddl unknown unlicense wtfpl zlib
"""
_MAX_NAME_LENGTH = 96
_METRICS = {  # the type and the name on the Hub, by spaCy's key
    "ents_p": ("precision", "NER precision"),
    "ents_r": ("recall", "NER recall"),
    "ents_f": ("f1", "NER F1"),
    "spans_chunks_f": ("f1", "Chunk F1"),
    "tag_acc": ("accuracy", "Tag accuracy"),
}


def render_header(name: str, meta: Mapping[str, Any], corpus: str | None, split: str) -> str:
    """Return the header for `meta`, whose scores were measured on the `split` of `corpus`."""
    imported = meta.get("imported", {})
    results = list(_list_results(meta.get("performance") or {}, corpus or "unknown", split))
    data = ModelCardData(
        library_name="spacy",
        pipeline_tag="token-classification",
        tags=["spacy", "conll-ner", "token-classification"],
        language={"xx": "multilingual"}.get(meta["lang"], meta["lang"]),
        base_model=imported["name"] if imported.get("revision") else None,
        model_name=name if results else None,
        eval_results=results or None,
        **_describe_license(meta.get("license") or "unknown", imported.get("license_link")),
    )
    return f"---\n{data.to_yaml()}\n---\n\n"


def _describe_license(expression: str, link: str | None) -> dict[str, Any]:
    name = _to_identifier(expression.lower().replace("licenseref-", ""))
    if name in _HUB_LICENSES.split():
        return {"license": name}
    is_url = re.fullmatch(r"https://\S+", link or "")
    return {"license": "other", "license_name": name, "license_link": link if is_url else None}


def _list_results(scores: Mapping[str, Any], corpus: str, split: str) -> Iterator[EvalResult]:
    for key, (metric_type, metric_name) in _METRICS.items():
        # spaCy's scores count the labels that the data does not annotate as errors.
        if (value := scores.get(f"annotated_{key}", scores.get(key))) is not None:
            yield EvalResult(
                task_type="token-classification",
                dataset_type=_to_identifier(corpus.lower()),
                dataset_name=corpus,
                dataset_split=split,
                metric_type=metric_type,
                metric_name=metric_name,
                metric_value=round(float(value), 4),
            )


def _to_identifier(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+(?:\.[0-9]+)*", text))[:_MAX_NAME_LENGTH] or "custom"
