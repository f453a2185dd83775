"""Which labels a job reports, and which pipes it runs."""

import json
from pathlib import Path

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import DocBin, Span

import conll_ner
from conll_ner.runtime.errors import UserError
from conll_ner.serving.annotator import Annotator, PipelineOptions, Query
from conll_ner.serving.label_selection import filter_entities, split_labels
from conll_ner.serving.outputs.formats import Annotations
from conll_ner.serving.pipe_selection import remove_unused_pipes

CONLL = ["LOC", "MISC", "ORG", "PER"]
WEB = ["DATE", "GPE", "LOC", "NORP", "ORG", "PERCENT", "PERSON", "WORK_OF_ART"]


def split_list(text, available):
    selected, open_types = split_labels(dict.fromkeys(text.split(","), ""), available)
    return ",".join(sorted(selected)), ",".join(open_types)


@pytest.mark.parametrize(
    ("requested", "available", "expected"),
    [
        ("PER,ORG", CONLL, ("ORG,PER", "")),
        ("per,Org", CONLL, ("ORG,PER", "")),
        ("person,work of art,drug", WEB, ("PERSON,WORK_OF_ART", "drug")),
        ("person,organ,location", CONLL, ("", "person,organ,location")),
        ("PERSON,FOOTBALL_CLUB", CONLL, ("", "PERSON,FOOTBALL_CLUB")),
        ("PER,DATE", CONLL, ("PER", "DATE")),
        ("PER,GPE", [], ("", "PER,GPE")),
        ("gene", ["GENE", "Gene", "gene"], ("gene", "")),
    ],
)
def test_labels_are_divided_into_the_pipelines_and_open_types(requested, available, expected):
    assert split_list(requested, available) == expected


@pytest.mark.parametrize(
    ("requested", "available", "suggestion"),
    [
        ("PER,ORG,LOC", WEB, "PERSON"),
        ("per", WEB, "PERSON"),
        ("MISC", WEB, "NORP or WORK_OF_ART"),
        ("DATES", WEB, "DATE"),
        ("PERSON,ORG", CONLL, "PER"),
        ("GPE", CONLL, "LOC"),
    ],
)
def test_a_near_miss_names_the_pipelines_label(requested, available, suggestion):
    with pytest.raises(UserError, match=rf"Did you mean {suggestion}\?"):
        split_list(requested, available)


def test_a_label_with_a_description_is_an_open_type():
    requested = {"PER": "a chemical", "ORG": "a church instrument"}
    assert split_labels(requested, WEB) == (frozenset(), requested)


@given(st.sets(st.sampled_from(WEB), min_size=1), st.sampled_from([str.lower, str.title, str]))
def test_any_labels_of_the_pipeline_need_no_open_ner(labels, change_case):
    assert split_labels({change_case(label): "" for label in labels}, WEB) == (labels, {})


def test_a_selected_inner_entity_replaces_the_outer_one():
    doc = spacy.blank("xx")("Bank of Lima")
    doc.spans["entities"] = [outer := Span(doc, 0, 3, "ORG"), Span(doc, 2, 3, "LOC")]
    doc.ents = [outer]
    filter_entities(doc, {"LOC"})
    assert [span.text for span in (*doc.ents, *doc.spans["entities"])] == ["Lima", "Lima"]


def test_a_filter_runs_only_the_entity_pipes():
    annotator = Annotator(PipelineOptions("conll", "cpu"), Query({"per": ""}))
    assert annotator.nlp.component_names == ["encoder", "ner"]


def test_the_filter_and_disable_apply_to_docbins(cli):
    Path("a.txt").write_text("Ada Okafor left Siemens for New York.")
    cli("tag", "a.txt", "--labels", "LOC", "--disable", "chunker", "-o", "a.spacy")
    (doc,) = DocBin().from_disk("a.spacy").get_docs(spacy.blank("xx").vocab)
    assert ([e.text for e in doc.ents], doc[0].tag_, [*doc.spans]) == (["New York"], "NNP", [])
    assert "Its pipes are encoder, tagger" in cli("tag", "a.txt", "--disable", "parser", fails=True)


def test_a_ruler_keeps_the_pipes_before_it_and_adds_its_labels(cli):
    nlp = conll_ner.load()
    ruler = nlp.add_pipe("entity_ruler", after="tagger")
    ruler.add_patterns([{"label": "ACTION", "pattern": [{"POS": "VERB"}]}])
    nlp.to_disk("ruled")
    remove_unused_pipes(nlp, Annotations.ENTITIES)
    assert nlp.pipe_names == ["encoder", "tagger", "entity_ruler", "ner"]
    Path("a.txt").write_text("Ada Okafor left Siemens.")
    row = json.loads(cli("tag", "a.txt", "--model", "ruled", "--labels", "action,PER"))
    assert [entity["text"] for entity in row["ents"]] == ["Ada Okafor", "left"]


def test_sentences_and_lemmas_are_predicted_only_for_the_formats_that_write_them(cli):
    annotator = Annotator(PipelineOptions("web-fast", "cpu"), Query())
    assert (annotator.nlp.pipe_names, len(annotator.pipeline_labels)) == (["encoder", "ner"], 18)
    Path("a.txt").write_text("Ada Okafor left. She was in Oslo.")
    columns = cli("tag", "a.txt", "--model", "web-fast", "--labels", "gpe", "--format", "conll")
    assert columns.endswith("left O\n. O\n\nShe O\nwas O\nin O\nOslo B-GPE\n. O\n\n")
    cli("tag", "a.txt", "--model", "web-fast", "-o", "a.spacy")
    (doc,) = DocBin().from_disk("a.spacy").get_docs(spacy.blank("xx").vocab)
    assert [sentence[-2].lemma_ for sentence in doc.sents] == ["leave", "Oslo"]
    nlp = conll_ner.load("web-fast")
    remove_unused_pipes(nlp, Annotations.SENTENCES)
    assert nlp.pipe_names == ["encoder", "ner", "senter"]
