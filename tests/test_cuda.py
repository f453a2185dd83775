"""The CUDA path, with tiny encoders. Every test is skipped without a GPU.

To train each family once in a parallel run: pytest tests/test_cuda.py -n 12 --dist loadgroup
"""

import json
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import spacy
import srsly
import torch
import transformers
from spacy.tokens import DocBin
from spacy.training import Corpus, Example
from thinc.api import use_ops

from conll_ner.catalog import CATALOG
from conll_ner.files import compute_digest
from conll_ner.pipelines import Pipeline
from conll_ner.runtime.backends.cuda_graphs import InferenceGraphs, TrainingGraph
from conll_ner.runtime.backends.torch_backend import build_forward
from conll_ner.runtime.batching.packed_batch import Packing, WindowInput, pack_windows
from conll_ner.runtime.networks.transformer import Transformer
from conll_ner.runtime.tokenization.template import Template

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

TEXT = "Maria Okafor visited Berlin on Monday."
ENTITIES = [("Maria Okafor", "PER"), ("Berlin", "LOC")]
QUESTION = "Who said it?"
# bfloat16 has 8 significant bits, so it can flip a prediction that is nearly tied.
MIN_AGREEMENT = 0.97


def group_by_family(*names):
    return [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]


FAMILIES = group_by_family("small", "modernbert", "bilstm-crf", "spans", "luke", "open-ner")


@pytest.fixture(scope="module")
def build_train_command(corpus, encoders, luke):
    """Return the arguments of a `conll-ner train` that fits a tiny model to the sample."""
    family_settings = {
        "small": {"model.encoder": encoders["bert"], "pos": "true", "chunks": "true"},
        "modernbert": {"model.encoder": encoders["modernbert"]},
        "bilstm-crf": {
            "components.encoder.model.hidden": 48,
            "components.encoder.model.dropout": 0.1,
            "training.dropout": 0.1,
        },
        "spans": {},
        "luke": {
            "model.encoder": luke,
            "model.epochs": 4,
            "components.ner.model.longest": 3,
            "corpora.train.window": 64,
            "training.accumulate_gradient": 1,
            "training.batcher.pieces": 512,
        },
        "open-ner": {"model.epochs": 2, "training.optimizer.head_rate": 0.01},
    }
    common_settings = {
        "paths.train": corpus / "train.spacy",
        "paths.dev": corpus / "dev.spacy",
        "model.encoder": encoders["roberta"],
        "model.epochs": 8,
        "training.eval_frequency": 10_000,
        "training.optimizer.encoder_rate": 3e-3,
        "training.optimizer.head_rate": 5e-3,
    }

    def build_train_command(family, changes=None):
        settings = common_settings | family_settings[family] | (changes or {})
        options = [part for name, value in settings.items() for part in (f"--{name}", str(value))]
        return ["train", "--config", family, *options]

    return build_train_command


@pytest.fixture(scope="module")
def train_family(tmp_path_factory, run, build_train_command, encoders):
    """Train in a subprocess, since training enables deterministic algorithms process-wide."""

    @cache
    def train_family(family):
        output_directory, changes = tmp_path_factory.mktemp(family), {}
        if family == "open-ner":  # an adapter learns nothing on a random encoder
            base_directory = shutil.copytree(encoders["roberta"], output_directory / "base")
            encoder = spacy.load(train_family("spans")).get_pipe("encoder")
            encoder.shim.network.transformer.save_pretrained(base_directory)
            changes = {"model.encoder": base_directory}
        command = build_train_command(family, changes)
        output = run("conll_ner", *command, "--output", output_directory)
        assert "Device: GPU" in output
        return output_directory / "model-best"

    return train_family


