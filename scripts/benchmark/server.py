"""Measures the throughput, latency and stability of `conll-ner serve`."""

import json
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from math import ceil
from statistics import median
from typing import Any

import psutil
import urllib3

from .library import FEATURES, load_predictor
from .table import Table
from .texts import NewsFile, Size, count_words, read_news, split_sentences, take_words
from .timing import time_interleaved, time_task

SERVE, BASELINE = ["conll_ner", "serve", "--port", "0"], [f"{__package__}.library", "serve"]
CLIENT_COUNT = 32
INVALID_BODIES: list[tuple[Any, int]] = [  # with the expected status
    *((body, 422) for body in (b"{", b"\xff", b"[" * 9999)),
    *(({"texts": texts}, 422) for texts in ([1], ["\ud83d"], [""] * 1001)),
    ({"texts": ["a"], "labels": [""]}, 422),
    ({"texts": ["a"], "question": "why " * 999}, 422),
    (b" " * 8_000_001, 413),
]


class Client:
    """A thread-safe client of the local server at `url`, with persistent connections."""

    def __init__(self, url: str, pid: int) -> None:
        retry = urllib3.Retry(1, allowed_methods=None)  # the server closes idle connections
        self._pool = urllib3.connection_from_url(url, maxsize=CLIENT_COUNT, retries=retry)
        self.process = psutil.Process(pid)

    def post(self, body: dict[str, Any] | bytes) -> tuple[int, Any]:
        """Return the status and the JSON of the response to `body`."""
        path = "/answers" if isinstance(body, dict) and "question" in body else "/entities"
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        response = self._pool.urlopen("POST", path, content, {"Content-Type": "application/json"})
        return response.status, response.json()

    def send_texts(self, feature: str, texts: Sequence[str]) -> None:
        """Send one request for each of `texts`, from up to `CLIENT_COUNT` threads."""
        bodies = [{"texts": [text]} | FEATURES[feature] for text in texts]
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            for status, response in (pool.map if len(texts) > 1 else map)(self.post, bodies):
                if status != 200:
                    raise RuntimeError(f"The server responded with status {status}: {response}")


@contextmanager
def start_server(arguments: list[str]) -> Iterator[Client]:
    """Run `python -m` with `arguments`, and connect to the URL that it prints."""
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield Client(process.stdout.readline().split()[-1], process.pid)
        finally:
            process.terminate()


def time_server(news: NewsFile, size: Size = 1, rounds: int = 3) -> None:
    """Time `serve` against the Python API, and against a plain FastAPI app."""
    articles, table = read_news(news), Table(f"{CLIENT_COUNT} clients")
    with start_server(SERVE) as server, start_server(BASELINE) as baseline:
        for feature, fields in FEATURES.items():
            clients = {"serve": server} | ({} if fields else {"Plain FastAPI": baseline})
            calls: dict[str, Any] = {"Python API": load_predictor(feature)}
            calls |= {name: partial(client.send_texts, feature) for name, client in clients.items()}
            # The warm-up exceeds the number of words that the server caches.
            unseen, word_count = iter(articles), size * (5000 if fields else 50_000)
            warm_up = take_words(unseen, size * (3000 if fields else 90_000))
            time_interleaved({name: [partial(call, warm_up)] for name, call in calls.items()})
            inputs = {"articles": [take_words(unseen, word_count) for _ in range(rounds)]}
            if feature == "entities":
                messages = split_sentences(unseen)
                inputs["messages"] = [take_words(messages, size * 30_000) for _ in range(rounds)]
            sentences = split_sentences(articles[-100:], 18, 28)
            inputs["sentence"] = [
                [s] for s in take_words(sentences, size * (1000 if fields else 7000))
            ]
            for kind, batches in inputs.items():
                tasks = {name: [partial(call, b) for b in batches] for name, call in calls.items()}
                times, words = time_interleaved(tasks).items(), sum(map(count_words, batches))
                if kind == "sentence":
                    cells = {name: f"{1000 * median(seconds):.1f} ms" for name, seconds in times}
                else:
                    cells = {
                        name: f"{words / sum(seconds):,.0f} words/s" for name, seconds in times
                    }
                table.add_cells(f"{feature}, {kind}", cells)
        send, latencies = partial(server.send_texts, "entities"), []
        with ThreadPoolExecutor() as pool:
            long_text = "\n\n".join(articles)[: ceil(size * 1_000_000)]
            long_request, sentences = (
                pool.submit(send, [long_text]),
                split_sentences(articles, 18, 28),
            )
            for sentence in sentences:
                latencies.append(1000 * time_task(partial(send, [sentence])))
                if long_request.done():
                    break
        long_request.result()
    cell = f"median {median(latencies):.0f} ms, maximum {max(latencies):.0f} ms"
    table.add_cells(f"sentence, during a text of {len(long_text):,} characters", {"serve": cell})
    print(table)


def classify_response(expected: Any, status: int, response: Any) -> str:
    """Compare a response with `expected`, which is an error status or the Python API's spans."""
    if isinstance(expected, int) or status != 200:
        return f"Rejected with {status}" if status == expected else "Wrong"
    ((key, spans),) = response["results"][0].items()
    actual = [(s["start"], s["end"], s.get("label"), s["text"]) for s in spans]
    has_labels = key != "answers"
    if actual != [
        (e.start_char, e.end_char, e.label_ if has_labels else None, e.text) for e in expected
    ]:
        return "Wrong"
    errors = [abs(s["score"] - e._.score) for s, e in zip(spans, expected, strict=True)]
    return "Equal" if not any(errors) else "Last digit differs" if max(errors) < 1.5e-4 else "Wrong"


def soak_server(news: NewsFile, size: Size = 1) -> None:
    """Send 10,000 valid and invalid requests. Check each response, and track the memory."""
    rng, sentences = random.Random(0), cycle(split_sentences(read_news(news)))
    predictors = {feature: load_predictor(feature) for feature in FEATURES}

    def generate_case() -> tuple[Any, Any]:
        if rng.random() < 0.3:
            return rng.choice(INVALID_BODIES)
        (feature,) = rng.choices(list(FEATURES), [94, 3, 3])
        # Unseen words would make a leaking vocabulary grow.
        text = f"{next(sentences)} 😀 {' '.join(rng.randbytes(5).hex() for _ in range(3))}"
        return {"texts": [text]} | FEATURES[feature], predictors[feature]([text])[0]

    outcomes, table = Counter[str](), Table("Requests")
    with start_server(SERVE) as server, ThreadPoolExecutor(CLIENT_COUNT) as pool:
        for _ in range(10):
            bodies, expected = zip(
                *(generate_case() for _ in range(ceil(size * 1000))), strict=True
            )
            statuses, responses = zip(*pool.map(server.post, bodies), strict=True)
            outcomes.update(map(classify_response, expected, statuses, responses))
            cells = {"Memory, MB": server.process.memory_info().rss // 10**6, **outcomes}
            table.add_cells(f"{outcomes.total():,}", {k: f"{v:,}" for k, v in cells.items()})
    print(table)
    if outcomes["Wrong"]:
        sys.exit(f"{outcomes['Wrong']} responses were wrong.")
