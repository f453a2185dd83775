"""Entities inside markup, tables and lists, through whole pipelines."""

import re

import pytest
import spacy
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from spacy.tokens import Doc
from spacy.training import Example

import conll_ner
from conll_ner.catalog import CATALOG
from conll_ner.runtime.batching.doc_batch import DocBatch

SENTENCE = "{} left {} on Monday and moved to {}, where she opened a bakery."
ENTITIES = [("Marta Quill", "PER"), ("Siemens", "ORG"), ("New York", "LOC")]
INLINE_FORMS = [
    *("<b>{}</b>", '<a class="x y" href="https://example.com/a?b=1">{}</a>', "<Name>{}</Name>"),
    *("<span><i>{}</i></span>", "{}<sup>2</sup>", "[b]{}[/b]", "[url=http://example.com]{}[/url]"),
    *("[{}](https://example.com/a_(b))", '[{}](/a "Title")', "[{}][ref]", "**{}**", "*{}*", "_{}_"),
    *("`{}`", "~~{}~~", "***{}***", "**[{}](a.md)**", "{}[^1]", "{}[1]", "{}[3][4]", "{}[note 1]"),
    *("[[{}]]", "[[Some page|{}]]", "'''{}'''", "''[[{}]]''", "[https://example.com {}]", "{}²"),
    *("{}{{{{cite web|title=Paris}}}}", "{}[citation needed]", "\\textbf{{{}}}", "{}\\cite{{a}}"),
    *("<https://example.com|{}>", "[{}|https://example.com]", "`{} <https://example.com>`_"),
    *("\x1b[1m{}\x1b[0m", "{}™", "🎉{}🎉", "{}❤️"),
]
CONLL_LABELS = {"PERSON": "PER", "GPE": "LOC"}
POSSESSIVE = re.compile(r"('|´|&#39;)s$")


ADJACENT_LINKS = "Yesterday the painter Ilse Varga [of](a) [Hungary](b) [met](c) a bishop"
KNOWN_ERRORS = {
    ("web", "1. Ada Okafor\n2. Oslo\n3. Siemens"),
    ("web", "We met Marta\nQuill at the station."),
    ("web", "> We met Marta\n> Quill at the station."),
    ("web-fast", "We met Marta\nQuill at the station."),
    ("web-fast", "> We met Marta\n> Quill at the station."),
    ("web-fast", ADJACENT_LINKS),
}


@pytest.fixture(scope="module", params=CATALOG)
def ready_made(request):
    return conll_ner.load(request.param)


def get_entities(doc):
    """Return the names, with the labels and boundaries of CoNLL-2003."""
    names = (entity for entity in doc.ents if entity.label_ not in ("DATE", "CARDINAL"))
    return [(POSSESSIVE.sub("", e.text), CONLL_LABELS.get(e.label_, e.label_)) for e in names]


@pytest.fixture
def mark_known_error(request):
    """Expect a failure on a text that this pipeline's weights get wrong. usage.md lists these."""

    def mark(text):
        if (request.node.callspec.params["ready_made"], text) in KNOWN_ERRORS:
            request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError))
        return text

    return mark


def get_scored_entities(doc):
    return [(entity.text, entity.label_, entity._.score) for entity in doc.ents]


@pytest.mark.parametrize("form", INLINE_FORMS, ids=ascii)
def test_inline_markup_changes_neither_an_entity_nor_its_score(ready_made, form):
    plain = ready_made(SENTENCE.format(*(name for name, _ in ENTITIES)))
    marked_up = ready_made(SENTENCE.format(*(form.format(name) for name, _ in ENTITIES)))
    assert get_entities(plain) == ENTITIES
    assert get_scored_entities(marked_up) == get_scored_entities(plain)


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["{}", "{}", *INLINE_FORMS]), min_size=10, max_size=10))
def test_markup_around_any_word_is_no_evidence(ready_made, forms):
    words = ["Yesterday", "the", "painter", "Ilse Varga", "of", "Hungary", "met", "a", "bishop"]
    marked_up = " ".join(form.format(word) for form, word in zip(forms, words, strict=False))
    doc = ready_made(marked_up)
    assert doc.text == marked_up
    assume(not DocBatch([doc]).layout.boundaries.any())  # adjacent links are read as list items
    assert get_entities(doc) == [("Ilse Varga", "PER"), ("Hungary", "LOC")]


def test_names_are_found_beside_adjacent_links(ready_made, mark_known_error):
    doc = ready_made(mark_known_error(ADJACENT_LINKS))
    assert get_entities(doc) == [("Ilse Varga", "PER"), ("Hungary", "LOC")]


@pytest.mark.parametrize(
    "form",
    [
        *("<p>{}</p>", "<html><body><div>\n<p>{}</p></div>", "# {}", "> {}", "- {}", "•{}"),
        "<script>var city = 'Paris';</script>{}<style>p {{font: Georgia}}</style>",
    ],
)
def test_block_markup_is_not_read(ready_made, form):
    text = SENTENCE.format(*(name for name, _ in ENTITIES))
    assert get_entities(ready_made(form.format(text))) == ENTITIES