@pytest.fixture(params=["device option", "require_gpu"])
def load_on_gpu(request):
    """`--device cuda` keeps the heads' weights in NumPy, and `spacy.require_gpu()` in CuPy."""
    if request.param == "require_gpu":
        pytest.importorskip("cupy")
        request.addfinalizer(spacy.require_cpu)

    def load_on_gpu(model_directory):
        if request.param == "require_gpu":
            spacy.require_gpu()
        pipeline = Pipeline.load(str(model_directory), "cuda")
        assert pipeline.device.startswith("GPU")
        return pipeline.nlp

    return load_on_gpu


@pytest.fixture(scope="module")
def texts(corpus):
    """Training articles, on which a tiny model is confident, and the edge cases of batching."""
    examples = Corpus(corpus / "train.spacy", limit=24)(spacy.blank("en"))
    articles = [example.reference.text for example in examples]
    return [*articles, "", " ", "Berlin", TEXT, " ".join(articles[:8])]


def load_in_float32(directory):
    """Return the reference: the pipeline with neither int8 nor bfloat16."""
    config = spacy.util.load_config(directory / "config.cfg")
    for settings in config["components"].values():
        for section in (settings, settings.get("model")):
            if isinstance(section, dict):
                section |= dict.fromkeys(section.keys() & {"int8", "mixed_precision"}, False)
    return spacy.load(directory, config={"components": config["components"]})


def collect_scores(docs):
    """Return the score of each entity, keyed by its document index, offsets and label."""
    return {
        (index, entity.start_char, entity.end_char, entity.label_): entity._.score
        for index, doc in enumerate(docs)
        for entity in doc.ents
    }


def assert_scores_agree(actual, expected):
    shared_keys = actual.keys() & expected.keys()
    close_count = sum(abs(actual[key] - expected[key]) < 0.05 for key in shared_keys)
    assert len(expected) > 50
    assert 2 * close_count / (len(actual) + len(expected)) >= MIN_AGREEMENT


def list_entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


def build_wide_network(model_type, dropout=0.0):
    """Two random layers of a base model's width, at which cuBLAS chooses among many kernels."""
    settings = dict.fromkeys(["hidden_dropout_prob", "dropout", "mlp_dropout"], dropout)
    settings |= dict.fromkeys(["attention_probs_dropout_prob", "attention_dropout"], 0.0)
    settings |= dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
    settings |= {"vocab_size": 100, "pad_token_id": 1, "max_position_embeddings": 514}
    config = transformers.AutoConfig.for_model(model_type, num_hidden_layers=2, **settings)
    torch.manual_seed(0)
    return Transformer(transformers.AutoModel.from_config(config), 1, True, True).train()


def pack_random_windows(lengths, budget):
    """A window's subwords depend on its length alone."""
    windows = []
    for length in lengths:
        ids, indices = np.random.default_rng(length).integers(3, 100, length), np.arange(length)
        windows.append(WindowInput(ids, ids[:, None] % [5, 9], indices, indices))
    return list(pack_windows(windows, Template([0], [], [2]), 512, Packing(budget)))


def compute_gradient(forward, network, batches):
    network.zero_grad()
    for batch in batches:
        forward(batch)[:, :8].square().sum().backward()
    return torch.cat([w.grad.flatten() for w in network.parameters() if w.grad is not None])


def measure_error(actual, expected):
    return float((actual.detach().cpu() - expected.detach().cpu()).norm() / expected.norm().item())


MODEL_TYPES = ["roberta", "bert", "distilbert", "modernbert"]


@pytest.mark.xdist_group("network")
@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_packed_rows_and_gradients_match_the_cpu_without_synchronizing(model_type):
    network, (batch,) = build_wide_network(model_type), pack_random_windows([1, 200, 30, 30], 512)
    network.mixed_precision = False
    expected_rows, expected_gradient = network(batch), compute_gradient(network, network, [batch])
    network.move_to(torch.device("cuda"), 0)
    for network.mixed_precision, tolerance in ((False, 1e-3), (True, 3e-2)):
        assert network.uses_flash_attention == network.mixed_precision
        torch.cuda.set_sync_debug_mode("error")
        try:
            rows, gradient = network(batch), compute_gradient(network, network, [batch])
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert measure_error(rows, expected_rows) < tolerance
        assert measure_error(gradient, expected_gradient) < tolerance


