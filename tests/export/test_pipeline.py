from dataclasses import replace

import numpy as np
import onnx
import pytest
import spacy
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.training import Corpus, Example

from conll_ner.export import pipeline
from conll_ner.export.pipeline import export_encoders
from conll_ner.runtime.artifacts.model_artifact import FLOAT_GRAPH, INT8_GRAPH
from conll_ner.runtime.families.bert import BertFamily
from conll_ner.runtime.families.registry import list_families
from conll_ner.runtime.families.roberta import RobertaFamily

EXPORTABLE_TYPES = [
    name
    for family in list_families()
    if family.has_graph and family.supports_int8
    for name in family.model_types
]
SIZES = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2}
TEXTS = ["Maria Okafor visited Berlin on Monday. " * 70, "Oslo", "", "She left\n\nat noon."]


@pytest.fixture(scope="module")
def read_dev(corpus):
    return lambda nlp: list(Corpus(corpus / "dev.spacy")(nlp))


def get_vectors(nlp, texts=TEXTS):
    return np.concatenate(nlp.get_pipe("encoder").model.predict([*map(nlp.make_doc, texts)]))


def compute_distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture
def build_untrained(encoders, read_dev, tmp_path):
    """Build pipelines in which every weight, bias and norm is random and affects the output."""

    def build_pipeline(family, **options):
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoders["roberta"])
        ids = {f"{role}_token_id": 1 for role in ("pad", "bos", "eos", "cls", "sep")}
        sizes = SIZES | {"hidden_dim" if family == "distilbert" else "intermediate_size": 96}
        config = transformers.AutoConfig.for_model(
            family, vocab_size=len(tokenizer), max_position_embeddings=514, **sizes | ids | options
        )
        torch.manual_seed(0)
        network = transformers.AutoModel.from_config(config)
        for weight in network.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
        network.save_pretrained(tmp_path)
        tokenizer.save_pretrained(tmp_path)
        nlp = spacy.blank("en")
        model = {"name": str(tmp_path), "word_shapes": True, "mixed_precision": False}
        nlp.add_pipe("conll_ner_encoder", "encoder", config={"model": model})
        nlp.add_pipe("conll_ner_ner", "ner")
        nlp.initialize(lambda: read_dev(nlp))
        torch.nn.init.normal_(nlp.get_pipe("encoder").shim.network.shapes.weight[1:], std=0.1)
        return nlp

    return build_pipeline


@pytest.fixture
def unexported(model):
    nlp = spacy.load(model)
    shim = nlp.get_pipe("encoder").shim
    shim.load_artifact(replace(shim.export, int8_weights=None, graphs={}))
    return nlp


@pytest.mark.parametrize("family", EXPORTABLE_TYPES)
def test_each_graph_matches_torch_and_uses_fused_attention(
    build_untrained, read_dev, family, monkeypatch
):
    monkeypatch.setattr(pipeline, "MAX_SCORE_LOSS", 1)
    nlp = build_untrained(family)
    shim, expected = nlp.get_pipe("encoder").shim, get_vectors(nlp)
    assert "in int8" in export_encoders(nlp, read_dev(nlp))[0]
    for graph in (FLOAT_GRAPH, INT8_GRAPH):
        shim.load_artifact(shim.export, graph)
        assert 0 < compute_distance(get_vectors(nlp), expected) < 0.03
        nodes = onnx.load_from_string(shim.export.graphs[graph]).graph.node
        loop_operators = [n.op_type for node in nodes for a in node.attribute for n in a.g.node]
        assert loop_operators.count("MultiHeadAttention") == SIZES["num_hidden_layers"]

    # A wheel has only the int8 weights, which torch dequantizes for a GPU or for training.
    shim.load_artifact(replace(shim.export, float_weights=None), FLOAT_GRAPH)
    from_graph = get_vectors(nlp)
    shim.load_artifact(replace(shim.export, graphs={}))
    assert compute_distance(get_vectors(nlp), from_graph) < 1e-4


