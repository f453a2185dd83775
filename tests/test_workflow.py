"""End-to-end tests: real installs, spaCy's real CLI, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pytest
import spacy
import srsly
from huggingface_hub import hf_hub_download

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("single_thread")]

STEPS = ("fetch", "convert", "train", "evaluate", "package")
OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="module")
def create_environment(tmp_path_factory):
    def create_environment():
        directory = tmp_path_factory.mktemp("venv")
        venv.create(directory, symlinks=os.name != "nt")
        return directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    return create_environment


@pytest.fixture(scope="module")
def install(run, root, tmp_path_factory):
    """Return a function that installs a requirement, with the locked versions of its libraries."""

    def install(python, requirement, locked_extra="train"):
        constraints = tmp_path_factory.mktemp("constraints") / "constraints.txt"
        options = ["--frozen", "--no-hashes", "--no-emit-project", "--output-file", constraints]
        run("uv", "export", f"--extra={locked_extra}", *options, cwd=root)
        options = ["--python", python, "--constraints", constraints]
        run("uv", "pip", "install", *options, requirement, cwd=constraints.parent)
        copy_bytecode(python.parent.parent)

    return install


def copy_bytecode(environment):
    """Give `environment` the libraries' bytecode from this one, since compiling torch is slow.

    Python ignores the bytecode of a source file with another size or time stamp.
    """
    source = Path(sysconfig.get_path("purelib"))
    target = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    for directory in target.glob("*/"):
        for cache in (source / directory.name).rglob("__pycache__"):
            copy = target / cache.relative_to(source)
            if copy.parent.is_dir() and not copy.exists():
                shutil.copytree(cache, copy)


@pytest.fixture(scope="module")
def trainer(create_environment):
    """The environment that conll-ner is installed into."""
    return create_environment()


@pytest.fixture(scope="module")
def user(create_environment):
    """The environment that pipelines are installed into."""
    return create_environment()


@pytest.fixture(scope="module")
def our_wheel(run, root, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--out-dir", directory, root)  # the wheel is built from the sdist
    return next(directory.glob("*.whl"))


@pytest.fixture
def workflow(run, encoders, tmp_path):
    """Start a project, and return a function that runs its workflow on the tiny encoder."""

    def start(python, config="small"):
        project = tmp_path / "my project"
        run("conll_ner", "init", project, python=python, cwd=tmp_path)
        shorten_training(project / f"configs/{config}.cfg")
        data = shutil.copytree(project / "assets/sample", tmp_path / "my data")
        variables = ["--vars.corpus", data, "--vars.encoder", encoders["roberta"]]
        variables += ["--vars.config", config, "--vars.pos", "true", "--vars.chunks", "true"]
        return project, lambda step="all": run(
            "spacy", "project", "run", step, project, *variables, python=python, env=OFFLINE
        )

    return start


def shorten_training(config):
    config.write_text(config.read_text().replace("least_steps = 300", "least_steps = 100"))


def save_untrained_open_ner(encoder, directory):
    nlp = spacy.blank("en")
    nlp.add_pipe("open_ner", config={"model": str(encoder), "labels": ["drug"]})
    nlp.initialize()
    nlp.to_disk(directory)
    return directory


def get_skipped_steps(output):
    return [step for step in STEPS if f"Skipping '{step}'" in output]


def test_the_base_install_tags_scores_and_packages_offline_without_torch(
    run, our_wheel, install, trainer, corpus, tmp_path
):
    install(trainer, our_wheel)  # first in this file, before that environment gets torch
    code = """
