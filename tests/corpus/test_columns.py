import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities
from spacy.vocab import Vocab

from conll_ner.corpus import formats
from conll_ner.corpus.articles import count_articles
from conll_ner.corpus.docs import make_doc
from conll_ner.runtime.errors import UserError

CLEAN = """\
-DOCSTART- -X- O O

Ada NNP I-NP I-PER
Núñez NNP I-NP I-PER
Oslo NNP B-NP I-LOC
Bergen NNP I-NP B-LOC

Norway NNP I-NP I-LOC
# # O O

-DOCSTART- -X- -X- O

Rain NN I-NP O
"""


def test_iob1_is_read_sentence_by_sentence(reader):
    (first, second), _ = articles = reader.read(CLEAN)
    assert count_articles(articles) == (2, 7, 4)
    assert first.entities == [(0, 2, "PER"), (2, 3, "LOC"), (3, 4, "LOC")]
    assert first.chunks == [(0, 2, "NP"), (2, 4, "NP")]
    assert (second.words, second.pos, second.entities) == (
        ["Norway", "#"],
        ["NNP", "#"],
        [(0, 1, "LOC")],
    )


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "   "),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("\n\n", "\n\n\n\n"),
        CLEAN.replace("-DOCSTART- -X- O O\n\n", "-DOCSTART-\n"),
        CLEAN.rstrip(),
    ],
)
def test_line_endings_and_whitespace_do_not_change_the_result(reader, saved):
    assert reader.read(saved) == reader.read(CLEAN)


def test_tab_separated_cells_may_hold_spaces_and_a_spreadsheets_quoting(reader):
    ((sentence,),) = reader.read('""""\tO\nNew York\tB-LOC\n"1,500"\tO\n"\tO\n"so"\tO\n')
    assert sentence.words == ['"', "New York", "1,500", '"', '"so"']


def test_without_document_markers_each_sentence_is_a_document(reader):
    assert count_articles(reader.read("Ada B-PER\n\nOslo B-LOC\n\u00a0 O\n")) == (2, 3, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("Oslo NNP", "Oslo"), r"line 5: 3 column\(s\) where the other lines have 4"),
        (CLEAN.replace("Ada", "Ada May"), r"line 3: 5 column\(s\)"),
        (CLEAN.replace("B-LOC", "LOC"), "line 6: unknown tag 'LOC'"),
        (CLEAN.replace("B-NP", "NP"), "line 5: unknown tag 'NP'"),
        (CLEAN.encode("latin-1"), "line 4: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: this is not UTF-8"),
        ("sent,pos,tag\n1,NN,B-X\n", "line 2: no column holds words"),
        ("Ada Lee ran\tB-PER I-PER O\nOslo\tB-LOC\n", "line 1: 'B-PER I-PER O' is several tags"),
        ("Ada\nruns\n", "line 1: one column"),
        ("Ada B_PER\nruns O\n", "line 1: unknown tag 'B_PER'"),
        ("Ada b-per\nruns O\n", "line 1: unknown tag 'b-per'"),
        ("Ada B-PER\nruns 0\n", "line 2: unknown tag '0'"),
        ("Ada 1\nruns 0\n", "line 1: the tags are numbers.*labels.txt"),
        ("Ada\tB-PER\n#Oslo\tBLOC\nruns\tO\n", "line 2: unknown tag 'BLOC'"),
        ("Ada NN B-PER\n\n#Oslo B-LOC\n", r"line 3: 2 column\(s\)"),
        ("word,tag\nAda,B-PER\nruns,\nfar,O\n", "line 3: unknown tag ''"),
        ('Ada,B-PER\n",O\nruns,O\n",O\n', "line 2: a quoted cell continues"),
        (
            CLEAN.encode("utf-16-le").replace(b"\xfa", b"u").replace(b"\xf1", b"n"),
            "line 1: this is not UTF-8",
        ),
        ("Ada B-PER\nru\0ns O\n", "line 2: it has a zero byte"),
        ("Wort Klasse\nlabel -\nAda B-PER\n", "line 1: unknown tag 'Klasse'"),
        ("-DOCSTART- O\n\n", "has no tokens"),
    ],
)
def test_an_error_names_its_file_and_line(reader, content, message):
    with pytest.raises(UserError, match=rf"news\.txt.* {message}"):
        reader.read(content)


def test_a_label_outside_the_expected_ones_is_an_unknown_tag(reader):
    with pytest.raises(UserError, match=r"line 3: unknown tag 'I-PER'.*one of LOC"):
        reader.read(CLEAN, labels=("LOC",))


@pytest.mark.parametrize(("labels", "chunked"), [("NP VP", True), ("NP DRUG", False)])
def test_a_third_and_last_column_of_phrase_types_holds_chunks(reader, labels, chunked):
    ((sentence,),) = reader.read("".join(f"word NN B-{label}\n" for label in labels.split()))
    assert (sentence.entities is None, sentence.chunks is not None) == (chunked, chunked)


