import gzip

import numpy as np
import pytest
import spacy
from spacy.tokens import Doc

from conll_ner.runtime.errors import UserError
from conll_ner.training.lexicon import build_lexicon

GLOVE = "the 0.5 -1\nOslo 2 1e-1\n. . . 3 4\n\u00a0 5 6\nthe 9 9\nbergen 7 8\n"
NLP = spacy.blank("en")


def look_up_vectors(source, text, max_words=100, training_text="the Oslo"):
    tokenizer, rows, vectors = build_lexicon(str(source), "", max_words)([NLP(training_text)])
    ids = tokenizer(NLP(text)).ids[:, 0]
    return [vectors[rows[i]].tolist() if i else None for i in ids]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("word2vec.vec", ("6 2\n" + GLOVE.replace("\n", " \n")).encode()),
        ("windows.txt", f"6 2\n{GLOVE}\n".replace("\n", "\r\n").encode("utf-8-sig")),
        ("tabs.tsv", GLOVE.replace(" ", "\t").encode()),
        ("glove.txt.gz", gzip.compress(GLOVE.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_file_format_gives_the_same_case_insensitive_vectors(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    vectors = look_up_vectors(tmp_path / name, "The oslo Bergen Rome")
    assert vectors == [[0.5, -1], pytest.approx([2, 0.1]), [7, 8], None]


def test_past_the_limit_only_the_training_datas_words_are_kept(tmp_path):
    (path := tmp_path / "glove.txt").write_text(GLOVE, encoding="utf-8")
    vectors = look_up_vectors(path, "the Oslo Bergen", max_words=1, training_text="Bergen")
    assert vectors == [[0.5, -1], None, [7, 8]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"the 1 2\nOslo 1\n", "line 2: 1 numbers, but expected 2"),
        (b"the 1 2\nOslo 0.1 0.2 0.3\n", "line 2: 3 numbers"),
        (b"the 1 2\nOslo 0,5 2\n", "line 2: '0,5' is not a number"),
        (b"the 1 2\nOslo nan 2\n", "line 2: 'nan' is not a number"),
        (b"the,1,2\n", "line 1: no numbers"),
        (b"2 2\nthe " + np.array([1, -2], "f").tobytes(), "line 2: this is not UTF-8.*binary"),
        (b"3 2\nthe 1 2\n", "1 vectors, but its header declares 3"),
        (b"", "it has 0 vectors"),
        (b"the 0 0\n", "all its numbers are 0"),
        (b"der 1 2\n", "no word of the training data"),
        (b"the" + b" 1" * 60_000, "line 1: over 100,000 characters"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "bad.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        look_up_vectors(tmp_path / "bad.txt", "the")


def test_a_spacy_pipeline_gives_its_vectors_and_words_share_rows(tmp_path):
    nlp = spacy.blank("en")
    nlp.to_disk(tmp_path / "bare")
    nlp.vocab.set_vector("the", np.array([1, 2], "f"))
    nlp.vocab.set_vector("Oslo", np.array([3, 4], "f"))
    nlp.vocab.vectors.add(nlp.vocab.strings.add("Bergen"), row=1)
    nlp.to_disk(tmp_path / "vectors")
    assert look_up_vectors(tmp_path / "vectors", "the Bergen Rome") == [[1, 2], [3, 4], None]
    with pytest.raises(UserError, match="has no word vectors"):
        look_up_vectors(tmp_path / "bare", "the")
    with pytest.raises(UserError, match=r"There are no vectors 'glove\.txt'"):
        look_up_vectors("glove.txt", "the")


def test_past_the_limit_no_word_of_an_entity_is_kept(tmp_path):
    (path := tmp_path / "glove.txt").write_text(GLOVE, encoding="utf-8")
    doc = Doc(NLP.vocab, ["Oslo", "Bergen", "bergen"], ents=["O", "B-LOC", "O"])
    tokenizer, _, _ = build_lexicon(str(path), "", 1)([doc])
    assert set(tokenizer.backend_tokenizer.get_vocab()) == {" ", "the", "Oslo"}


def test_a_hashed_lexicon_depends_only_on_the_number_of_distinct_words():
    first, second = (
        build_lexicon("none", "")([NLP(" ".join(f"{prefix}{i}" for i in [*range(200)] * 2))])
        for prefix in ("patient", "case")
    )
    assert first.tokenizer.tokenizer_json == second.tokenizer.tokenizer_json
    assert (len(first.rows), first.vectors) == (101, None)
    lower, upper, other = first.tokenizer(NLP("patient1 PATIENT1 unseen")).ids[:, :4].tolist()
    assert lower == upper != other
    assert all(0 < word_id <= 100 for word_id in lower + other)


def test_derived_vectors_keep_the_distances_between_the_encoders_embeddings(encoders):
    from transformers import AutoModel

    _, _, vectors = build_lexicon("auto", str(encoders["bert"]))([])
    table = AutoModel.from_pretrained(encoders["bert"]).get_input_embeddings().weight.detach()
    distances, expected = (np.linalg.norm(x[1:] - x[:-1], axis=1) for x in (vectors, table.numpy()))
    assert distances == pytest.approx(expected, rel=1e-3)