import importlib.util, sys, conll_ner
assert not importlib.util.find_spec("torch")
print(conll_ner.load()("Ada Okafor moved to Oslo.").ents)
assert not {"transformers", "onnx"} & sys.modules.keys()
"""
    env = os.environ | OFFLINE
    output = subprocess.check_output([trainer, "-c", code], cwd=tmp_path, env=env, text=True)
    assert output == "(Ada Okafor, Oslo)\n"
    command = partial(run, "conll_ner", python=trainer, cwd=tmp_path, env=OFFLINE)
    evaluate = ("evaluate", "conll_ner", corpus / "test.spacy")
    assert "ONNX Runtime" in command(*evaluate)
    assert "needs torch" in command(*evaluate, "--device", "cuda", status=1)
    assert "needs a network" in command(
        "evaluate",
        "open_ner",
        corpus / "test.spacy",
        env=OFFLINE | {"HF_HOME": str(tmp_path)},
        status=1,
    )
    assert "en_conll_ner-" in command("package", "conll_ner")
    assert ">LOC " in command("tag", "--format", "html", input="She moved to Oslo.")
    assert "'serve' extra" in command("serve", status=1)
    assert "'train' extra" in command("train", status=1)


def test_the_commercial_build_replaces_the_research_weights(
    run, root, our_wheel, install, trainer, user, tmp_path
):
    install(trainer, our_wheel)
    install(trainer, root / "commercial")
    code = """
import importlib.metadata, conll_ner
metadata = importlib.metadata.metadata("conll-ner")
print(metadata["License-Expression"], metadata["Version"] == f"{conll_ner.__version__}+commercial")
print(sorted(p.parts[-3] for p in conll_ner.READY_MADE.parent.rglob("*.safetensors")))
print([conll_ner.load(name)("She left in 2021.").ents[0].label_ for name in ("web", "web-fast")])
"""
    output = subprocess.check_output([trainer, "-c", code], cwd=tmp_path, text=True)
    assert output.splitlines() == [
        "MIT AND Apache-2.0 AND LicenseRef-WordNet-3.0 True",
        "['web', 'web-fast']",
        "['DATE', 'DATE']",
    ]
    command = partial(run, "conll_ner", python=trainer, cwd=tmp_path, env=OFFLINE, status=1)
    assert "research use only, and this installation" in command("tag", input="Oslo")
    assert "--model.adapter none" in command("tag", "--model=open_ner", "--labels=drug", input="a")
    assert 'pip install "./commercial[serve]"' in command("serve")
    command("package", "web", status=0)
    install(user, *tmp_path.glob("packages/en_conll_ner_web/*.whl"))
    code = "import spacy; print(spacy.load('en_conll_ner_web')('She left Oslo.')[1].lemma_)"
    assert subprocess.check_output([user, "-c", code], cwd=tmp_path, text=True) == "leave\n"


def test_our_distributions_fit_on_pypi_and_have_their_license_texts(our_wheel):
    sizes = [path.stat().st_size for path in our_wheel.parent.glob("conll_ner-*")]
    assert len(sizes) == 2
    assert max(sizes) < 100e6
    with ZipFile(our_wheel) as wheel:
        stems = {Path(name).stem for name in wheel.namelist() if ".dist-info/licenses/" in name}
    assert stems >= {"LICENSE", "Apache-2.0", "LicenseRef-Research-Use", "LicenseRef-WordNet-3.0"}


def test_from_our_wheel_to_a_pipeline_in_a_clean_environment(
    run, our_wheel, install, trainer, user, workflow, encoders, tmp_path
):
    install(trainer, f"{our_wheel}[train]")
    project, run_step = workflow(trainer)
    assert get_skipped_steps(run_step()) == ["fetch"]
    assert get_skipped_steps(run_step()) == list(STEPS)
    shutil.rmtree(project / "packages")
    assert get_skipped_steps(run_step("package")) == []

    assert "<svg" in (project / "metrics/report.html").read_text("utf-8")
    (wheel,) = project.glob("packages/**/en_conll_ner-*.whl")
    install(user, wheel)
    shutil.move(project / "training", tmp_path / "moved")
    offline = OFFLINE | {"HF_HOME": str(tmp_path / "empty")}
    data, scores_path = project / "corpus/test.spacy", tmp_path / "again.json"
    options = ["--output", scores_path, "--spans-key", "chunks"]
    run("spacy", "evaluate", "en_conll_ner", data, *options, python=user, env=offline)
    our_scores, spacy_scores = (
        json.loads(p.read_text()) for p in (project / "metrics/test.json", scores_path)
    )
    assert our_scores["ents_f"] > 0
    for measure in ("ents_p", "ents_r", "ents_f", "tag_acc", "pos_acc", "spans_chunks_f"):
        assert our_scores[measure] == pytest.approx(spacy_scores[measure], abs=1e-9)
    code = """
