"""Starts a local Ray instance that only this process can use, or connects to a cluster."""

import logging
import os
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ..runtime.errors import UserError, summarize_error

LOCAL = "local"

_CONNECT_TIMEOUT_SECONDS = 5
_STDERR_DESCRIPTOR = 2


@contextmanager
def connect_ray(address: str) -> Iterator[Any]:
    """Yield the connected `ray` module. Ray reads these environment variables on import."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # a call after shutdown would start Ray again
    # Under `uv run`, Ray would copy the working directory and start each worker with `uv run` in
    # the copy. That builds a new environment without the extras, where no worker can import Ray.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    if address == LOCAL:  # otherwise anyone on the network could run code in it
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # binds loopback, also on Linux
        # At Ray's default niceness of 15, a worker gets 3% of a core that another process uses.
        os.environ.setdefault("RAY_worker_niceness", "0")
    elif address != "auto":
        _check_reachable(address)
    import ray
    import ray.data

    # On a machine with TPUs, Ray's detection of them also queries a metadata address.
    resources: dict[str, float] | None = {"TPU": 0} if address == LOCAL else None
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        # The API server process queries the metadata addresses of three cloud providers, even with
        # include_dashboard=False and usage statistics off. Ray has no option that omits it. If Ray
        # renames the method, `patch` raises before any process starts.
        with patch("ray._private.node.Node.start_api_server"), _suppress_stderr():
            ray.init(
                address, resources=resources, logging_level=logging.CRITICAL, log_to_driver=False
            )
    except (ray.exceptions.RayError, ConnectionError, RuntimeError, ValueError) as error:
        raise UserError(f"Cannot use Ray at '{address}': {summarize_error(error)}.") from error
    signal.signal(signal.SIGTERM, sigterm_handler)
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    try:
        yield ray
    except ray.exceptions.RayError as error:
        last_line = str(error).strip().rpartition("\n")[2].rstrip(".")
        raise UserError(
            f"Ray failed: {last_line}. Check that each machine has this conll-ner and enough "
            "memory, or give fewer --workers."
        ) from error
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail at once for an unreachable `address`, which Ray would retry for many minutes."""
    remedy = "Run this on a machine of the cluster, with --address auto or HOST:PORT."
    if "://" in address:
        raise UserError(f"Ray Data does not run through Ray Client or the jobs API. {remedy}")
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError, OverflowError) as error:
        raise UserError(
            f"There is no Ray at '{address}': {summarize_error(error)}. {remedy}"
        ) from error


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Ray's C++ code writes its log level to stderr, bypassing Python's logging."""
    saved_descriptor = os.dup(_STDERR_DESCRIPTOR)
    with Path(os.devnull).open("wb") as null_device:
        os.dup2(null_device.fileno(), _STDERR_DESCRIPTOR)
    try:
        yield
    finally:
        os.dup2(saved_descriptor, _STDERR_DESCRIPTOR)
        os.close(saved_descriptor)
