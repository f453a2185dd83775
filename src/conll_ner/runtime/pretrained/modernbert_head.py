"""The encoder of an imported ModernBERT token classifier."""

from typing import Any

from transformers.models.modernbert import modeling_modernbert


class ModernBertWithHead(modeling_modernbert.ModernBertModel):
    """Ends with the classifier's prediction head, so that the pipe's head is one linear layer."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.head = modeling_modernbert.ModernBertPredictionHead(config)
        self.post_init()

    def forward(self, *arguments: Any, **options: Any) -> Any:
        """Return the output of `ModernBertModel`, with the head applied to its last state."""
        output = super().forward(*arguments, **options)
        output.last_hidden_state = self.head(output.last_hidden_state)
        return output
