import pytest
import torch
import transformers

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WIDTH = 32


@pytest.fixture(scope="session")
def save_lookup_model():
    """Return a function that saves a BERT which gives each word in `word_tags` its tag.

    A tag may be a dict of logits. Any other word is `O`, which must be the first of `tags`.
    """

    def save_lookup_model(directory, tags, word_tags, card=None, lowercase=False, **settings):
        vocabulary = {word: index for index, word in enumerate([*SPECIAL, *word_tags])}
        config = transformers.BertConfig(
            vocab_size=len(vocabulary),
            hidden_size=WIDTH,
            num_hidden_layers=1,
            num_attention_heads=1,
            intermediate_size=8,
            id2label=dict(enumerate(tags)),
            **settings,
        )
        torch.manual_seed(0)
        model = transformers.BertForTokenClassification(config).requires_grad_(False)
        embeddings = model.bert.embeddings
        embeddings.word_embeddings.weight.copy_(torch.eye(len(vocabulary), WIDTH))
        embeddings.position_embeddings.weight.zero_()
        embeddings.token_type_embeddings.weight.zero_()
        model.classifier.weight.zero_()
        model.classifier.bias.zero_()
        model.classifier.weight[0, : len(SPECIAL)] = 2
        for word, logits in word_tags.items():
            for tag, logit in ({logits: 1} if isinstance(logits, str) else logits).items():
                model.classifier.weight[tags.index(tag), vocabulary[word]] = 2 * logit
        model.classifier.weight[:, -1] = -model.classifier.weight.sum(1)  # cancels LayerNorm's mean
        model.save_pretrained(directory)
        transformers.BertTokenizer(vocabulary, do_lower_case=lowercase).save_pretrained(directory)
        if card:
            (directory / "README.md").write_text(card, encoding="utf-8")
        return directory

    return save_lookup_model
