import spacy
from spacy.attrs import LENGTH

from conll_ner.runtime.batching.doc_batch import DocBatch, iter_batches

NLP = spacy.blank("en")


def test_arrays_cover_all_docs_including_empty_ones():
    batch = DocBatch(map(NLP, ["", "Oslo\n\nLima", "", "Rio"]))
    assert batch.offsets == [0, 0, 3, 3, 4]
    assert batch.word_indices.tolist() == [0, 2, 3]
    assert batch.is_hard_boundary.tolist() == [False, True, False, False]
    assert list(map(batch.get_doc_index, range(4))) == [1, 1, 1, 3]
    assert batch.split_by_doc(batch.get_columns(LENGTH)[0].tolist()) == [[], [4, 2, 4], [], [3]]
    assert DocBatch([]).get_word_boundaries().shape == DocBatch([]).get_entity_mask().shape == (0,)


def test_the_layout_is_shared_until_the_doc_is_retokenized():
    doc = NLP("New York\nLima")
    assert DocBatch([doc]).layout is DocBatch([doc]).layout
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[:2])
    assert DocBatch([doc]).is_blank.tolist() == [False, True, False]


def test_a_batch_ends_with_the_item_that_reaches_either_limit():
    batches = iter_batches(["a", "b", "cdefg", "h"], max_items=2, max_length=4)
    assert list(batches) == [["a", "b"], ["cdefg"], ["h"]]
