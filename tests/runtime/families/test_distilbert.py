from dataclasses import replace

import numpy as np
import spacy
import torch
import transformers

from conll_ner.cli.train import run_training

TEXTS = ["Maria Okafor visited Berlin on Monday. " * 30, "Oslo"]


def get_vectors(nlp):
    return np.concatenate(nlp.get_pipe("encoder").model.predict([*map(nlp.make_doc, TEXTS)]))


def test_the_config_trains_and_exports_a_graph_that_matches_torch(encoders, corpus, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoders["bert"])
    sizes = {"dim": 64, "hidden_dim": 96, "n_layers": 2, "n_heads": 2}
    config = transformers.DistilBertConfig(vocab_size=len(tokenizer), pad_token_id=1, **sizes)
    torch.manual_seed(0)
    transformers.DistilBertModel(config).save_pretrained(tmp_path / "encoder")
    tokenizer.save_pretrained(tmp_path / "encoder")
    overrides = {f"paths.{split}": str(corpus / "dev.spacy") for split in ("train", "dev")}
    overrides |= {"model.encoder": str(tmp_path / "encoder"), "model.epochs": 2}
    run_training("train", "distilbert", overrides, [], tmp_path / "run", "cpu", 1000)

    in_float32 = {"components.encoder.model.mixed_precision": False}
    nlp = spacy.load(tmp_path / "run/model-best", config=in_float32)
    shim, onnx_vectors = nlp.get_pipe("encoder").shim, get_vectors(nlp)
    assert shim.onnx_backend and shim.fingerprint is not None
    # Give torch the weights that the graph has, which may be quantized.
    float_weights = None if shim.export.int8_weights else shim.export.float_weights
    shim.load_artifact(replace(shim.export, float_weights=float_weights, graphs={}))
    assert shim.onnx_backend is None
    np.testing.assert_allclose(onnx_vectors, get_vectors(nlp), atol=1e-3)
