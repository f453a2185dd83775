"""The baselines of the CLI and the server: programs that call the Python API.

python -m scripts.benchmark.library FEATURE TEXTS.jsonl    processes a file
python -m scripts.benchmark.library serve                  serves one pipeline call per request
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import srsly

import conll_ner

FEATURES: dict[str, dict[str, Any]] = {  # the fields that a request has besides `texts`
    "entities": {},
    "labels": {"labels": ["person", "company", "city", "date", "job title"]},
    "question": {"question": "Who is the president?"},
}


def load_predictor(feature: str) -> Callable[[Sequence[str]], list[Any]]:
    """Return a function from texts to the spans that `feature` predicts in each."""
    fields = FEATURES[feature]
    nlp = conll_ner.load(exclude=["encoder", "tagger", "chunker", "ner"] if fields else [])
    if feature == "question":
        pipe: Any = nlp.add_pipe("answerer")
        return lambda texts: pipe.answer_all((nlp(text), fields["question"]) for text in texts)
    if feature == "labels":
        nlp.add_pipe("open_ner", config=fields)
    return lambda texts: [d.spans["open_ner"] if fields else d.ents for d in nlp.pipe(texts)]


def serve_entities() -> None:
    """Serve as a FastAPI tutorial would, on a free port, and print the URL."""
    import fastapi
    import uvicorn

    from conll_ner.serving.http.server import create_listener, get_url

    predict, app = load_predictor("entities"), fastapi.FastAPI()

    @app.post("/entities", response_model=None)
    def find_entities(body: dict[str, Any]) -> object:
        docs = predict(body["texts"])
        return [[(e.start_char, e.end_char, e.label_, e.text, e._.score) for e in d] for d in docs]

    print(get_url(listener := create_listener("127.0.0.1", 0)), flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve_entities()
    else:
        load_predictor(sys.argv[1])([row["text"] for row in srsly.read_jsonl(sys.argv[2])])
