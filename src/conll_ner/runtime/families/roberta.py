"""RoBERTa, XLM-RoBERTa and CamemBERT."""

from typing import Any

from .bert import BertFamily


class RobertaFamily(BertFamily):
    """BERT with position IDs that start after the padding ID."""

    model_types = ("roberta", "xlm-roberta", "camembert")

    def get_first_position(self, config: Any) -> int:
        """Return the position ID of a window's first subword."""
        return int(config.pad_token_id) + 1
