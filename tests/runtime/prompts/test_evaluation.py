import json

import pytest
import spacy
from spacy.tokens import DocBin

from conll_ner.corpus.questions import Question
from conll_ner.evaluation.answers import score_answers
from conll_ner.evaluation.data import GoldCorpus
from conll_ner.evaluation.open_ner import configure_open_ner
from conll_ner.runtime.errors import UserError

CONTEXT = "Maria Okafor moved to Oslo."


def encode_squad(*questions):
    return json.dumps(
        {"data": [{"paragraphs": [{"context": CONTEXT, "qas": questions}]}]}, indent=1
    )


def make_question(name, question="Who moved?", answers=("Maria Okafor",)):
    return {"id": name, "question": question, "answers": [{"text": text} for text in answers]}


@pytest.mark.parametrize(
    ("answer", "references", "exact", "f1"),
    [
        ("The  Oslo fjord.", ["oslo, fjord"], 1, 1),
        ("Oslo Oslo port", ["Bergen", "the port of Oslo"], 0, 2 / 3),
        ("north-east", ["north east"], 0, 0),
        ("", ["Oslo"], 0, 0),
        ("Oslo", [], 0, 0),
    ],
)
def test_answer_metrics_match_squad(answer, references, exact, f1):
    scores = score_answers([Question("1", "", "", references)], {"1": answer})
    assert (scores["answers_exact"], scores["answers_f"]) == pytest.approx((exact, f1))


def test_evaluate_scores_a_model_or_a_pipeline_and_packages_it(
    cli, with_answerer, qa_models, tmp_path
):
    nlp, answerer = with_answerer()
    answer = answerer.answer(nlp(CONTEXT), "Who moved?", always=True).text
    nlp.to_disk(tmp_path / "pipeline")
    data = encode_squad(
        make_question("a", answers=["no", answer]), make_question("b", answers=["nobody"])
    )
    (tmp_path / "set.json").write_text(data, encoding="utf-8-sig")
    for model in (qa_models["roberta"], "pipeline"):
        output = cli("evaluate", model, "set.json", "--output", "s.json", "--predictions", "p.json")
        assert output.count("50.00") == 2
        assert json.loads((tmp_path / "p.json").read_text()) == {"a": answer, "b": answer}
    cli("package", "pipeline", "out", "--metrics", "s.json")
    assert "| F1 of answers | 50.00 |" in (tmp_path / "out/en_conll_ner/README.md").read_text()


def test_unanswerable_questions_are_scored_separately():
    questions = [Question("1", "", "", ["Oslo"]), Question("2", "", "", [])]
    scores = score_answers(questions, {"1": "", "2": ""})
    assert [row["answers_f"] for row in scores["answers_by_kind"].values()] == [0, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_squad(make_question("a"))[:-20], "set.json, line"),
        (encode_squad(make_question("a"), make_question("a")), "occurs twice"),
        (encode_squad(make_question("a", " ")), "'a' is empty"),
        (encode_squad({"id": "a", "question": "Who?"}), "qas.0.answers"),
        (encode_squad(), "no questions"),
    ],
    ids=range(5),
)
def test_invalid_question_file_error_names_the_cause(cli, tmp_path, content, message):
    (tmp_path / "set.json").write_text(content)
    assert message in cli("evaluate", "answerer", "set.json", fails=True)


def test_pipeline_without_answerer_is_rejected(cli, open_model, tmp_path):
    (tmp_path / "set.json").write_text(encode_squad(make_question("a")))
    assert "no answerer pipe" in cli("evaluate", open_model, "set.json", fails=True)


def test_open_ner_scores_match_spacy_and_token_f1(cli, open_model, open_nlp, corpus, tmp_path):
    assert "Token F1" in cli(
        "evaluate", open_model, corpus / "dev.spacy", "--output", "s.json", "--report", "r.html"
    )
    scores = json.loads((tmp_path / "s.json").read_text())
    examples = list(spacy.training.Corpus(corpus / "dev.spacy")(open_nlp))
    assert scores["ents_f"] == pytest.approx(open_nlp.evaluate(examples)["ents_f"])
    gold, predicted = (
        {(i, t.i, t.ent_type_) for i, doc in enumerate(docs) for t in doc if t.ent_type}
        for docs in ([eg.y for eg in examples], open_nlp.pipe(eg.x for eg in examples))
    )
    expected = 2 * len(gold & predicted) / (len(gold) + len(predicted))
    assert scores["analysis"]["token_f"] == pytest.approx({"all": expected, "seen": expected})


def test_open_ner_settings_are_restored_after_success_and_failure(qa_models, tmp_path):
    nlp, labels = spacy.blank("en"), {"drug": "a medicine"}
    config = {"model": str(qa_models["roberta"]), "labels": labels, "ents": False}
    pipe, gold = nlp.add_pipe("open_ner", config=config), GoldCorpus("corpus", tmp_path, DocBin())
    with configure_open_ner(nlp, gold, ["city"], {}):
        assert (pipe.labels, pipe.ents) == (("city",), True)
    assert (pipe.descriptions, pipe.ents) == (labels, False)
    with pytest.raises(KeyError), configure_open_ner(nlp, gold, ["city"], {}):
        raise KeyError
    assert (pipe.descriptions, pipe.ents) == (labels, False)
    with (
        pytest.raises(UserError, match="not a valid label"),
        configure_open_ner(nlp, gold, [" "], {}),
    ):
        pass
    assert (pipe.descriptions, pipe.ents) == (labels, False)
