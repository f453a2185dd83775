"""Builds a pipeline's wheel, with a copy of the runtime.

The copy spares the wheel a requirement on conll-ner. Whoever registers that name on PyPI could
otherwise run code on every machine that installs the wheel.
"""

import json
import re
from collections.abc import Iterable
from importlib.metadata import distribution, metadata, requires
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED

import spacy
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from spacy.cli.package import get_third_party_dependencies
from spacy.util import load_config
from wheel.wheelfile import WheelFile

from .. import runtime
from ..files import compute_digest, list_files, stage_output, write_text
from ..runtime.artifacts.model_artifact import FLOAT_GRAPH, FLOAT_WEIGHTS, INT8_WEIGHTS
from ..runtime.errors import UserError
from ..runtime.tokenizer import RULE_BASED_NAME, SEGMENTER_NAME
from ..runtime.version import __version__
from ..terms import MIT, Terms, get_terms
from .card import CARD_FILE, CORPUS_TERMS, render_card_text, render_model_card
from .versions import archive_earlier_wheels, protect_existing_wheel

ENCODER_FACTORY = "conll_ner_encoder"

_RUNTIME = Path(runtime.__file__).parent
_RUNTIME_LIBRARIES = {"joblib", "numpy", "packaging", "safetensors", "spacy", "tokenizers"}
_TORCH_LIBRARIES = {"peft", "torch", "transformers"}
_EXTRAS = {"gpu": {"cupy-cuda13x", *_TORCH_LIBRARIES}, "train": _TORCH_LIBRARIES}
_LOADER = '''\
"""A spaCy pipeline built by conll-ner. Open it with spacy.load."""

from pathlib import Path

from spacy.util import get_model_meta, load_model_from_init_py

from .runtime import registry  # registers the pipes
from .runtime.pipeline_files import diagnose_damaged_files

__version__ = get_model_meta(Path(__file__).parent)["version"]


def load(**overrides):
    with diagnose_damaged_files(Path(__file__).parent / f"{__name__}-{__version__}"):
        return load_model_from_init_py(__file__, **overrides)
'''


def build_wheel(
    model: Path, scores: dict[str, Any], output: Path, name: str, version: str | None
) -> Path:
    """Write `output/PACKAGE/PACKAGE-VERSION-py3-none-any.whl`, and its model card beside it.

    The files of `model` are copied as they are, so they must hold no training data.
    """
    meta = build_scored_meta(model, scores)
    # pip keeps what is installed when the version is the same, so each model gets a unique one.
    digest = compute_digest(meta["measured"]["model"], _RUNTIME)[:8]
    version = str(Version(version or f"{__version__}+{digest}"))
    meta |= {"name": name, "version": version, "requirements": _list_requirements(model)}
    package = f"{meta['lang']}_{name}"
    release = f"{package}-{version}"
    data, info = f"{package}/{release}", f"{release}.dist-info"
    meta_json, card = json.dumps(meta, indent=2), render_model_card(package, meta)
    terms = _read_terms(model, meta) | Terms((MIT,))  # MIT is the license of the runtime
    code_license = str(distribution("conll-ner").read_text("licenses/LICENSE"))
    license_texts = terms.read_texts() | {"runtime/LICENSE": code_license}
    core_metadata = _format_core_metadata(package, meta, terms, license_texts)
    texts = {
        f"{package}/__init__.py": _LOADER,
        f"{package}/runtime/LICENSE": code_license,
        f"{package}/meta.json": meta_json,
        f"{data}/meta.json": meta_json,
        f"{data}/{CARD_FILE}": card,
        f"{info}/METADATA": f"{core_metadata}\n\n{render_card_text(package, meta)}",
        **{f"{info}/licenses/{name}": text for name, text in license_texts.items()},
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: conll-ner\nRoot-Is-Purelib: true\n"
        "Tag: py3-none-any\n",
        # The factories entry lets spacy.load(path) and source= find the pipes too.
        f"{info}/entry_points.txt": f"[spacy_models]\n{package} = {package}\n\n"
        f"[spacy_factories]\n{package} = {package}.runtime.registry:register\n\n"
        f"[spacy_tokenizers]\n{SEGMENTER_NAME} = {package}.runtime.tokenizer:build_segmenter\n"
        f"{RULE_BASED_NAME} = {package}.runtime.tokenizer:build_tokenizer\n",
    }
    target = output / package / f"{release}-py3-none-any.whl"
    with stage_output(target) as staged:
        with WheelFile(staged, "w", ZIP_STORED) as wheel:
            for directory, prefix in ((model, data), (_RUNTIME, f"{package}/runtime")):
                for file in list_files(directory):
                    entry = f"{prefix}/{file.relative_to(directory).as_posix()}"
                    redundant = file.name == FLOAT_WEIGHTS and file.with_name(INT8_WEIGHTS).exists()
                    if entry not in texts and not redundant:
                        wheel.write(str(file), entry)
            for entry, text in texts.items():
                wheel.writestr(entry, text)
        protect_existing_wheel(target, staged)
    archive_earlier_wheels(target)
    write_text(target.with_name(CARD_FILE), card)
    return target


