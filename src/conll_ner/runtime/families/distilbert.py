"""DistilBERT."""

from typing import Any

from .bert import BertFamily


class DistilBertFamily(BertFamily):
    """BERT with other module names, and without token type embeddings."""

    model_types = ("distilbert",)
    activation_key = "activation"
    layer_prefix = "transformer.layer"
    qkv_modules = ("attention.q_lin", "attention.k_lin", "attention.v_lin")
    attention_output_modules = ("attention.out_lin", "sa_layer_norm")
    feed_forward_modules = ("ffn.lin1", "ffn.lin2", "output_layer_norm")

    def parse_config(self, config_json: str) -> Any:
        """Return `config_json`, with the aliases that transformers adds."""
        config = super().parse_config(config_json)
        config.hidden_size, config.num_hidden_layers = config.dim, config.n_layers
        config.num_attention_heads = config.n_heads
        return config