@pytest.mark.parametrize(
    ("spaced", "glued"),
    [
        ("Marta Quill; Tomas Brenner; Ilse Varga", "Marta Quill;Tomas Brenner;Ilse Varga"),
        ("Marta Quill | Oslo | Siemens", "Marta Quill|Oslo|Siemens"),
        ("Marta Quill (CEO) spoke.", "Marta Quill(CEO)spoke."),
        ("Marta Quill, -- who lived in Oslo -- left.", "Marta Quill,--who lived in Oslo--left."),
        ("We met Marta Quill - she was late.", "We met Marta Quill- she was late."),
        ("Marta Quill's dog barked.", "Marta Quill´s dog barked."),
        ("She flew Berlin -> Munich / Oslo.", "She flew Berlin->Munich/Oslo."),
        ("He joined NATO. Then he left Oslo.", "He joined NATO.Then he left Oslo."),
        ("She left Oslo 東京 for Lima.", "She left Oslo東京for Lima."),
    ],
)
def test_spaces_around_punctuation_do_not_matter(ready_made, spaced, glued):
    expected = get_entities(ready_made(spaced))
    assert [name.replace(" ", "") for name, _ in get_entities(ready_made(glued))] == [
        name.replace(" ", "") for name, _ in expected
    ]
    assert expected


@pytest.mark.parametrize(
    "form",
    [
        *("{}\t{}\t{}", "|{}|{}|{}|", "Attendees:\n{}\n{}\n{}", "{}\r\n{}\r\n{}", "{}\n\n{}\n\n{}"),
        *("•{}\n•{}\n•{}", "{} • {} • {}", "- {}\n- {}\n  * {}", "1. {}\n2. {}\n3. {}"),
        *("<td>{}</td><td>{}</td> <td>{}</td>", "<li>{}</li><li>{}<br>{}", '"{}\\n{}\\n{}"'),
        *("<name>{}</name><name>{}</name> <name>{}</name>", "[{}](a) [{}](b) [[{}]]"),
        *("{}   {}      {}", "{}、{}，{}", "@{}, @{}, @{}"),
        '{{"a":"{}","b":["{}","{}"]}}',
    ],
    ids=ascii,
)
@pytest.mark.parametrize("names", [["Marta", "Tomas", "Owen"], ["Ada Okafor", "Oslo", "Siemens"]])
def test_each_cell_and_list_item_is_its_own_entity(ready_made, mark_known_error, form, names):
    doc = ready_made(mark_known_error(form.format(*names)))
    assert [name for name, _ in get_entities(doc)] == names


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We met Marta\nQuill at the station.", "Marta\nQuill"),
        ("> We met Marta\n> Quill at the station.", "Marta\n> Quill"),
        ("We met <em>Marta</em> <em>Quill</em> at the station.", "Marta</em> <em>Quill"),
        ("We met Hans M&uuml;ller&#39;s dog.", "Hans M&uuml;ller"),
        ('<row city="Oslo"/>', "Oslo"),
    ],
)
def test_an_entity_may_contain_a_line_wrap_or_inline_markup(
    ready_made, mark_known_error, text, expected
):
    assert [name for name, _ in get_entities(ready_made(mark_known_error(text)))] == [expected]


def test_no_span_crosses_a_sentence_start_that_the_caller_set(ready_made):
    words = ["We", "thanked", "Marta", "Tomas", "left", "early"]
    doc = ready_made(Doc(ready_made.vocab, words=words, sent_starts=[1, -1, -1, 1, -1, -1]))
    assert get_entities(ready_made(" ".join(words))) == [("Marta Tomas", "PER")]
    # The encoder does not read the start, so a model that is sure of one name may drop its half.
    assert [entity.text for entity in doc.ents] in (["Marta", "Tomas"], ["Marta"], ["Tomas"])
    assert all(span.end <= 3 or span.start >= 3 for span in doc.spans["chunks"])


def test_markup_is_tagged_as_a_symbol(ready_made):
    assert [token.pos_ for token in ready_made("<b>Oslo</b>")] == ["SYM", "PROPN", "SYM"]


def test_a_newly_trained_pipeline_ignores_markup(nlp):
    plain = nlp("Maria Okafor visited Berlin on Monday.")
    marked_up = nlp("[Maria Okafor](a.md) visited <b>Berlin</b>[1] on Monday.")
    assert get_scored_entities(marked_up) == get_scored_entities(plain) != []


def test_open_ner_and_answerer_in_a_blank_pipeline(real_qa_model):
    nlp = spacy.blank("en")
    nlp.add_pipe("open_ner", config={"labels": ["person", "city"]})
    answerer = nlp.add_pipe("answerer")
    doc = nlp("<b>Marta Quill</b>[1] was born in [Lisbon](https://example.com).[2]")
    assert [span.text for span in doc.spans["open_ner"]] == ["Marta Quill", "Lisbon"]
    assert answerer.answer(doc, "Where was she born?").text == "Lisbon"
    table = nlp("Marta\tOslo\nTomas\tLima")
    assert {span.text for span in table.spans["open_ner"]} == {"Marta", "Oslo", "Tomas", "Lima"}


def test_training_reports_gold_entities_that_are_markup(nlp):
    example = Example.from_dict(nlp.make_doc("As shown in [12]."), {"entities": [(12, 16, "PER")]})
    nlp.get_pipe("ner").initialize(lambda: [example])
    assert "'[12]' (PER) start or end with markup" in nlp.get_pipe("ner").initialization_note


def test_only_a_spaced_number_sign_is_a_heading_mark(ready_made):
    doc = ready_made("# Oslo\n#1234")
    assert DocBatch([doc]).layout.is_markup.tolist() == [1, 0, 0, 0, 0]


def test_the_exponent_of_a_unit_is_not_a_footnote_mark(ready_made):
    doc = ready_made("Tom² has 85 m², 12km² and 5 ft³.")
    assert [doc[index].text for index in DocBatch([doc]).layout.is_markup.nonzero()[0]] == ["²"]
    assert {"m²", "12km²", "ft³"} <= {token.text for token in doc}
