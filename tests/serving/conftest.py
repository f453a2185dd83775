import pytest
import spacy

import conll_ner


@pytest.fixture(scope="session")
def full_model(tmp_path_factory, qa_models):
    """The directory of the ready-made pipeline with a tiny, random `open_ner` and `answerer`."""
    nlp, config = conll_ner.load(), {"model": str(qa_models["roberta"])}
    spacy.util.fix_random_seed(0)
    nlp.add_pipe("open_ner", config=config | {"threshold": 0.03}).initialize(lambda: [])
    nlp.add_pipe("answerer", config=config)
    nlp.to_disk(directory := tmp_path_factory.mktemp("full_model"))
    return directory


@pytest.fixture(scope="session")
def predict_directly(full_model):
    """A function that returns the Python API's spans as JSON. Scores vary with the batch."""
    nlp = spacy.load(full_model)

    def predict_directly(text, labels=None, threshold=None, question=None, k=1):
        if question:
            spans = nlp.get_pipe("answerer").answers(doc := nlp.make_doc(text), question, k)
        else:
            doc = nlp(text, disable=["open_ner"])
            spans = [entity for entity in doc.ents if entity._.score >= (threshold or 0)]
            spans = [entity for entity in spans if not labels or entity.label_ in labels]
        if types := [label for label in labels or () if label not in nlp.pipe_labels["ner"]]:
            types = labels if isinstance(labels, dict) else types
            other = nlp.get_pipe("open_ner")(nlp.make_doc(text), labels=types, threshold=threshold)
            spans = sorted([*other.spans["open_ner"], *spans], key=lambda s: (s.start, -s.end))
        return [
            {"start": span.start_char, "end": span.end_char, "text": span.text}
            | {"score": pytest.approx(span._.score, abs=1.1e-4)}
            | ({} if question else {"label": span.label_})
            for span in spans
        ]

    return predict_directly