def check_names(name: str, version: str | None) -> None:
    """Raise unless `name` and `version` are valid for a wheel."""
    if not re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", name):
        raise UserError(f"--name '{name}' is not a package name. Use a-z, 0-9 and single _.")
    try:
        Version(version or "0")
    except InvalidVersion as error:
        raise UserError(f"--version '{version}' is not a version. Write one like 1.0.0.") from error


def get_export_status(model: Path) -> dict[str, bool]:
    """Map the name of each conll-ner encoder in `model` to whether it has an ONNX export."""
    config = load_config(model / "config.cfg")
    return {
        name: (model / name / FLOAT_GRAPH).exists()
        for name in config["nlp"]["pipeline"]
        if config["components"][name].get("factory") == ENCODER_FACTORY
    }


def build_scored_meta(model: Path, scores: dict[str, Any]) -> dict[str, Any]:
    """Return the meta of `model` with its terms and `scores`, the content of a metrics file.

    spaCy's keys keep the values of spaCy's scorer. Scores without the labels that the test split
    does not annotate are added as `annotated_ents_*`.
    """
    meta, scores = dict(json.loads((model / "meta.json").read_bytes())), dict(scores)
    measured = {key: value for key, value in scores.pop("measured").items() if key != "path"}
    analysis, also = scores.pop("analysis", {}), scores.pop("also", {})
    scores.pop("against", None)
    if analysis.get("left_out"):
        measured["left_out"] = analysis["left_out"]
        scores |= {f"annotated_ents_{metric}": analysis["all"][metric] for metric in "prf"}
        scores["annotated_ents_ece"] = (analysis["calibration"] or {}).get("error")
    if also:
        measured["also"] = {name: other["ents_f"] for name, other in also.items()}
    training = meta.get("training", {})
    corpora = dict.fromkeys([training.get("corpus"), *training.get("base_corpora", [])])
    terms = " ".join(CORPUS_TERMS[corpus] for corpus in corpora if corpus in CORPUS_TERMS)
    return meta | {
        **_read_terms(model, meta).to_meta(),
        "description": f"Named-entity recognition, built with conll-ner. {terms}".strip(),
        "performance": scores,
        "measured": measured,
    }


def _read_terms(model: Path, meta: dict[str, Any]) -> Terms:
    return get_terms(meta, load_config(model / "config.cfg", interpolate=True))


def _list_requirements(model: Path) -> list[str]:
    """Return the requirements of the runtime, of other packages' pipes and of the language."""
    spacy.blank("xx")  # imports every library that registers pipes, so that spaCy can name them
    bases = model.glob("*/base-*")  # the pretrained models of `open_ner` and `answerer`
    exported_bases = [(base / FLOAT_GRAPH).exists() for base in bases]
    exported = [*get_export_status(model).values(), *exported_bases]
    names = _RUNTIME_LIBRARIES | ({"onnxruntime"} if any(exported) else set())
    names |= {"onnx"} if any(exported_bases) else set()  # they are quantized at load
    requirements = _get_requirements(names if all(exported) else names | _TORCH_LIBRARIES)
    config = load_config(model / "config.cfg")
    # spaCy would attribute these tokenizers to whichever installed wheel registered them.
    if config["nlp"]["tokenizer"]["@tokenizers"] in (SEGMENTER_NAME, RULE_BASED_NAME):
        config["nlp"]["tokenizer"] = None
    third_party = map(Requirement, get_third_party_dependencies(config))
    requirements += [r for r in third_party if canonicalize_name(r.name) != "conll-ner"]
    if any(canonicalize_name(r.name) == "spacy-curated-transformers" for r in requirements):
        requirements.append(
            Requirement("torch<2.16")
        )  # curated-transformers calls torch.jit.script
    # spaCy has an extra for each language whose segmenter is another library.
    optional = (r for r in map(Requirement, requires("spacy") or []) if "extra" in str(r.marker))
    extra = {"extra": config["nlp"]["lang"]}
    requirements += [r for r in optional if r.marker and r.marker.evaluate(extra)]
    return sorted({f"{r.name}{r.specifier}" for r in requirements})


def _get_requirements(names: set[str]) -> list[Requirement]:
    """Return the libraries `names`, in the version ranges that conll-ner requires."""
    declared = map(Requirement, requires("conll-ner") or [])
    return list({r.name: r for r in declared if r.name in names and not r.extras}.values())


def _format_core_metadata(
    package: str, meta: dict[str, Any], terms: Terms, license_files: Iterable[str]
) -> str:
    try:
        license_field = f"License-Expression: {canonicalize_license_expression(terms.expression)}"
    except InvalidLicenseExpression:
        license_field = f"License: {terms.expression}"  # the field for free text
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {package}",
        f"Version: {meta['version']}",
        f"Summary: {meta['description']}",
        license_field,
        *(f"License-File: {name}" for name in license_files),
        f"Requires-Python: {metadata('conll-ner')['Requires-Python']}",
        "Description-Content-Type: text/markdown",
        *(f"Requires-Dist: {requirement}" for requirement in meta["requirements"]),
    ]
    for extra, names in _EXTRAS.items():
        lines.append(f"Provides-Extra: {extra}")
        for r in _get_requirements(names):
            # CuPy has no build for macOS, where spaCy reaches the GPU through torch.
            platform = 'sys_platform != "darwin" and ' * r.name.startswith("cupy")
            lines.append(f'Requires-Dist: {r.name}{r.specifier}; {platform}extra == "{extra}"')
    return "\n".join(lines)