SENTENCES = [
    [("Ada", "B-PER"), ("Núñez", "I-PER"), ("paid", "O"), ("1,500", "O"), (",", "O"), ('"', "O")],
    [("#", "O"), ("#Oslo", "B-LOC"), ("\u00a0", "O"), ("7", "O"), ("null", "O"), (";", "O")],
]
EXPECTED = [
    [([w for w, _ in s], [e])]
    for s, e in zip(SENTENCES, [(0, 2, "PER"), (1, 2, "LOC")], strict=True)
]


def get_annotations(articles):
    return [[(sentence.words, sentence.entities) for sentence in article] for article in articles]


def format_sentences(row, before="", after="\n"):
    """`row` is a format string over the sentence's number, the token's, the word and the tag."""
    return "".join(
        before
        + "".join(row.format(s=s, i=i, w=w, t=t) + "\n" for i, (w, t) in enumerate(sentence, 1))
        + after
        for s, sentence in enumerate(SENTENCES, 1)
    )


@pytest.mark.parametrize(
    "content",
    [
        format_sentences("{w} {t}"),
        format_sentences("{t}\t{w}"),
        format_sentences("{w} _ _ {t}", before="# id 17ab\tdomain=en\n"),
        format_sentences("{w}\t{t}", before="# text = Ada O\n# checked twice\n"),
        format_sentences("{w} NN\t{t}"),
        format_sentences("{i}\t{w}\t{t}\t-\tkim", before="# sent_id = 4\n"),
        format_sentences("{i}\t{w}\t{t}", after=""),
        format_sentences("{i}\t{w}\t{t}\t\t"),
        format_sentences("{s}-{i}\t{w}\t{t}"),
        format_sentences("s{s} {i} {w} {t}", after=""),
        format_sentences(
            "{i}\t{w}\t{w}\tX\t_\t_\t0\tdep\t_\t{t}", before="1-2\tAdas" + "\t_" * 8 + "\n"
        ),
        format_sentences("{i}\t{w}\t_\tX\t_\t_\t0\tdep\t_\tSpaceAfter=No|NE={t}"),
        format_sentences("{w}\t{t}", before="# words, tags\n"),
        "My corpus of daily news\nword tag\n" + format_sentences("{w} {t}"),
        "# a comment on tags\nWort NER\n" + format_sentences("{w} {t}"),
        "# Word Tag\n" + format_sentences("{i} {w} {t}"),
        "Token\tNote\tLabel\n" + format_sentences("{w}\t\t{t}"),
        format_sentences("\ufeff{w} {t}").replace("\ufeff\u00a0", "\u00a0"),
    ],
)
def test_the_words_and_tags_are_found_in_any_layout(reader, content):
    assert get_annotations(reader.read(content)) == EXPECTED


@pytest.mark.parametrize("name", ["data.csv", "data.txt"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    ("top", "row", "between"),
    [
        (
            [["Sentence #", "Word", "POS", "Tag"]],
            lambda s, i, w, t: [f"Sentence: {s}" * (not i), w, "X", t],
            [],
        ),
        (
            [["My corpus", "", ""], ["", "", ""], ["label", "token", "sent_id"]],
            lambda s, i, w, t: [t, w, s],
            [],
        ),
        ([["", "sentence_id", "words", "labels"]], lambda s, i, w, t: [6 * s + i, s, w, t], []),
        ([], lambda s, i, w, t: [s, w, t], []),
        ([], lambda s, i, w, t: [w, t], [["", ""]]),
    ],
)
def test_csv_as_spreadsheets_and_pandas_save_it(
    reader, name, delimiter, quoting, top, row, between
):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
    writer.writerows(top)
    for s, sentence in enumerate(SENTENCES):
        writer.writerows([*(row(s, i, *token) for i, token in enumerate(sentence)), *between])
    assert get_annotations(reader.read("\ufeff" + file.getvalue(), name)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "sizes"),
    [
        ("# newdoc id = a\nA O\n\nB O\n\n# newdoc id = b\nC O\n", [2, 1]),
        ("doc_id,sentence_id,word,tag\na,1,A,O\na,2,B,O\nb,2,C,O\n", [2, 1]),
        ("doc_id,sentence_id,word,tag\na,1,A,O\nb,1,C,O\na,2,B,O\n", [2, 1]),
        ("-DOCSTART- O\n\nA O\n\nB O\n\nC O\n", [1, 1, 1]),  # as Label Studio exports any texts
        ("Ada B-PER\n. O\nLee I-PER\n. I-PER\nRay I-PER\n. O\n" * 40, [1] * 80),
    ],
)
def test_only_markers_between_sentences_form_documents(reader, content, sizes):
    assert list(map(len, reader.read(content))) == sizes
    assert set(map(len, reader.read(content, documents="sentences"))) == {1}


@given(
    st.lists(st.tuples(st.sampled_from("OBIES"), st.sampled_from(["PER", "new-work"])), min_size=1)
)
def test_any_sequence_of_tags_is_read_as_seqeval_reads_it(reader, pairs):
    tags = ["O" if role == "O" else f"{role}-{label}" for role, label in pairs]
    ((sentence,),) = reader.read("".join(f"w{i} {tag}\n" for i, tag in enumerate(tags)))
    assert [(label, start, end - 1) for start, end, label in sentence.entities] == get_entities(
        tags
    )


