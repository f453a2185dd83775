"""`conll-ner serve`."""

import gc
import os
from typing import Annotated

import typer

from ..extras import require_extra
from .terminal import READY_MADE, Device, DisabledPipes, Model, console, split_commas


def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="TCP port. 0 selects a free port.")
    ] = 8000,
    host: Annotated[
        str,
        typer.Option(help="Address to bind. 0.0.0.0 accepts any client, without authentication."),
    ] = "127.0.0.1",
    model: Model = READY_MADE,
    disable: DisabledPipes = None,
    device: Device = "auto",
    shutdown_timeout: Annotated[
        int,
        typer.Option(min=0, help="Seconds to finish accepted requests after SIGTERM or Ctrl+C."),
    ] = 20,
) -> None:
    """Serve entities and answers over HTTP, with a demo page."""
    require_extra("serve")
    from ..serving.http.protocol import Timeouts
    from ..serving.http.server import create_listener, create_server, get_url, run_until_signal

    with create_listener(host, port) as listener:
        from ..serving.annotator import PipelineOptions
        from ..serving.http.app import create_app
        from ..serving.http.queues import RequestQueues

        queues = RequestQueues(PipelineOptions(model, device, split_commas(*disable or ())))
        server = create_server(create_app(queues), Timeouts(shutdown_timeout))
        # A full collection holds the GIL while it scans the libraries' objects, delaying /health.
        gc.collect()
        gc.freeze()
        message = f"Serving {model} at {get_url(listener)}"
        run_until_signal(server, listener, lambda: console.print(message))
    if queues.is_running:
        # No client waits for this batch. Its thread cannot be interrupted, and a normal exit would
        # join it.
        os._exit(0)
