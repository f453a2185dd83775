import json
import mimetypes
import os
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPResponse
from itertools import batched
from threading import Event, Semaphore
from time import sleep

import pytest
import requests
import spacy
from fastapi import HTTPException
from hypothesis import given
from hypothesis import strategies as st
from spacy.language import Language
from spacy.tokens import Span

from conll_ner.serving.annotator import PipelineOptions, Query
from conll_ner.serving.http import queues
from conll_ner.serving.http.bodies import parse_json

TEXT = "😀👩‍👩‍👧 Ada Okafor left <img src=x onerror=alert(1)> Siemens for New York."
JSON = {"Content-Type": "application/json"}
POST_HEAD = (
    b"POST /entities HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n"
)
GET_HEALTH = b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n"


def connect(url, data=b""):
    """Open a socket to the test's server, with a small receive buffer, and send `data`."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65_536)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", int(url.rpartition(":")[2])))
    connection.sendall(data)
    return connection


def read_response(connection):
    (response := HTTPResponse(connection)).begin()
    return response.status, json.loads(response.read())


def read_until_closed(connection):
    content = bytearray()
    with suppress(ConnectionError):
        while chunk := connection.recv(65_536):
            content += chunk
    return content


def encode_post(**body):
    content = json.dumps(body).encode()
    return POST_HEAD % len(content) + content


def post(url, path="entities", **body):
    return requests.post(f"{url}/{path}", json=body, timeout=120)


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        sleep(0.01)
    pytest.fail("the condition did not become true within 60 seconds")


def get_queue_length(url):
    return requests.get(f"{url}/health").json()["waiting"]


def test_concurrent_requests_match_the_python_api(url, predict_directly, articles):
    queries = [{}, {"threshold": 0.99}, {"labels": ["drug", "city"]}, {"question": "Who?", "k": 2}]
    queries += [{"labels": ["PER", "LOC"]}, {"labels": ["ORG", "drug"]}]
    queries += [{"labels": {"drug": "a medicine", "job": None}, "threshold": 0.02}, {}]
    jobs = [([a[:400], "", TEXT][: 1 + i % 3], k) for i, a in enumerate(articles) for k in queries]

    def send(job):
        texts, query = job
        return post(url, "answers" if "k" in query else "entities", texts=texts, **query).json()

    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(send, jobs))
    for (texts, query), response in zip(jobs, responses, strict=True):
        key = "answers" if "k" in query else "ents"
        assert response == {"results": [{key: predict_directly(text, **query)} for text in texts]}
    assert post(url, texts=[]).json() == {"results": []}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not JSON"),
        (b'{"texts": ["a"', "not JSON"),
        (b'{"texts": ["\xff"]}', "not JSON"),
        (b"[" * 9000, "not JSON"),
        (b"[" * 100_000, "10,000 JSON keys and values"),
        (b'{"texts": [' + b"[]," * 500_000 + b"1]}", "10,000 JSON keys and values"),
        (b"{" + b'"k": 1,' * 500_000 + b'"texts": []}', "10,000 JSON keys and values"),
        (b'{"texts": [' + b"9" * 100_000 + b"]}", "not JSON"),
        ('{"texts": []}'.encode("utf-16"), "UTF-8"),
        ({"texts": [], "k" * 100_000: 1}, "kkk: Extra inputs"),
        ({"texts": [], "labels": {"k" * 100_000: "a"}}, "at most 250 characters"),
        ({"texts": ["a"] * 999, "labels": dict.fromkeys("abc", "a " * 2000)}, "labels: 12,003"),
        (b'{"texts": ["a"], "threshold": NaN}', "threshold: "),
        ({"text": "a"}, "texts: Field required"),
        ({"texts": "a"}, "texts: Input should be a valid list"),
        ({"texts": ["a", None]}, "texts.1: "),
        ({"texts": ["a", "\ud83d"]}, "texts.1: "),
        ({"texts": [""] * 1001}, "at most 1,000"),
        ({"texts": ["a " * 300_000] * 2}, "limit is 1,000,000"),
        ({"texts": ["a " * 300_000], "labels": list("abcdefghijklmnopqrstu")}, "counted 2 times"),
        ({"texts": ["a"], "label": ["x"]}, "label: Extra inputs"),
        ({"texts": ["a"], "labels": "drug"}, "labels: Input should be a valid list"),
        ({"texts": ["a"], "labels": {"drug": 1}}, "labels.drug: "),
        ({"texts": ["a"], "labels": ["GPE"]}, "Did you mean LOC?"),
        ({"texts": ["a"], "labels": []}, "at least 1"),
        ({"texts": ["a"], "labels": [" "]}, "is not a valid label"),
        ({"texts": ["a"], "labels": list(map(str, range(501)))}, "at most 500"),
        ({"texts": ["a"], "labels": ["word " * 300]}, "labels.0: It is too long"),
        ({"texts": ["a"], "labels": {"a": "word " * 300}}, "too long"),
        ({"texts": ["a"], "question": " "}, "question is empty"),
        ({"texts": ["a"], "question": "why " * 600}, "too long"),
        ({"texts": ["a"], "question": "Who?", "k": 0}, "k: "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_request_gets_a_short_error_with_the_cause(url, body, message):
    path = "answers" if isinstance(body, dict) and "question" in body else "entities"
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = requests.post(f"{url}/{path}", content, headers=JSON)
    assert response.status_code == 422
    assert message in response.json()["detail"]
    assert len(response.content) < 500


WORDS = st.text(st.sampled_from("a $\0\n\ud83d😀_"), max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@given(
    st.lists(WORDS, max_size=2) | VALUES,
    st.dictionaries(
        st.sampled_from(["labels", "threshold", "question", "k", "\ud83d"]),
        st.lists(WORDS, max_size=2) | WORDS | VALUES,
        max_size=2,
    ),
)
def test_no_body_causes_a_server_error(url, texts, fields):
    for path in ("entities", "answers"):
        response = requests.post(
            f"{url}/{path}", json.dumps({"texts": texts} | fields), headers=JSON
        )
        assert (response.status_code, *response.json()) in ((200, "results"), (422, "detail"))


@given(
    st.recursive(
        st.integers() | st.text('"\\,:[{é', max_size=5),
        lambda children: (
            st.lists(children, min_size=1) | st.dictionaries(st.text('"\\,:'), children, min_size=1)
        ),
        max_leaves=10,
    ),
    st.booleans(),
)
def test_value_limit_counts_structure_but_not_string_contents(value, ensure_ascii):
    def count_descendants(node):
        children = [*node, *node.values()] if isinstance(node, dict) else node
        return sum(1 + count_descendants(c) for c in children) if isinstance(children, list) else 0

    body = json.dumps([value], ensure_ascii=ensure_ascii).encode()
    value_count = count_descendants([value])
    assert parse_json(body, value_count) == [value]
    with pytest.raises(HTTPException):
        parse_json(body, value_count - 1)


def test_large_body_with_byte_order_mark_is_accepted(url, predict_directly):
    text = 'Ada said: "[{,:\\ ' + " " * 30_000
    body = json.dumps({"texts": [text]}).encode("utf-8-sig")
    response = requests.post(f"{url}/entities", body, headers=JSON)
    assert response.json() == {"results": [{"ents": predict_directly(text)}]}


def test_body_size_and_content_type_are_checked(url):
    with connect(url, POST_HEAD % 8_000_001) as connection:
        assert read_response(connection)[0] == 413
    chunks = (b" " * 1_000_000 for _ in range(9))
    assert "8,000,000" in requests.post(f"{url}/entities", chunks, headers=JSON).json()["detail"]
    assert "Content-Type" in requests.post(f"{url}/entities", '{"texts": []}').json()["detail"]


@pytest.mark.parametrize("prefix", [b"GET /", b"GET / HTTP/1.1\r\nCookie: "])
def test_oversized_url_or_header_is_rejected(url, prefix):
    with connect(url, prefix + b"a" * 65_000) as connection:
        assert read_response(connection)[0] == 431


def test_pipelining_is_limited(url):
    with connect(
        url, GET_HEALTH * 20 + GET_HEALTH[:-2] + b"Connection: close\r\n\r\n"
    ) as connection:
        assert read_until_closed(connection).count(b"200 OK") == 21
    with connect(url, GET_HEALTH * 1000) as connection:
        assert read_until_closed(connection).count(b"200 OK") < 1000


def test_mime_types_do_not_depend_on_the_system(start_server, gate_model):
    for extension in (".js", ".css", ".html"):
        mimetypes.add_type("text/plain", extension)  # as read from some Windows registries
    expected = {
        "": "text/html",
        "page/page.js": "text/javascript",
        "page/page.css": "text/css",
        "static-offline-docs/swagger-ui.css": "text/css",
    }
    with start_server(gate_model) as (url, _):
        for path, mime_type in expected.items():
            assert requests.get(f"{url}/{path}").headers["Content-Type"].startswith(mime_type)


class Gate:
    """A pipe that records its batches, and blocks on a text that starts with `wait`.

    In a text that starts with `large`, future token becomes an entity with a long label.
    """

    def reset(self):
        self.batches, self.entered, self.opened = [], Semaphore(0), Event()

    def __call__(self, doc):
        return doc

    def pipe(self, docs, **options):
        docs = list(docs)
        self.batches.append([doc.text[:9] for doc in docs])
        if docs[0].text.startswith("wait"):
            self.entered.release()
            assert self.opened.wait(60)
        if docs[0].text.startswith("large"):
            docs[0].ents = [Span(docs[0], i, i + 1, "X" * 10_000) for i in range(len(docs[0]))]
        if any("secret" in doc.text for doc in docs):
            raise KeyError(docs[0].text)
        return docs


GATE = Gate()
Language.factory("gate", func=lambda nlp, name: GATE)


@pytest.fixture
def gate_model(tmp_path):
    (nlp := spacy.blank("en")).add_pipe("gate")
    nlp.to_disk(tmp_path)
    GATE.reset()
    yield tmp_path
    GATE.opened.set()


@pytest.fixture
def gated(start_server, gate_model):
    with start_server(gate_model) as (url, _), ThreadPoolExecutor(8) as pool:
        yield url, lambda text: pool.submit(post, url, texts=[text])
        GATE.opened.set()


def test_slow_clients_time_out_but_slow_pipelines_do_not(start_server, gate_model):
    with start_server(gate_model, client=1) as (url, server), ExitStack() as stack:
        queued = stack.enter_context(connect(url, encode_post(texts=["wait " * 5000])))
        GATE.entered.acquire()
        idle, not_reading, *slow_senders = (
            stack.enter_context(connect(url, data))
            for data in (b"", encode_post(texts=["large " * 2000]), b"GET /", POST_HEAD % 10_000)
        )
        for _ in range(1000):  # one byte at a time must not renew the timeout
            if not (
                unanswered := set(slow_senders) - set(select.select(slow_senders, [], [], 0)[0])
            ):
                break
            for connection in unanswered:
                connection.send(b"a")
            sleep(0.05)
        assert not unanswered
        assert [read_response(connection)[0] for connection in slow_senders] == [408, 408]
        assert read_until_closed(idle) == b""
        wait_until(lambda: len(server.server_state.connections) == 1)
        assert 0 < len(read_until_closed(not_reading)) < 20_000_000
        GATE.opened.set()
        assert read_response(queued)[0] == 200


def test_steady_upload_and_download_may_outlast_the_timeout(start_server, gate_model):
    request = encode_post(texts=["large " * 2000, " " * 200_000])
    with start_server(gate_model, client=1) as (url, _), connect(url) as connection:
        for chunk in batched(request, 15_000):
            connection.sendall(bytes(chunk))
            sleep(0.1)
        (response := HTTPResponse(connection)).begin()
        content = bytearray()
        while chunk := response.read(1_000_000):
            content += chunk
            sleep(0.1)
    assert [len(result["ents"]) for result in json.loads(content)["results"]] == [2000, 0]


def test_shutdown_ends_every_connection(start_server, gate_model, caplog):
    with ExitStack() as stack:
        with start_server(gate_model, shutdown=1, client_during_shutdown=0.25) as (url, _):
            not_reading = stack.enter_context(connect(url, encode_post(texts=["large " * 2000])))
            not_reading.recv(1)
            uploading = stack.enter_context(connect(url, POST_HEAD % 100))
            running = stack.enter_context(connect(url, encode_post(texts=["wait"])))
            GATE.entered.acquire()
        assert (read_response(uploading)[0], read_response(running)[0]) == (408, 503)
        assert len(read_until_closed(not_reading)) < 20_000_000
    assert not caplog.records


def test_long_prompt_makes_a_job_long(gate_model):
    request_queues = queues.RequestQueues(PipelineOptions(str(gate_model), "cpu"))
    short, long_text, long_prompt = (
        request_queues.select_queue(queues.Job(texts, Query({"drug": description})))
        for texts, description in ((["a"] * 20, ""), (["a" * 20_000], ""), (["a"] * 20, "a" * 900))
    )
    assert short is not long_text is long_prompt


def test_queued_requests_share_a_batch_and_a_full_queue_rejects(gated, monkeypatch):
    (url, send), futures = gated, []
    monkeypatch.setattr(queues, "MAX_QUEUED_REQUESTS", 3)
    futures.append(send("wait"))
    GATE.entered.acquire()
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("POST", "/entities", '{"texts": ["canceled"]}', JSON)
        wait_until(lambda: get_queue_length(url) == 1)
    wait_until(lambda: get_queue_length(url) == 0)
    futures += map(send, "abc")
    wait_until(lambda: get_queue_length(url) == 3)
    rejected = send("d").result()
    assert (rejected.status_code, rejected.headers["Retry-After"]) == (503, "1")
    GATE.opened.set()
    assert [future.result().status_code for future in futures] == [200] * 4
    assert list(map(sorted, GATE.batches)) == [["wait"], ["a", "b", "c"]]


def test_long_text_does_not_delay_a_short_one(gated):
    _, send = gated
    long = send("wait " * 10_000)
    GATE.entered.acquire()
    assert send("short").result().status_code == 200
    assert not long.done()


def test_pipe_error_fails_only_its_request_and_logs_no_text(gated, caplog):
    url, send = gated
    send("wait")
    GATE.entered.acquire()
    futures = [send(text) for text in ("a", "top " + "secret", "b")]
    wait_until(lambda: get_queue_length(url) == 3)
    GATE.opened.set()
    assert [future.result().status_code for future in futures] == [200, 500, 200]
    assert "KeyError" in caplog.text
    assert "top secret" not in caplog.text


def test_missing_model_gives_status_503(gated, monkeypatch):
    monkeypatch.setattr("conll_ner.runtime.models.prompt_shim.DEFAULT_MODEL", "/no/such/model")
    url, send = gated
    response = post(url, "answers", texts=["a"], question="Who?")
    assert (response.status_code, send("a").result().status_code) == (503, 200)
    assert "Cannot load the model" in response.json()["detail"]


def test_port_in_use_is_reported(url, cli):
    assert "Give another --port" in cli("serve", "--port", url.rpartition(":")[2], fails=True)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM")
def test_command_binds_loopback_logs_nothing_and_drains_on_sigterm(predict_directly):
    command = [sys.executable, "-m", "conll_ner", "serve", "--port", "0"]
    command += ["--shutdown-timeout", "300"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    try:
        url = process.stdout.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        assert post(url, "entities?Ada", texts=[["Ada"]]).status_code == 422
        text = "Ada Okafor left Siemens. " * 1000
        with ThreadPoolExecutor() as pool:
            futures = [pool.submit(post, url, texts=[text], threshold=i / 100) for i in range(2)]
            wait_until(lambda: get_queue_length(url) == 1)
            process.send_signal(signal.SIGTERM)
        assert [future.result().json() for future in futures] == [
            {"results": [{"ents": predict_directly(text)}]}
        ] * 2
        assert (process.wait(60), process.stdout.read()) == (0, "")
    finally:
        process.kill()


SERVE_WITH_BLOCKING_PIPE = """
import threading, spacy
from conll_ner.cli.main import main

@spacy.Language.component("gate")
def block_forever(doc):
    print("blocked", flush=True)
    threading.Event().wait()

main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_command_exits_although_a_pipe_never_returns(gate_model):
    command = [sys.executable, "-c", SERVE_WITH_BLOCKING_PIPE, "serve", "--model", gate_model]
    command += ["--port", "0", "--shutdown-timeout", "0"]
    environment = os.environ | {"COLUMNS": "1000"}
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
    try:
        url = process.stdout.readline().split()[-1]
        with connect(url, encode_post(texts=["a"])) as connection:
            assert process.stdout.readline() == "blocked\n"
            process.terminate()
            assert read_response(connection)[0] == 503
        assert process.wait(60) == 0
    finally:
        process.kill()