import importlib.util, sys, spacy
assert not any(map(importlib.util.find_spec, ["conll_ner", "torch", "transformers"]))
spacy.load("moved/model-best")("By its path, too.")
assert spacy.load(sys.argv[1])("With no model to download.").spans.keys() == {"open_ner"}
print(spacy.load("en_conll_ner").meta["performance"]["ents_f"])
"""
    command = [user, "-c", code, save_untrained_open_ner(encoders["bert"], tmp_path / "open")]
    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | offline)
    assert float(output) == pytest.approx(our_scores["ents_f"], abs=1e-9)

    install(user, f"{wheel}[train]")
    code = """
import spacy
import srsly
nlp = spacy.load("en_conll_ner")
example = spacy.training.Example.from_dict(nlp.make_doc("the bank"), {"entities": [(0, 3, "PER")]})
for _ in range(100):
    nlp.update([example])
print([(entity.text, entity.label_) for entity in nlp("the bank").ents])
"""
    output = subprocess.check_output([user, "-c", code], cwd=tmp_path, env=os.environ | offline)
    assert output.strip() == b"[('the', 'PER')]"


def test_from_one_export_to_a_named_wheel_with_a_new_label(
    run, our_wheel, install, trainer, user, model, tmp_path
):
    install(trainer, f"{our_wheel}[train]")
    run("conll_ner", "init", tmp_path, python=trainer)
    shorten_training(tmp_path / "configs/small.cfg")
    texts = [f"Maria Okafor bought {number} kilos of tea in Oslo." for number in range(60)]
    spans = [
        [[start - len("kilos of "), start + 3, "GOOD"], [start, start + 3, "PART"]]
        for start in (t.index("tea") for t in texts)
    ]
    records = (
        {"text": text, "label": record_spans}
        for text, record_spans in zip(texts, spans, strict=True)
    )
    srsly.write_jsonl(tmp_path / "my export.jsonl", records)
    variables = ["--vars.corpus", "my export.jsonl", "--vars.base", model, "--vars.name", "goods"]
    workflow = partial(run, "spacy", "project", "run", "all", tmp_path, *variables, python=trainer)
    assert "--vars.overlaps" in workflow(status=1)
    assert "split by document" in workflow("--vars.overlaps", "longest", env=OFFLINE)
    install(user, *tmp_path.glob("packages/en_goods/*.whl"))
    code = "import sys, spacy; print([e.label_ for e in spacy.load('en_goods')(sys.argv[1]).ents])"
    output = subprocess.check_output([user, "-c", code, texts[0]], cwd=tmp_path, text=True)
    assert "'GOOD'" in output
    assert any(label in output for label in ("PER", "ORG", "LOC"))


def test_a_japanese_bilstm_installs_with_its_segmenter(
    run, our_wheel, install, trainer, user, japanese, tmp_path
):
    install(trainer, f"{our_wheel}[train,ja]")
    run("conll_ner", "init", tmp_path, python=trainer)
    variables = ["--vars.corpus", japanese, "--vars.lang", "ja", "--vars.config", "bilstm-crf"]
    variables += ["--vars.vectors", "none"]
    run("spacy", "project", "run", "all", tmp_path, *variables, python=trainer, env=OFFLINE)
    install(user, *tmp_path.glob("packages/ja_conll_ner/ja_conll_ner-*.whl"))
    code = """
