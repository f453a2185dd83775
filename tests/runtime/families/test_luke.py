import numpy as np
import pytest
import spacy
import torch
import transformers
from spacy.training import Example

from conll_ner.runtime.errors import UserError

TEXT = "Maria Okafor-Smythe visited the Bank of Berlin on Monday."


def build_pipeline(directory, longest=4, **encoder):
    nlp = spacy.blank("en")
    model = {"@architectures": "conll_ner.Luke.v1", "name": str(directory), "longest": longest}
    nlp.add_pipe("conll_ner_encoder", "encoder", config={"model": model | encoder})
    head = {
        "@architectures": "conll_ner.LukeHead.v1",
        "tok2vec": {"@architectures": "conll_ner.EncoderListener.v1"},
        "longest": longest,
    }
    nlp.add_pipe("conll_ner_span_ner", "ner", config={"model": head})
    gold = {"entities": [(0, 5, "PER"), (40, 46, "LOC")]}
    nlp.initialize(lambda: [Example.from_dict(nlp.make_doc(TEXT), gold)])
    return nlp


def predict_all_scores(nlp, text, monkeypatch):
    monkeypatch.setattr("conll_ner.runtime.heads.spans.PRUNING_MARGIN", np.inf)
    doc = nlp(text, disable=["ner"])
    return doc, *nlp.get_pipe("ner").predict_span_scores([doc])


def test_scores_match_transformers_span_classifier(luke, monkeypatch):
    nlp = build_pipeline(luke, mixed_precision=False)
    doc, starts, ends, actual = predict_all_scores(nlp, TEXT, monkeypatch)
    assert len(actual) == 4 * len(doc) - 6
    reference = transformers.LukeForEntitySpanClassification.from_pretrained(luke, num_labels=3)
    (layer,) = nlp.get_pipe("ner").model.get_ref("output").layers
    weights = {"weight": layer.get_param("W"), "bias": layer.get_param("b")}
    reference.classifier.load_state_dict({k: torch.from_numpy(v) for k, v in weights.items()})
    tokenizer = transformers.AutoTokenizer.from_pretrained(luke, task="entity_span_classification")
    spans = [doc[start:end] for start, end in zip(starts, ends, strict=True)]
    # Our tokenizer puts a space before the first word too.
    offsets = [(span.start_char + 1, span.end_char + 1) for span in spans]
    inputs = tokenizer(f" {TEXT}", entity_spans=offsets, return_tensors="pt")
    with torch.no_grad():
        assert actual == pytest.approx(reference(**inputs).logits[0].numpy(), abs=1e-4)


def test_only_spans_that_extend_past_their_window_are_unscored(luke, monkeypatch):
    monkeypatch.setattr("conll_ner.runtime.networks.luke.SPANS_PER_PASS", 10)
    nlp = build_pipeline(luke, longest=12, window=48)
    _, starts, ends, scores = predict_all_scores(nlp, " ".join(["the"] * 150), monkeypatch)
    is_unscored = scores[:, 0] > 1000
    assert (ends - starts)[is_unscored].min() > 46 // 8  # the overlap


def test_another_model_type_is_rejected(encoders):
    with pytest.raises(UserError, match="model_type is roberta, expected luke"):
        build_pipeline(encoders["roberta"])
