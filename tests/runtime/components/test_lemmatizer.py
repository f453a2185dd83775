import pickle

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.lookups import Lookups
from spacy.tokens import Doc

from conll_ner.runtime.components import lemmatizer
from conll_ner.runtime.errors import DamagedFileError, UserError

TOKENS = {
    "dogs": ("NNS", "NOUN", "Number=Plur"),
    "Geese": ("NNS", "NOUN", "Number=Plur"),
    "news": ("NN", "NOUN", "Number=Sing"),
    "houses": ("NNS", "NOUN", "Number=Plur"),
    "Paris": ("NNP", "PROPN", ""),
    "Was": ("VBD", "AUX", ""),
    "n't": ("RB", "PART", ""),
    "nothin'": ("NN", "NOUN", ""),
    "Let": ("VB", "VERB", "VerbForm=Inf"),
    "'s": ("VBZ", "AUX", ""),
    "\n": ("_SP", "SPACE", ""),
}


def build_doc(nlp, words):
    tags, pos, morphs = ([TOKENS[word][column] for word in words] for column in range(3))
    return Doc(nlp.vocab, words, tags=tags, pos=pos, morphs=morphs)


def get_lemmas(nlp, words):
    return [token.lemma_ for token in nlp(build_doc(nlp, words))]


@pytest.fixture(scope="module")
def teacher():
    nlp = spacy.blank("en")
    ruler = nlp.add_pipe("attribute_ruler")
    ruler.add([[{"TAG": "VBD", "LOWER": "was"}], [{"TAG": "VBZ"}]], {"LEMMA": "be"})
    ruler.add([[{"LOWER": {"IN": ["not", "n't"]}}]], {"LEMMA": "not"})
    ruler.add([[{"LOWER": {"REGEX": "^n[ou]thin'$"}}]], {"LEMMA": "nothing"})
    ruler.add([[{"LOWER": "let"}, {"LOWER": "'s"}]], {"LEMMA": "us"}, index=1)
    ruler.add([[{"LOWER": "dogs", "DEP": "nsubj"}]], {"LEMMA": "subject"})
    lookups = Lookups()
    lookups.add_table("lemma_rules", {"noun": [["ses", "s"], ["s", ""]]})
    lookups.add_table("lemma_index", {"noun": ["house", "new"]})
    lookups.add_table("lemma_exc", {"noun": {"geese": ["goose"]}})
    nlp.add_pipe("lemmatizer", config={"mode": "rule"}).initialize(lookups=lookups)
    return nlp


@pytest.fixture(scope="module")
def source(teacher, tmp_path_factory):
    """The teacher's directory. Its config also has a pipe whose factory is not installed."""
    directory = tmp_path_factory.mktemp("teacher")
    teacher.to_disk(directory)
    config = spacy.util.load_config(directory / "config.cfg")
    config["nlp"]["pipeline"].insert(0, "transformer")
    config["components"]["transformer"] = {"factory": "not_installed"}
    config.to_disk(directory / "config.cfg")
    return directory


def build_student(source, language="en"):
    config = {"initialize": {"components": {"lemmatizer": {"source": str(source)}}}}
    nlp = spacy.blank(language, config=config)
    nlp.add_pipe("conll_ner_lemmatizer", "lemmatizer")
    nlp.initialize()
    return nlp


@pytest.fixture(scope="module")
def student(source):
    return build_student(source)


def test_tables_and_exceptions_give_the_lemmas(student):
    expected = ["dog", "goose", "news", "house", "Paris", "be", "not", "nothing", "let", "us", "\n"]
    assert get_lemmas(student, list(TOKENS)) == expected


@given(st.lists(st.sampled_from(list(TOKENS)), max_size=8))
def test_lemmas_equal_the_teachers(teacher, student, words):
    assert get_lemmas(student, words) == get_lemmas(teacher, words)


def test_a_lemma_that_is_set_is_kept(student):
    doc = build_doc(student, ["dogs", "dogs"])
    doc[0].lemma_ = "hound"
    assert [token.lemma_ for token in student(doc)] == ["hound", "dog"]


def test_lemmas_survive_a_memory_zone_and_a_full_cache(source, monkeypatch):
    monkeypatch.setattr(lemmatizer, "MAX_CACHED_LEMMAS", 2)
    nlp = build_student(source)
    for words in (["dogs"], ["dogs"], ["dogs", "houses"], ["Geese", "dogs"]):
        with nlp.memory_zone():
            assert "dog" in get_lemmas(nlp, words)
        assert "dog" not in nlp.vocab.strings


def test_the_pipe_is_stored_and_can_be_a_source(student, tmp_path):
    student.to_disk(tmp_path)
    from_bytes = spacy.util.load_model_from_config(student.config).from_bytes(student.to_bytes())
    copies = [spacy.load(tmp_path), from_bytes, pickle.loads(pickle.dumps(student))]
    for nlp in [*copies, build_student(tmp_path)]:
        assert get_lemmas(nlp, list(TOKENS)) == get_lemmas(student, list(TOKENS))
    (tmp_path / "lemmatizer" / "rules").write_bytes(b"truncated")
    with pytest.raises(DamagedFileError, match="rules is damaged"):
        spacy.load(tmp_path)


@pytest.mark.parametrize(
    ("annotations", "message"),
    [({"tags": ["NNS"]}, "'morphologizer'"), ({"pos": ["NOUN"]}, "'tagger'")],
)
def test_a_missing_pipe_is_named(student, annotations, message):
    with pytest.raises(UserError, match=message):
        student(Doc(student.vocab, ["dogs"], **annotations))


def test_an_invalid_source_is_refused(source, tmp_path):
    with pytest.raises(UserError, match="neither an installed spaCy pipeline"):
        build_student(tmp_path)
    spacy.blank("en").to_disk(tmp_path)
    with pytest.raises(UserError, match="no rule-based lemmatizer"):
        build_student(tmp_path)
    with pytest.raises(UserError, match="has the language 'en'"):
        build_student(source, "de")


def test_a_rule_lemmatizer_is_detected(teacher, student):
    lookup_nlp = spacy.blank("en")
    lookup_nlp.add_pipe("lemmatizer", config={"mode": "lookup"})
    results = map(lemmatizer.has_rule_lemmatizer, (teacher, student, lookup_nlp))
    assert list(results) == [True, True, False]


@pytest.mark.filterwarnings("error")
def test_a_source_needs_no_exceptions(teacher, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("lemmatizer", source=teacher)
    nlp.to_disk(tmp_path)
    assert get_lemmas(build_student(tmp_path), ["dogs", "\n", "Was"]) == ["dog", "\n", "was"]