@pytest.mark.xdist_group("network")
@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_graphs_give_identical_rows_in_any_batch_on_any_thread(model_type):
    (network := build_wide_network(model_type)).move_to(torch.device("cuda"), 0)
    forward = build_forward(network)
    assert isinstance(forward, InferenceGraphs)
    # Each graph's size, more subwords than the largest has, and more windows.
    others = [[], [30], [90], [200], *([450] * n for n in (1, 2, 4, 8, 12)), [1] * 300]
    batches = [pack_random_windows([*lengths, 20], 10_000)[0] for lengths in others]

    def get_last_window(batch):
        with torch.inference_mode(), torch.cuda.stream(torch.cuda.Stream()):
            return forward(batch)[-20:].cpu()

    torch.cuda.synchronize()
    with ThreadPoolExecutor(4) as pool:
        first, *rest = pool.map(get_last_window, batches * 3)
    assert [torch.equal(first, rows) for rows in rest] == [True] * len(rest)
    assert measure_error(first, network(batches[0])) < 1e-2
    allocated = torch.cuda.memory_allocated()
    for length in range(1, 510, 7):
        forward(*pack_random_windows([length], 512))
    assert torch.cuda.memory_allocated() <= allocated
    assert torch.equal(pickle.loads(pickle.dumps(forward))(batches[0]).cpu(), first)


@pytest.mark.xdist_group("network")
@pytest.mark.parametrize("model_type", ["roberta", "modernbert"])
def test_a_training_graph_gives_the_gradients_of_the_network(model_type):
    (network := build_wide_network(model_type)).move_to(torch.device("cuda"), 0)
    graph = TrainingGraph(network, 1024)
    short, full, too_long = (
        pack_random_windows(lengths, 2048)[0] for lengths in ([5, 40], [254] * 4, [400] * 3)
    )
    for batches in ([short], [full], [too_long], [full, short], [too_long, short]):
        expected = compute_gradient(network, network, batches)
        assert measure_error(compute_gradient(graph, network, batches), expected) < 2e-2


@pytest.mark.xdist_group("network")
def test_the_seed_decides_the_dropout_of_a_training_graph():
    (network := build_wide_network("roberta", dropout=0.1)).move_to(torch.device("cuda"), 0)
    graph, (batch,), outputs = TrainingGraph(network, 64), pack_random_windows([40], 64), []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        network.zero_grad()
        outputs.append(graph(batch))
        outputs[-1].sum().backward()
    assert [torch.equal(outputs[0], rows) for rows in outputs] == [True, False, True]


@pytest.mark.parametrize("family", FAMILIES)
def test_family_trains_evaluates_and_packages(cli, train_family, corpus, family):
    model_directory, f1_scores = train_family(family), {}
    examples = Corpus(corpus / "train.spacy", limit=24)(spacy.blank("en"))
    DocBin(docs=[eg.reference for eg in examples]).to_disk(data := Path("data.spacy").resolve())
    for device in ("cpu", "cuda"):
        arguments = (model_directory, data, "--device", device)
        cli("evaluate", *arguments, "--output", "scores.json")
        scores = json.loads(Path("scores.json").read_text())
        assert scores["measured"]["device"].startswith("GPU" if device == "cuda" else "CPU")
        f1_scores[device] = scores["ents_f"]
    assert f1_scores["cuda"] > 0.5
    assert f1_scores["cuda"] == pytest.approx(f1_scores["cpu"], abs=0.02)

    cli("package", model_directory, "--metrics", "scores.json", "--dev", corpus / "dev.spacy")
    shutil.unpack_archive(*Path("packages").rglob("*.whl"), "site", "zip")
    code = """
import sys, spacy, torch
spacy.prefer_gpu()
nlp = spacy.load("en_conll_ner")
scores = nlp.evaluate(spacy.training.Corpus(sys.argv[1])(nlp))
print(scores["ents_f"], spacy.prefer_gpu() == (torch.cuda.memory_allocated() > 0))
"""
    command = [sys.executable, "-c", code, data]
    wheel_f1, follows_device = subprocess.check_output(command, cwd="site", text=True).split()
    assert float(wheel_f1) == pytest.approx(f1_scores["cuda"], abs=0.01)
    assert follows_device == "True"


