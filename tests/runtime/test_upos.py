import pytest

from conll_ner.runtime.upos import get_universal_tags


@pytest.mark.parametrize(
    "sentence",
    [
        "She/PRP/PRON has/VBZ/AUX not/RB/PART gone/VBN/VERB to/TO/ADP Oslo/NNP/PROPN ././PUNCT",
        "Ann/NNP/PROPN ’s/POS/PART dog/NN/NOUN has/VBZ/VERB two/CD/NUM bones/NNS/NOUN",
        "Did/VBD/AUX he/PRP/PRON try/VB/VERB to/TO/PART do/VB/VERB it/PRP/PRON",
        "If/IN/SCONJ that/DT/PRON is/VBZ/AUX in/IN/ADP this/DT/DET box/NN/NOUN",
        "Oslo/JJ/ADJ -/JJ/PUNCT based/JJ/ADJ $/$/SYM will/MD/AUX and/CC/CCONJ",
        "Hunde/NOUN/NOUN sind/VERB/VERB",
        "Der/ART/ Hund/NN/ bellt/VVFIN/",
    ],
)
def test_tags_become_universal_ones_or_none_for_an_unknown_tagset(sentence):
    words, tags, expected = zip(*(token.split("/") for token in sentence.split()), strict=True)
    assert get_universal_tags(words, tags, set(tags)) == list(expected)
