import shutil

import pytest
import spacy

from conll_ner.cli.train import run_training


@pytest.fixture(scope="session")
def open_model(tmp_path_factory, encoders, model, corpus):
    """The directory of a pipeline with a tiny `open_ner`, trained on the sample."""
    output = tmp_path_factory.mktemp("open training")
    base = shutil.copytree(encoders["roberta"], output / "base")
    spacy.load(model).get_pipe("encoder").shim.network.transformer.save_pretrained(base)
    overrides = {
        "model.encoder": str(base),
        "model.epochs": 2,
        "components.open_ner.threshold": 0.2,
        "training.optimizer.encoder_rate": 0.003,
        "training.optimizer.head_rate": 0.01,
        **{f"paths.{split}": str(corpus / f"{split}.spacy") for split in ("train", "dev")},
    }
    run_training("train", "open-ner", overrides, [], output, "cpu", 120)
    return output / "model-best"


@pytest.fixture
def open_nlp(open_model):
    return spacy.load(open_model)


@pytest.fixture
def with_answerer(qa_models):
    def build_pipeline(family="roberta", nlp=None, **config):
        nlp = nlp or spacy.blank("en")
        return nlp, nlp.add_pipe("answerer", config={"model": str(qa_models[family])} | config)

    return build_pipeline