@pytest.mark.parametrize(("word_count", "row_scale_count"), [(4000, 2), (100, 4)])
def test_scales_are_constant_only_if_dev_has_enough_text(
    build_untrained, word_count, row_scale_count, monkeypatch
):
    monkeypatch.setattr(pipeline, "MAX_SCORE_LOSS", 1)
    nlp = build_untrained("bert")
    shim, expected = nlp.get_pipe("encoder").shim, get_vectors(nlp)
    doc = nlp.make_doc("Maria Okafor left Berlin. " * (word_count // 5))
    export_encoders(nlp, [Example.from_dict(doc, {"entities": [(0, 12, "PER")]})])
    shim.load_artifact(shim.export, INT8_GRAPH)
    nodes = onnx.load_from_string(shim.export.graphs[INT8_GRAPH]).graph.node
    operators = [node.op_type for node in nodes]
    assert operators.count("ReduceMax") == row_scale_count * SIZES["num_hidden_layers"]
    assert compute_distance(get_vectors(nlp), expected) < 0.05


def test_int8_is_rejected_if_it_lowers_dev_scores(unexported, read_dev, monkeypatch):
    monkeypatch.setattr("conll_ner.runtime.artifacts.quantization.MAX_CODE", 1)
    monkeypatch.setattr(pipeline, "MAX_INT8_ERROR", 10)
    shim = unexported.get_pipe("encoder").shim
    shim.network.mixed_precision = False
    expected = get_vectors(unexported)
    assert "in float32" in export_encoders(unexported, read_dev(unexported))[0]
    assert shim.onnx_backend and shim.export.int8_weights is None
    assert compute_distance(get_vectors(unexported), expected) < 1e-4


def test_int8_is_rejected_if_its_vectors_differ_from_torch(build_untrained, read_dev, monkeypatch):
    monkeypatch.setattr("conll_ner.runtime.artifacts.quantization.MAX_CODE", 2)
    monkeypatch.setattr(pipeline, "MAX_SCORE_LOSS", 1)
    nlp = build_untrained("bert")
    assert "in float32" in export_encoders(nlp, read_dev(nlp))[0]


def test_a_graph_that_differs_from_torch_is_rejected(unexported, read_dev, monkeypatch):
    monkeypatch.setattr(RobertaFamily, "get_first_position", BertFamily.get_first_position)
    assert "% off" in export_encoders(unexported, read_dev(unexported))[0]
    assert unexported.get_pipe("encoder").shim.export is None


@pytest.mark.parametrize(
    ("family", "options"), [("mpnet", {}), ("roformer", {}), ("bert", {"hidden_act": "relu"})]
)
def test_an_encoder_without_a_graph_stays_on_torch(build_untrained, read_dev, family, options):
    nlp = build_untrained(family, **options)
    assert "there is no export" in export_encoders(nlp, read_dev(nlp))[0]
    assert get_vectors(nlp).any()


@pytest.fixture(scope="module", params=[FLOAT_GRAPH, INT8_GRAPH])
def serial_and_parallel(request, model):
    pipelines = [spacy.load(model, config={"components.encoder.model.threads": n}) for n in (1, 3)]
    for nlp in pipelines:
        shim = nlp.get_pipe("encoder").shim
        shim.load_artifact(shim.export, request.param)
    return pipelines


@settings(max_examples=25)
@given(st.lists(st.integers(0, 3000), min_size=1, max_size=24))
def test_vectors_are_bit_identical_for_any_batch_and_thread_count(serial_and_parallel, sizes):
    serial, parallel = serial_and_parallel
    texts = [TEXTS[0][size % 7 : size] for size in sizes]
    expected = np.concatenate([get_vectors(serial, [text]) for text in texts])
    assert np.array_equal(get_vectors(parallel, texts), expected)