@pytest.mark.parametrize("family", FAMILIES)
def test_entities_match_the_cpu(train_family, load_on_gpu, texts, family):
    expected = collect_scores(load_in_float32(train_family(family)).pipe(texts))
    assert_scores_agree(collect_scores(load_on_gpu(train_family(family)).pipe(texts)), expected)


@pytest.mark.parametrize("family", group_by_family("small", "modernbert", "spans"))
def test_float32_entities_equal_those_of_the_cpu(train_family, texts, family):
    pytest.importorskip("cupy")
    expected = collect_scores(load_in_float32(train_family(family)).pipe(texts))
    with use_ops("cupy"):
        nlp = load_in_float32(train_family(family))
        assert collect_scores(nlp.pipe(texts)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_entities_do_not_depend_on_the_batch_or_the_thread(
    train_family, load_on_gpu, texts, family
):
    nlp = load_on_gpu(train_family(family))
    with ThreadPoolExecutor(4) as pool:  # first, so that the threads race to initialize
        threaded = collect_scores(pool.map(nlp, texts))
    expected = collect_scores(map(nlp, texts))
    assert threaded == expected
    # Four copies are enough for the encoder to run ahead of the heads.
    docs = list(nlp.pipe(texts * 4))
    for copy in (docs[: len(texts)], docs[-len(texts) :]):
        assert collect_scores(copy) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("family", group_by_family("small", "bilstm-crf", "spans", "open-ner"))
def test_update_teaches_a_new_label_that_the_cpu_then_predicts(
    train_family, load_on_gpu, tmp_path, family
):
    nlp = load_on_gpu(train_family(family))
    nlp.get_pipe(nlp.pipe_names[-1]).add_label("DAY")
    annotations = {"entities": [(0, 12, "PER"), (21, 27, "LOC"), (31, 37, "DAY")]}
    optimizer = nlp.resume_training()
    for _ in range(80):
        nlp.update([Example.from_dict(nlp.make_doc(TEXT), annotations)], sgd=optimizer)
    nlp.to_disk(tmp_path)
    spacy.require_cpu()
    assert list_entities(spacy.load(tmp_path)(TEXT)) == [*ENTITIES, ("Monday", "DAY")]


@pytest.mark.parametrize("family", ["small", "modernbert", "bilstm-crf", "luke", "open-ner"])
def test_a_killed_run_resumes_to_the_same_weights(run, build_train_command, tmp_path, family):
    changes = {"training.max_steps": 30, "checkpoint-seconds": 0}
    if family != "open-ner":  # its dev reader has no limit
        changes["corpora.dev.limit"] = 5
    command = ["conll_ner", *build_train_command(family, changes), "--output"]
    with (
        subprocess.Popen([sys.executable, "-m", *command, tmp_path / "uninterrupted"]) as reference,
        subprocess.Popen([sys.executable, "-m", *command, tmp_path / "resumed"]) as process,
    ):
        while not any(
            path.name >= "step-000000003" for path in tmp_path.glob("resumed/checkpoints/*/step-*")
        ):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert reference.returncode == 0
    assert "Resuming from step" in run(*command, tmp_path / "resumed")
    pipe_names = ["open_ner"] if family == "open-ner" else ["encoder", "ner"]
    resumed, uninterrupted = (
        compute_digest(*(tmp_path / name / "model-best" / pipe_name for pipe_name in pipe_names))
        for name in ("resumed", "uninterrupted")
    )
    assert resumed == uninterrupted


@pytest.mark.xdist_group("answerer")
@pytest.mark.parametrize("architecture", ["roberta", "bert", "modernbert"])
def test_answers_match_the_cpu(qa_models, load_on_gpu, articles, tmp_path, architecture):
    def list_answers(nlp, k):
        pairs = [(doc, QUESTION) for doc in nlp.pipe(articles)]
        answers = nlp.get_pipe("answerer").answer_all(pairs, k, always=True)
        return [[(span.start, span.end) for span in spans] for spans in answers]

    nlp = spacy.blank("en")
    config = {"model": str(qa_models[architecture]), "window": 96, "int8": False}
    nlp.add_pipe("answerer", config=config)
    nlp.to_disk(tmp_path)
    expected = list_answers(nlp, k=5)
    gpu_nlp = load_on_gpu(tmp_path)
    # The weights are random, so the best answers are nearly tied and may overlap differently.
    actual = list_answers(gpu_nlp, k=1)
    match_count = sum(best in spans for (best,), spans in zip(actual, expected, strict=True))
    assert match_count >= len(articles) - 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(list_answers, [gpu_nlp] * 4, [1] * 4)) == [actual] * 4