import sys, spacy
entities = spacy.load("ja_conll_ner")("山田太郎は昨日東京を訪れた。" * 2000).ents
print(len(entities) > 3900, ascii(entities[0].label_), "transformers" in sys.modules)
"""
    output = subprocess.check_output([user, "-c", code], cwd=tmp_path, text=True)
    assert output.split() == ["True", ascii("人名"), "False"]


@pytest.mark.parametrize("config", ["curated", "spacy-transformers"])
def test_our_heads_on_another_librarys_pipe(
    config, our_wheel, install, create_environment, trainer, user, workflow, tmp_path
):
    if config == "curated":  # it needs an older torch, and would break under a later upgrade
        trainer, user = create_environment(), create_environment()
    install(trainer, f"{our_wheel}[train,{config}]", locked_extra=config)
    project, run_step = workflow(trainer, config)
    file = project / f"configs/{config}.cfg"
    file.write_text(file.read_text().replace("encoder_rate = 5e-5", "encoder_rate = 3e-3"))
    run_step()
    assert b"data.pkl" not in (project / "training/model-best/transformer/model").read_bytes()
    install(user, *project.glob("packages/**/en_conll_ner-*.whl"), locked_extra=config)
    code = """
import sys, spacy
nlp = spacy.load("en_conll_ner")
assert [len(doc.ents) for doc in nlp.pipe(["", " "])] == [0, 0]
print(nlp.evaluate(spacy.training.Corpus(sys.argv[1])(nlp))["ents_f"])
try:
    nlp("Maria Okafor", disable=["transformer"])
except ValueError:
    print("refused")
"""
    output = subprocess.check_output(
        [user, "-c", code, project / "corpus/test.spacy"], cwd=tmp_path, env=os.environ | OFFLINE
    ).split()
    our_scores = json.loads((project / "metrics/test.json").read_text())["ents_f"]
    assert (float(output[0]), output[1]) == (pytest.approx(our_scores), b"refused")
    assert our_scores > 0.1


def test_from_a_git_url(run, root, install, trainer, workflow):
    if not (root / ".git").exists():
        pytest.skip("this is not a git checkout")
    run("uv", "pip", "uninstall", "--python", trainer, "conll-ner")
    url = f"git+{root.as_uri()}"
    install(trainer, f"conll-ner[train] @ {url}")
    project, run_step = workflow(trainer)
    run_step("convert")
    assert (project / "corpus/train.spacy").is_file()


def test_the_small_model_trained_on_the_sample_tags_new_sentences(run, root, tmp_path):
    try:
        encoder = spacy.util.load_config(root / "configs/small.cfg")["model"]["encoder"]
        hf_hub_download(encoder, "config.json")
    except OSError:
        pytest.skip("the Hugging Face Hub cannot be reached")
    run("conll_ner", "init", tmp_path)
    config = spacy.util.load_config(tmp_path / "configs/small.cfg")
    config["model"] |= {"epochs": 1, "least_steps": 0}
    config["training"]["batcher"]["pieces"] = 512
    config.to_disk(tmp_path / "configs/small.cfg", interpolate=False)
    variables = ["--vars.corpus", "sample", "--vars.config", "small"]
    run("spacy", "project", "run", "all", tmp_path, *variables, python=sys.executable)
    nlp = spacy.load(tmp_path / "training/model-best")
    doc = nlp(
        "Angela Brooks, a Belgian banker, left Copenhagen to run Tesla's new plant in Hungary."
    )
    assert [(entity.text, entity.label_) for entity in doc.ents] == [
        ("Angela Brooks", "PER"),
        ("Belgian", "MISC"),
        ("Copenhagen", "LOC"),
        ("Tesla", "ORG"),
        ("Hungary", "LOC"),
    ]
