"""On the real model. tests/test_manual.py runs the manual's examples on it."""

import pytest
import spacy

from conll_ner.export.pretrained import get_ready_made_adapter


def test_the_adapter_is_small():
    assert get_ready_made_adapter().stat().st_size < 10**7


@pytest.mark.slow
@pytest.mark.usefixtures("real_qa_model")
def test_both_pipes_share_a_base_model_and_the_answer_in_a_long_text_is_correct():
    nlp = spacy.blank("en")
    open_ner, answerer = nlp.add_pipe("open_ner"), nlp.add_pipe("answerer")
    assert open_ner.shim.base is answerer.shim.base and answerer.shim.uses_int8
    filler = "The weather stayed dry, and the harvest came early that year. " * 90
    doc = nlp.make_doc(f"{filler}The shipyard was founded by Ada Okafor. {filler[:1000]}")
    assert answerer.answer(doc, "Who founded the shipyard?").text == "Ada Okafor"