@pytest.mark.xdist_group("answerer")
def test_answerer_evaluates_and_packages(cli, qa_models):
    nlp = spacy.blank("en")
    nlp.add_pipe("answerer", config={"model": str(qa_models["roberta"])})
    nlp.to_disk("pipeline")
    question = {"id": "a", "question": QUESTION, "answers": [{"text": "Oslo", "answer_start": 0}]}
    paragraph = {"context": "Oslo", "qas": [question]}
    srsly.write_json("squad.json", {"data": [{"paragraphs": [paragraph]}]})
    assert "on GPU" in cli("evaluate", "pipeline", "squad.json", "--output", "scores.json")
    cli("package", "pipeline", "--metrics", "scores.json")
    assert "| F1 of answers | 100.00 |" in Path("packages/en_conll_ner/README.md").read_text()


def test_spacy_train_runs_with_a_gpu_id(run, root, overrides, corpus, tmp_path):
    pytest.importorskip("cupy")
    arguments = [*overrides, "--training.eval_frequency", 40, "--gpu-id", 0]
    output = run("spacy", "train", root / "configs/small.cfg", "--output", tmp_path, *arguments)
    assert "Using GPU" in output
    nlp = spacy.load(tmp_path / "model-best")
    assert nlp.evaluate(Corpus(corpus / "train.spacy")(nlp))["ents_f"] > 0.3


@pytest.mark.xdist_group("modernbert")
def test_a_pipeline_serves_as_a_teacher(run, train_family, overrides, texts, tmp_path):
    srsly.write_jsonl(tmp_path / "text.jsonl", ({"text": text} for text in texts[:24]))
    arguments = ["--teacher", train_family("modernbert"), "--text", "text.jsonl", *overrides]
    assert "Device: GPU" in run("conll_ner", "distill", *arguments, cwd=tmp_path)
    student = spacy.load(tmp_path / "training/student/model-best")
    assert student.meta["performance"]["ents_f"] > 0.15


@pytest.mark.xdist_group("ready-made")
@pytest.mark.parametrize("name", CATALOG)
def test_a_ready_made_pipeline_matches_the_cpu(load_on_gpu, texts, name):
    directory = CATALOG[name].directory
    expected = collect_scores(load_in_float32(directory).pipe(texts))
    assert_scores_agree(collect_scores(load_on_gpu(directory).pipe(texts)), expected)


@pytest.mark.xdist_group("bilstm-crf")
def test_a_pipeline_serves_as_a_base(run, train_family, corpus, tmp_path):
    paths = ["--paths.train", corpus / "train.spacy", "--paths.dev", corpus / "dev.spacy"]
    arguments = ["--base", train_family("bilstm-crf"), *paths, "--training.max_steps", 5]
    assert "Device: GPU" in run("conll_ner", "train", *arguments, cwd=tmp_path)
    assert list_entities(spacy.load(tmp_path / "training/model-best")(TEXT)) == ENTITIES
