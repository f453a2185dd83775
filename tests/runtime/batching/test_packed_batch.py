import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from conll_ner.runtime.batching.packed_batch import Packing, WindowInput, pack_windows
from conll_ner.runtime.tokenization.template import Template

WORDS = ["[CLS]", "[SEP]", "a", "b", "c"]
WORD_IDS = st.lists(st.integers(2, 4), min_size=1, max_size=12)


def build_tokenizer(pair_template):
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special_tokens = [("[CLS]", 0), ("[SEP]", 1)]
    tokenizer.post_processor = processors.TemplateProcessing("$A", pair_template, special_tokens)
    return tokenizer


def build_window(prompt, ids):
    indices = np.arange(len(ids))
    return WindowInput(np.array(ids), np.ones((len(ids), 2), int), indices, indices, prompt)


@pytest.mark.parametrize(
    "pair_template",
    ["[CLS] $A [SEP] $B:1 [SEP]:1", "[CLS] $A [SEP] [SEP] $B [SEP]", "$A [SEP] $B:1 [CLS]:2"],
)
@given(st.lists(st.tuples(WORD_IDS, WORD_IDS), max_size=6), st.sampled_from([0, 8]))
def test_a_window_with_a_prompt_is_packed_as_the_tokenizer_encodes_a_pair(
    pair_template, pairs, pad_to
):
    tokenizer = build_tokenizer(pair_template)
    template = Template.from_encoding(tokenizer.encode("a", "a"))
    windows, indices = [build_window(*pair) for pair in pairs], []
    for batch in pack_windows(windows, template, 32, Packing(64, pad_to)):
        assert batch.output_indices.tolist() == list(range(len(batch.ids)))
        indices += batch.window_indices
        for position, index in enumerate(batch.window_indices):
            rows, (prompt, text) = slice(*batch.offsets[position : position + 2]), pairs[index]
            expected = tokenizer.encode(*(" ".join(WORDS[i] for i in ids) for ids in pairs[index]))
            assert batch.ids[rows].tolist() == expected.ids
            assert batch.type_ids[rows].tolist() == expected.type_ids
            output = template.split_output(batch.ids[rows], len(prompt))
            assert (output.prompt.tolist(), output.text.tolist()) == (prompt, text)
            assert WORDS[output.summary] == "[CLS]"
    assert sorted(indices) == list(range(len(pairs)))
