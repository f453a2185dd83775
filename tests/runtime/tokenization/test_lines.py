import textwrap

import pytest
import spacy
from spacy.tokens import Doc

from conll_ner.runtime.pretrained.loading import load_pretrained

ENGLISH = spacy.blank("en")
BODY = "The board of the bank met in New York on Monday and named Maria Okafor as its chair. " * 6


@pytest.fixture(scope="module")
def encode_doc(encoders):
    tokenizer = load_pretrained(str(encoders["roberta"]))[1]
    return lambda doc, unwrap=True: tokenizer(doc, unwrap=unwrap).ids.tolist()


@pytest.mark.parametrize("columns", [45, 72, 110])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_wrapped_text_reads_as_running_text_and_keeps_its_headline(encode_doc, columns, line_end):
    wrapped = line_end.join(["New chair", *textwrap.wrap(BODY, columns)])
    assert encode_doc(ENGLISH(wrapped)) == encode_doc(ENGLISH(f"New chair\n{BODY}"), unwrap=False)


@pytest.mark.parametrize(
    "doc",
    [
        ENGLISH("Maria Okafor (Nigeria) beat Ann Lee (Canada) 6-4 6-2\n" * 5),
        ENGLISH("eggs\nmilk\nflour\n"),
        ENGLISH(f"{BODY}\nand so on\n{BODY}"),
        Doc(ENGLISH.vocab, words=[t.text for t in ENGLISH(textwrap.fill(BODY, 72))]),
    ],
    ids=["table", "list", "paragraphs", "bare words"],
)
def test_other_line_breaks_are_kept(encode_doc, doc):
    assert encode_doc(doc) == encode_doc(doc, unwrap=False)
