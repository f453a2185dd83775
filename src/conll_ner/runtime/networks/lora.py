"""The base model of `open_ner` and `answerer` in torch, and its copy with a LoRA adapter."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import nn

from ..artifacts.adapter import DOWN, HEAD, UP
from ..artifacts.model_artifact import ModelArtifact
from ..artifacts.quantization import Weights
from ..batching.packed_batch import WindowInput
from ..errors import UserError
from ..heads.open_tags import compute_open_tag_scores
from ..pretrained.loading import restore_model
from ..tokenization.template import WindowOutput
from .network import to_numpy
from .transformer import Transformer

_LORA_SCALE = 2  # alpha divided by the rank
# For each of peft's parameter names: the stored name, and the factor folded into the stored value.
_LORA_NAMES = {".lora_A.default.weight": (DOWN, 1), ".lora_B.default.weight": (UP, _LORA_SCALE)}
_MATCH_WIDTH = 256
_INITIAL_TAG_BIAS = -3.5  # of B and I, against 0 for O


class PromptTransformer(Transformer):
    """Outputs each subword's start and end logits or, if it has an adapter, its vector."""

    def __init__(self, artifact: ModelArtifact) -> None:
        weights = artifact.load_weights()
        transformer = restore_model(artifact.config_json, weights, has_answer_head=True)
        super().__init__(transformer, artifact.metadata["padding_id"], False, mixed_precision=True)
        self.uses_type_ids = artifact.metadata["has_types"]
        self.head = nn.ParameterDict()  # empty without an adapter
        transformer.requires_grad_(False)
        for module in transformer.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0  # an adapter is too small to need it

    def copy_with_adapter(self, weights: Weights, rank: int = 0) -> Self:
        """Return a copy that shares the base weights, and has a trainable adapter.

        The adapter has `weights` or, if that is empty, new weights of the given `rank`.
        """
        try:
            from peft import LoraConfig, inject_adapter_in_model
        except ImportError as error:
            raise UserError("Training open_ner, or a GPU, needs peft: pip install peft") from error

        network = copy.deepcopy(self, {id(weight): weight for weight in self.parameters()}).train()
        encoder = network.transformer = network.transformer.base_model
        rank = next((len(array) for name, array in weights.items() if name.endswith(DOWN)), rank)
        layers = [name for name, module in encoder.named_modules() if isinstance(module, nn.Linear)]
        layers = [name for name in layers if "pooler" not in name]
        config = LoraConfig(r=rank, lora_alpha=_LORA_SCALE * rank, target_modules=layers)
        inject_adapter_in_model(config, encoder)
        network.head = _build_head(self.width).to(self.device)
        for name, parameter, factor in network._iter_adapter_parameters() if weights else ():
            parameter.data = torch.tensor(weights[name] / factor, device=self.device)
        return network

    def get_weights(self) -> Weights:
        """Return a copy of the adapter's weights."""
        parameters = self._iter_adapter_parameters()
        return to_numpy({name: value.detach() * factor for name, value, factor in parameters})

    def compute_loss(self, window: WindowInput, output: WindowOutput, *arrays: Any) -> torch.Tensor:
        """Return the cross-entropy of `output`, summed over the words and labels of `window`.

        `arrays` are the prompt's pooling matrix, the target tags and their weights.
        """
        first_subwords, pooling, tags, weights = self.to_tensors(window.first_subwords, *arrays)
        words, labels = output.text.index_select(0, first_subwords), pooling @ output.prompt
        scores = compute_open_tag_scores(dict(self.head), words, labels, nn.functional.linear)
        log_probabilities = nn.functional.pad(scores, (0, 0, 1, 0)).log_softmax(dim=1)
        is_target = tags[:, None] == torch.arange(3, device=self.device)[:, None]
        return -(log_probabilities * is_target * weights[:, None]).sum()

    def center_head(self, sample: list[WindowOutput]) -> None:
        """Subtract the mean vectors of `sample`, whose few large columns would dominate."""
        label_mean = torch.cat([output.prompt for output in sample]).detach().mean(0)
        word_mean = torch.cat([output.text for output in sample]).detach().mean(0)
        self.head["word_bias"].data = -self.head["word"].data @ word_mean
        self.head["label_bias"].data = -self.head["label"].data @ label_mean

    def _select_output(self, output: Any) -> torch.Tensor:
        if self.head:
            return super()._select_output(output)
        return torch.stack([output.start_logits, output.end_logits], dim=2)

    def _iter_adapter_parameters(self) -> Iterator[tuple[str, nn.Parameter, int]]:
        """Yield each stored name, its parameter, and the factor from it to the stored value."""
        for name, parameter in self.transformer.named_parameters():
            for suffix, (stored_suffix, factor) in _LORA_NAMES.items():
                if name.endswith(suffix):
                    yield name.removesuffix(suffix) + stored_suffix, parameter, factor
        yield from ((HEAD + name, parameter, 1) for name, parameter in self.head.items())


def _build_head(width: int) -> nn.ParameterDict:
    """Words and labels start with the same projection, so that a word matches a similar label."""
    projection = torch.randn(_MATCH_WIDTH, width) * width**-0.5
    parameters = {"label": projection, "label_bias": torch.zeros(_MATCH_WIDTH)}
    parameters |= {"word": projection.repeat(2, 1) / 2, "word_bias": torch.zeros(2 * _MATCH_WIDTH)}
    parameters |= {"tag": torch.zeros(2, width), "tag_bias": torch.full((2,), _INITIAL_TAG_BIAS)}
    return nn.ParameterDict(parameters)
