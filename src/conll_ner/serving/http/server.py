"""Runs the application on uvicorn."""

import signal
import socket
from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any

import uvicorn
from fastapi import FastAPI

from ...runtime.errors import UserError, get_error_reason
from .protocol import LimitedHttpProtocol, Timeouts

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_BACKLOG = 2048
_SHUTDOWN_MARGIN_SECONDS = 3


def create_listener(host: str, port: int) -> socket.socket:
    """Bind a socket. Call this before loading the model, to report a port in use at once."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {get_error_reason(error)}. "
            "Give another --port or --host."
        ) from error
    # asyncio does not set this on a socket passed to it, and each response would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_url(listener: socket.socket) -> str:
    """Return the URL at which `listener` accepts connections."""
    host, port, *_ = listener.getsockname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def create_server(app: FastAPI, timeouts: Timeouts) -> uvicorn.Server:
    """Return a server for `app` that enforces `timeouts` and logs no request."""
    protocol_factory: Any = partial(LimitedHttpProtocol, timeouts)
    config = uvicorn.Config(
        app,
        http=protocol_factory,
        ws="none",
        backlog=_BACKLOG,
        log_level="warning",
        access_log=False,  # it would contain whatever a client wrote into a URL
        # The protocol closes each connection at the shutdown timeout. This is the fallback.
        timeout_graceful_shutdown=ceil(timeouts.shutdown) + _SHUTDOWN_MARGIN_SECONDS,
    )
    return uvicorn.Server(config)


def run_until_signal(
    server: uvicorn.Server, listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    """Serve until SIGINT or SIGTERM, then until all responses are sent or the timeout expires."""
    # uvicorn raises the signal again after its shutdown, which would give a non-zero exit status.
    previous_handlers = [signal.signal(number, server.handle_exit) for number in _STOP_SIGNALS]
    on_ready()
    server.run([listener])
    for number, handler in zip(_STOP_SIGNALS, previous_handlers, strict=True):
        signal.signal(number, handler)
