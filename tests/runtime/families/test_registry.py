import json

import pytest

from conll_ner.runtime.families.registry import get_family

MODERNBERT = {"model_type": "modernbert", "hidden_activation": "gelu"}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"model_type": "camembert", "hidden_act": "gelu"}, "RobertaFamily"),
        ({"model_type": "bert", "hidden_act": "gelu"}, "BertFamily"),
        ({"model_type": "bert", "hidden_act": "relu"}, "ModelFamily"),
        ({"model_type": "bert", "hidden_act": "gelu", "is_decoder": True}, "ModelFamily"),
        (MODERNBERT, "ModernBertFamily"),
        (MODERNBERT | {"rope_parameters": {"global": {"rope_type": "yarn"}}}, "ModelFamily"),
        ({"model_type": "luke", "longest_span": 4}, "LukeFamily"),
        ({"model_type": "luke"}, "ModelFamily"),
        ({"model_type": "mpnet", "hidden_act": "gelu"}, "ModelFamily"),
    ],
)
def test_a_config_that_no_family_implements_gets_the_generic_one(config, expected):
    assert type(get_family(json.dumps(config))).__name__ == expected
