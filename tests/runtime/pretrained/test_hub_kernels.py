import pytest
import spacy
from transformers import PreTrainedModel


@pytest.fixture
def kernel_settings(monkeypatch):
    """Record the `use_kernels` of each loaded model. If true, a GPU runs code from the Hub."""
    settings = []

    def record_setting(model, use_kernels, *arguments, **options):
        settings.append(use_kernels)

    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", record_setting)
    return settings


def test_an_encoder_uses_no_hub_kernels(kernel_settings, encoders):
    nlp = spacy.blank("en")
    model_config = {"@architectures": "conll_ner.Encoder.v1", "name": str(encoders["roberta"])}
    nlp.add_pipe("conll_ner_encoder", "encoder", config={"model": model_config})
    nlp.initialize()
    assert set(kernel_settings) == {False}


def test_a_qa_model_in_torch_uses_no_hub_kernels(kernel_settings, qa_models):
    nlp = spacy.blank("en")
    answerer = nlp.add_pipe("answerer", config={"model": str(qa_models["modernbert"])})
    answerer.answer(nlp("Maria Okafor visited Berlin."), "Who visited Berlin?")
    assert set(kernel_settings) == {False}
