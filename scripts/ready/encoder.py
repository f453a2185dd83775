"""Makes a smaller copy of a BERT: fewer layers, neurons, positions and subwords."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from spacy.language import Language
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from conll_ner.files import stage_output
from conll_ner.runtime.models.encoder import build_batches
from conll_ner.runtime.pretrained.hub import open_model
from conll_ner.runtime.pretrained.loading import load_encoder
from conll_ner.runtime.pretrained.model_files import load_tokenizer

_SAMPLE_TEXT_COUNT = 64
_SPECIAL_TOKEN_NAMES = ("unk", "pad", "cls", "sep", "mask")


def write_reduced_encoder(
    name: str,
    directory: Path,
    texts: Sequence[str],
    *,
    layer_count: int,
    feed_forward_width: int,
    position_count: int,
    vocabulary_size: int,
) -> None:
    """Write the model `name` to `directory`, with its first layers and positions.

    It keeps the special tokens, the ASCII characters, and the subwords that `texts` use the most.
    """
    with open_model(name) as source:
        model, tokenizer = load_encoder(source), load_tokenizer(source)
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    word_counts = Counter(chain.from_iterable(text.split() for text in texts))
    counts = Counter[int]()
    for encoding, count in zip(
        backend.encode_batch([*word_counts]), word_counts.values(), strict=True
    ):
        counts.update(dict.fromkeys(encoding.ids, count))
    subwords = {index: subword for subword, index in backend.get_vocab().items()}

    def get_priority(index: int) -> tuple[bool, int, bool, int]:
        text = subwords[index].removeprefix("##")
        is_required = index in tokenizer.all_special_ids or (len(text) == 1 and text.isascii())
        return is_required, counts[index], not text.startswith("[unused"), -index

    kept = sorted(sorted(subwords, key=get_priority, reverse=True)[:vocabulary_size])
    vocabulary = {subwords[old]: new for new, old in enumerate(kept)}
    rules = json.loads(backend.to_str())
    rules["model"]["vocab"] = vocabulary
    for token in rules["added_tokens"]:
        token["id"] = vocabulary[token["content"]]
    for subword, token in rules["post_processor"]["special_tokens"].items():
        token["ids"] = [vocabulary[subword]]

    del model.encoder.layer[layer_count:]
    sample = [encoding.ids for encoding in backend.encode_batch(texts[:_SAMPLE_TEXT_COUNT])]
    prune_feed_forward(
        model,
        feed_forward_width,
        lambda: [model(torch.tensor([ids[:position_count]])) for ids in sample],
    )
    embeddings = model.embeddings
    for table, rows in (
        (embeddings.word_embeddings, kept),
        (embeddings.position_embeddings, list(range(position_count))),
    ):
        table.weight = torch.nn.Parameter(table.weight[rows])
    sizes = {"num_hidden_layers": layer_count, "max_position_embeddings": position_count}
    model.config.update(sizes | {"vocab_size": len(kept)})
    _save_encoder(model, json.dumps(rules), directory)


def write_pipeline_encoder(
    nlp: Language, directory: Path, texts: Sequence[str], *, feed_forward_width: int
) -> None:
    """Write the transformer of `nlp` to `directory`, without its embeddings of word shapes."""
    encoder: Any = nlp.get_pipe("encoder")
    network, docs = encoder.shim.network.eval(), [*map(nlp.make_doc, texts[:_SAMPLE_TEXT_COUNT])]
    batches = list(build_batches(encoder.model, docs, is_train=True))
    prune_feed_forward(network.transformer, feed_forward_width, lambda: [*map(network, batches)])
    _save_encoder(network.transformer, encoder.shim.tokenizer.tokenizer_json, directory)


def _save_encoder(model: Any, tokenizer_json: str, directory: Path) -> None:
    special_tokens = {f"{name}_token": f"[{name.upper()}]" for name in _SPECIAL_TOKEN_NAMES}
    with stage_output(directory) as draft:
        model.save_pretrained(draft)
        PreTrainedTokenizerFast(
            tokenizer_object=Tokenizer.from_str(tokenizer_json), **special_tokens
        ).save_pretrained(draft)


@torch.no_grad()
def prune_feed_forward(model: Any, width: int, run_sample: Callable[[], object]) -> None:
    """Keep the `width` neurons of each layer whose output varies the most during `run_sample`.

    The mean output of the others moves into the bias.
    """
    for layer in model.encoder.layer if width < model.config.intermediate_size else ():
        up, down = layer.intermediate.dense, layer.output.dense
        activations = _collect_inputs(down, run_sample)
        ranking = (activations.std(0) * down.weight.norm(dim=0)).argsort(descending=True)
        kept, dropped = ranking[:width], ranking[width:]
        down.bias += down.weight[:, dropped] @ activations[:, dropped].mean(0)
        down.weight = torch.nn.Parameter(down.weight[:, kept])
        up.weight, up.bias = (torch.nn.Parameter(each[kept]) for each in (up.weight, up.bias))
    model.config.intermediate_size = min(width, model.config.intermediate_size)


def _collect_inputs(module: torch.nn.Module, run_sample: Callable[[], object]) -> torch.Tensor:
    rows: list[torch.Tensor] = []
    with module.register_forward_pre_hook(lambda _, inputs: rows.append(inputs[0].flatten(0, -2))):
        run_sample()
    return torch.cat(rows).float()
