"""Imports of tiny random classifiers, against the logits that transformers computes."""

from io import BytesIO

import numpy as np
import pytest
import sentencepiece
import spacy
import torch
import transformers

TAGS = ["I-PER", "B-LOC", "O", "I-LOC", "B-PER"]
TEXT = "Marta Quillington, of Oslo, left (again)."


def save_classifier(directory, encoders, model_type, **settings):
    if model_type == "xlm-roberta":  # as in older repositories, without a tokenizer.json
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([TEXT, TEXT.lower()]),
            model_writer=(content := BytesIO()),
            vocab_size=40,
            hard_vocab_limit=False,
            minloglevel=2,
        )
        directory.mkdir()
        (directory / "sentencepiece.bpe.model").write_bytes(content.getvalue())
        tokenizer = transformers.XLMRobertaTokenizer.from_pretrained(directory)
    else:
        source = encoders.get(model_type, encoders["bert"])
        (tokenizer := transformers.AutoTokenizer.from_pretrained(source)).save_pretrained(directory)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes["hidden_dim" if model_type == "distilbert" else "intermediate_size"] = 16
    ids = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    if model_type == "modernbert":
        ids |= {"cls_token_id": 0, "sep_token_id": 2}
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=len(tokenizer),
        initializer_range=0.2,
        id2label=dict(enumerate(TAGS)),
        **sizes | ids | settings,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForTokenClassification.from_config(config).eval()
    torch.nn.init.normal_(model.classifier.bias)
    model.save_pretrained(directory)
    return model, tokenizer


def compute_logits(model, tokenizer, doc, spacing, tags):
    """Return transformers' logits for the first subword of each token, in the order of `tags`."""
    separator = " " * (spacing != "none")
    if spacing == "text":
        encoding = tokenizer(f" {doc.text}", return_tensors="pt")
        starts = (token.idx + 1 for token in doc)  # a space may be a token's first subword
        spaces = {t.idx + 1: encoding.char_to_token(t.idx) for t in doc if f" {doc}"[t.idx] == " "}
        indices = [spaces.get(start) or encoding.char_to_token(start) for start in starts]
    else:
        words = [separator + token.text for token in doc]
        encoding = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        indices = [encoding.word_ids().index(token.i) for token in doc]
    with torch.inference_mode():
        logits = model(encoding["input_ids"]).logits[0].numpy()
    return logits[indices][:, [TAGS.index(tag) for tag in tags]]


@pytest.mark.parametrize(
    ("model_type", "settings", "option", "spacing"),
    [
        ("bert", {"max_position_embeddings": 48}, "auto", "text"),
        ("distilbert", {}, "auto", "text"),
        ("roberta", {"max_position_embeddings": 50}, "words", "words"),
        ("xlm-roberta", {}, "auto", "words"),
        ("modernbert", {"local_attention": 8}, "auto", "text"),
        ("modernbert", {"classifier_activation": "silu", "classifier_bias": True}, "none", "none"),
    ],
)
def test_the_logits_are_those_of_transformers(
    cli, encoders, tmp_path, model_type, settings, option, spacing
):
    model, tokenizer = save_classifier(tmp_path / "model", encoders, model_type, **settings)
    output = cli("import", "model", "out", "--no-int8", "--scheme", "iob2", "--spacing", option)
    assert f"Spacing: {spacing}." in output
    nlp = spacy.load("out", config={"components.encoder.model.mixed_precision": False})
    encoder, ner = nlp.get_pipe("encoder"), nlp.get_pipe("ner")
    doc = encoder(nlp.make_doc(TEXT))
    expected = compute_logits(model, tokenizer, doc, spacing, ner.tags)
    assert encoder.shim.onnx_backend
    np.testing.assert_allclose(ner.predict_tag_scores([doc]), expected, atol=2e-4)
    long_doc = nlp(" ".join([TEXT] * 55))
    assert long_doc.ents[-1].end > 0.9 * len(long_doc) > 512

    # Training and GPUs use the torch module that is restored from the stored files.
    encoder.shim.initialize(encoder.shim.tokenizer, encoder.shim.network)
    assert not encoder.shim.onnx_backend
    np.testing.assert_allclose(ner.predict_tag_scores([encoder(doc)]), expected, atol=2e-4)
