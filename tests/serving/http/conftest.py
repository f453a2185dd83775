import logging
from contextlib import contextmanager
from threading import Thread

import pytest

from conll_ner.serving.annotator import PipelineOptions
from conll_ner.serving.http.app import create_app
from conll_ner.serving.http.protocol import Timeouts
from conll_ner.serving.http.queues import RequestQueues
from conll_ner.serving.http.server import create_listener, create_server, get_url


@pytest.fixture(scope="session")
def start_server():
    """A context manager that serves a model in a thread, and yields the URL and the server."""

    @contextmanager
    def start_server(model, shutdown=20, **timeouts):
        with create_listener("127.0.0.1", 0) as listener:
            app = create_app(RequestQueues(PipelineOptions(str(model), "cpu")))
            server = create_server(app, Timeouts(shutdown, **timeouts))
            logging.getLogger("uvicorn").propagate = True  # for caplog
            (thread := Thread(target=server.run, args=([listener],), daemon=True)).start()
            try:
                yield get_url(listener), server
            finally:
                server.should_exit = True
                thread.join(60)
            assert not thread.is_alive()

    return start_server


@pytest.fixture(scope="module")
def url(start_server, full_model):
    with start_server(full_model) as (address, _):
        yield address
