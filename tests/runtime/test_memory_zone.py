import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import spacy

from conll_ner.runtime.memory_zone import MAX_BLOCKS_PER_ZONE


def enter_zone(nlp):
    with nlp.memory_zone():
        nlp.make_doc("Quillon")


def test_threads_tag_inside_memory_zones_and_leave_no_strings(nlp):
    def tag_text(index):
        text = f"Maria Okafor visited Berlin on Monday. Quillon{index} Quillon{index // 4}"
        with nlp.memory_zone():
            doc = nlp(text)
            return doc.text == text and doc.ents[0].text

    tag_text(0)
    string_count = len(nlp.vocab.strings)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(tag_text, range(100))) == {"Maria Okafor"}
    assert len(nlp.vocab.strings) == string_count


@pytest.mark.parametrize("factory", ["conll_ner_encoder", "open_ner", "answerer"])
def test_a_block_outlives_another_threads_and_a_nested_one(factory):
    nlp = spacy.blank("en")
    nlp.add_pipe(factory)
    nlp.remove_pipe(factory)
    for each in (nlp, pickle.loads(pickle.dumps(nlp))):
        with each.memory_zone(), ThreadPoolExecutor(1) as pool:
            each.make_doc("Brennerova")
            pool.submit(enter_zone, each).result()
            enter_zone(each)
            assert "Brennerova" in each.vocab.strings
        assert "Brennerova" not in each.vocab.strings


def test_a_full_zone_ends_before_another_thread_enters(nlp):
    is_entering = Event()

    def has_old_string():
        is_entering.set()
        with nlp.memory_zone():
            return "Quillon" in nlp.vocab.strings

    with ThreadPoolExecutor(1) as pool:
        with nlp.memory_zone():
            for _ in range(MAX_BLOCKS_PER_ZONE):
                enter_zone(nlp)
            future = pool.submit(has_old_string)
            is_entering.wait()
        assert not future.result()


def test_a_full_zone_that_waits_for_another_thread_does_not_deadlock(nlp):
    with nlp.memory_zone(), ThreadPoolExecutor(1) as pool:
        for _ in range(MAX_BLOCKS_PER_ZONE):
            enter_zone(nlp)
        pool.submit(enter_zone, nlp).result()
        assert "Quillon" in nlp.vocab.strings


def test_an_exception_ends_the_zone(nlp):
    with pytest.raises(KeyError), nlp.memory_zone():
        raise KeyError(nlp.make_doc("Quillon").text)
    assert "Quillon" not in nlp.vocab.strings
