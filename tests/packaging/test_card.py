from itertools import pairwise

import pytest
from huggingface_hub import ModelCard
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from conll_ner.packaging.card import render_model_card

ROW = {"p": 0.5, "r": 0.25, "f": 1 / 3}


def build_meta(label="DRUG", corpus="notes", **training):
    return {
        "lang": "en",
        "labels": {"encoder": [], "ner": [label]},
        "pipeline": ["encoder", "ner"],
        "training": {"corpus": corpus, **training},
        "performance": {"ents_per_type": {label: ROW}, **{f"ents_{m}": ROW[m] for m in ROW}},
        "measured": {"file": "test.spacy", "corpus": corpus, "device": "CPU"},
    }


def test_a_card_states_only_the_terms_and_limitations_of_its_corpus():
    notes, news = (
        render_model_card("en_x", build_meta(corpus=corpus)) for corpus in ("notes", "conll2003")
    )
    assert "| DRUG | 50.00 | 25.00 | 33.33 |" in notes
    assert "Trained on notes, whose terms apply" in notes
    for phrase in ("licensed for research use", "news of 1996"):
        assert phrase in news
        assert phrase not in notes


def test_a_students_card_names_its_teachers_and_calls_their_text_model_labelled():
    card = render_model_card("en_x", build_meta(teachers=["big", "bigger"], taught_words=1200))
    assert "1,200 words of model-labelled text. The teachers are big, bigger." in card


@given(st.lists(st.sampled_from([*"a|*_`\\[]()!<>&#\n ", "<b>", "&amp;", "~~"]), min_size=1))
def test_a_users_label_stays_text(parts):
    label = f"x{''.join(parts)}y"
    tokens = MarkdownIt("js-default", {"html": True}).parse(
        render_model_card("en", build_meta(label))
    )
    cells = [
        [(child.type, child.content) for child in token.children]
        for before, token in pairwise(tokens)
        if before.type == "td_open"
    ]
    assert cells[1] == cells[2] == [("text", " ".join(label.split()))]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("Apache-2.0", {"license": "apache-2.0"}),
        ("LicenseRef-openrail", {"license": "openrail"}),
        ("", {"license": "unknown"}),
        ("MIT AND LicenseRef-X-3.0", {"license": "other", "license_name": "mit-and-x-3.0"}),
        ("Ours:\n---\nsee §2", {"license": "other", "license_name": "ours-see-2"}),
    ],
)
def test_the_header_has_a_license_that_the_hub_knows_and_no_null_metric(expression, expected):
    meta = build_meta(corpus="my: notes") | {"license": expression}
    meta["performance"]["tag_acc"] = None
    data = ModelCard(render_model_card("en_x", meta)).data
    assert {k: v for k, v in data.to_dict().items() if k.startswith("license")} == expected
    assert [result.metric_value for result in data.eval_results] == [0.5, 0.25, 0.3333]
    assert data.eval_results[0].dataset_type == "my-notes"