@pytest.mark.parametrize(
    ("tags", "lines"),
    [
        ("B-A O I-A B-A I-B", [3, 5]),
        ("I-A O I-A B-A I-B", []),  # IOB1
        ("S-A B-A O E-A B-A E-A", [4, 2]),
        ("U-A B-A I-A L-A", []),
    ],
)
def test_each_repair_is_noted_with_its_line(reader, tags, lines):
    reader.read("".join(f"w{i} {tag}\n" for i, tag in enumerate(tags.split())))
    assert reader.get_note_lines("Repaired") == lines


def test_tags_without_prefixes_or_without_labels_are_read_and_noted(reader):
    assert reader.read_entities("Ada PER\nLee PER\nof O\nOslo LOC\n") == [
        ("Ada Lee", "PER"),
        ("Oslo", "LOC"),
    ]
    assert any("no B- or I-" in note for note in reader.notes)
    assert reader.read_entities("Label ORG\nStudio ORG\nruns O\n") == [("Label Studio", "ORG")]
    assert reader.read_entities("p53 B\ngene I\nis O\n") == [("p53 gene", "ENTITY")]


def test_another_name_for_o_is_recognized_where_no_tag_is_o(reader):
    assert reader.read_entities("Ada PERSON\nleft OTHER\n") == [("Ada", "PERSON")]
    assert reader.read_entities("Nobel OTHER\nleft O\n") == [("Nobel", "OTHER")]


def test_label_studios_labels_may_have_spaces(reader):
    content = "-DOCSTART- -X- O\nOslo -X- _ B-Big firm\nBank -X- _ I-Big firm\nwins -X- _ O\n"
    assert reader.read_entities(content) == [("Oslo Bank", "Big firm")]


def test_the_entity_feature_of_conllu_is_chosen_among_others(reader):
    content = "1\tOslo" + "\t_" * 7 + "\tChunk=B-NP|Outer=B-ORG|NER=B-LOC\n"
    assert reader.read_entities(content) == [("Oslo", "LOC")]
    assert reader.read_entities(content, tag_column="Outer") == [("Oslo", "ORG")]
    with pytest.raises(UserError, match="features Outer and Inner each hold"):
        reader.read(content.replace("NER", "Inner"))


def test_an_empty_row_does_not_end_a_sentence_whose_id_continues(reader):
    content = "sentence,word,tag\n1,Ada,B-PER\n,,\n1,Lee,I-PER\n2,So,O\n"
    assert reader.read_entities(content) == [("Ada Lee", "PER")]


def test_a_dash_leaves_a_token_unknown(reader):
    doc = make_doc(Vocab(), reader.read("Ada B-PER\nleft O\nOslo -\n")[0])
    assert [token.ent_iob_ for token in doc] == ["B", "O", "", "O"]


def test_options_resolve_ambiguous_input(reader):
    nested = "1\tBank\tB-ORG\tO\n2\tof\tI-ORG\tO\n3\tOslo\tI-ORG\tB-LOC\n"
    with pytest.raises(UserError, match=r"columns 3 and 4 each hold.*--tag-column 3"):
        reader.read(nested)
    assert reader.read_entities(nested, tag_column="4") == [("Oslo", "LOC")]
    german = "Wort;Klasse\nKöln;B-LOC\n".encode("cp1252")
    options = {"encoding": "cp1252", "word_column": "Wort", "tag_column": "Klasse"}
    assert reader.read_entities(german, "a.csv", **options) == [("Köln", "LOC")]
    assert reader.read_entities("Ada 1\nran 0\n", tag_names="O,B-PER") == [("Ada", "PER")]


def test_input_past_a_limit_is_refused(reader, monkeypatch):
    with pytest.raises(UserError, match="line 2: more than 100,000 characters"):
        reader.read("a O\n" + "x" * 100_001)
    with pytest.raises(UserError, match=r"line 4: a document of 1,0.*limit is 1,000,000"):
        reader.read("-DOCSTART-\na O\n-DOCSTART-\n" + f"{'x' * 999} O\n\n" * 1001)
    monkeypatch.setattr("conll_ner.corpus.records.text.MAX_FILE_LENGTH", 10**6)
    with pytest.raises(UserError, match="exceeds 1,000,000 characters"):
        reader.read(gzip.compress(b"a O\n" * 10**6), "big.txt.gz")


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("uner-ewt/dev.iob2", (318, 25_149, 966)),
        ("wikineural/val.conllu", (11_590, 267_839, 19_621)),
        ("wnut17/train.conll", (3_394, 62_730, 1_975)),
        ("open-ner/anem-test.jsonl.gz", (1_882, 45_939, 1_256)),
    ],
)
def test_public_corpora_give_their_published_counts(shared_data, name, counts):
    assert count_articles(formats.read_articles(shared_data / name)) == counts
