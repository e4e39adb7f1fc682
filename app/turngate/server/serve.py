"""Binding, announcing, serving and draining."""

import contextlib
import gc
import logging
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable

import uvloop
from fastapi import FastAPI

from turngate import logs
from turngate.access.keys import key_file, note_port
from turngate.api.app import running
from turngate.api.streaming.connection import connection_timeout
from turngate.protocol.errors import StartupError
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.models.routing import DEMO_MODEL
from turngate.server.address import local_url
from turngate.server.uvicorn_internals import Server
from turngate.settings import Settings

logger = logging.getLogger(__name__)

BACKLOG = 4096
MAX_ANONYMOUS_CONNECTIONS = BACKLOG
"""Connections that have not yet shown a credential. They also get at most half of the open files."""
KEEP_ALIVE = 75
"""Seconds for which an idle HTTP connection stays open: longer than a proxy keeps its own."""
LAST_REQUESTS_TIMEOUT = 2
"""Seconds that requests still under way get once every session has been handed over."""
MAX_OPEN_FILES = 1024 * 1024
GC_THRESHOLDS = (20_000, 10, 0)
"""At Python's default, young collections are much of the cost of a token. With them this rare, a full one
must not wait for ten middle ones, or what closed sockets leave behind piles up for a quarter of an hour."""


def serve(app: FastAPI) -> None:
    """Run until SIGTERM or SIGINT. Raises `StartupError`."""
    gc.freeze()  # What the imports made lives until the end, so no collection need look through it.
    gc.enable()
    settings: Settings = app.state.settings
    logs.configure(settings.log_level, settings.log_format)
    os.umask(0o077)
    with contextlib.suppress(ValueError, OSError):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    with _listen(settings) as listener:
        uvloop.run(_run(app, settings, listener))


async def _run(app: FastAPI, settings: Settings, listener: socket.socket) -> None:
    limits = settings.limits

    def on_started() -> None:
        gc.collect()
        gc.freeze()
        gc.set_threshold(*GC_THRESHOLDS)
        # Output that is not a terminal is likely to be kept in a log, so it never gets a sign-in code.
        offer_link = sys.stdout.isatty() and not settings.auth.keyless
        code = app.state.gateway.sign_in.new_code() if offer_link else None
        port = listener.getsockname()[1]
        note_port(settings, port)
        print(_announcement(settings, port, code), flush=True)

    async def drain(hurry: Callable[[], bool]) -> None:
        gateway = app.state.gateway
        if not all(session.machine.portable for session in gateway.registry.resident.values()):
            logger.info(
                "stopping: running turns get %g s; press Ctrl-C again to end them now", limits.drain_timeout
            )
        await gateway.drain(hurry)

    server = Server(
        app,
        on_started=on_started,
        drain=drain,
        header_timeout=connection_timeout(limits),
        max_anonymous=min(MAX_ANONYMOUS_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2),
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_interval=limits.heartbeat,
        ws_ping_timeout=connection_timeout(limits),
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=LAST_REQUESTS_TIMEOUT,
    )
    # uvicorn restores these handlers when it stops and raises the signal again, which must not kill us.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    async with running(app):
        await server.serve([listener])


def _listen(settings: Settings) -> socket.socket:
    # "Every address" must include the one at which the other nodes look for this one.
    host = "::" if settings.host == "0.0.0.0" and "[" in (settings.node_url or "") else settings.host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    both = host == "::" and socket.has_dualstack_ipv6()
    try:
        listener = socket.create_server(
            (host, settings.port), family=family, backlog=BACKLOG, dualstack_ipv6=both
        )
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        where = f"{settings.host} port {settings.port}"
        raise StartupError(f"cannot listen on {where}: {reason}; change --host or --port") from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Accepted sockets inherit it. It ends an event stream whose client takes no bytes.
        milliseconds = int(connection_timeout(settings.limits) * 1000)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener


def _announcement(settings: Settings, port: int, code: str | None) -> str:
    runtime, model = settings.default_runtime, settings.default_model
    if model == DEMO_MODEL:
        model += " (an offline script, not a language model; choose one with --model PROVIDER/MODEL)"
    lines = [
        f"Turngate console: {local_url(settings, port)}/" + (f"#code={code}" if code else ""),
        f"  runtime: {runtime} ({settings.runtimes[runtime].kind})",
        f"  model:   {model}",
    ]
    if path := key_file(settings):
        lines.append(f"  access:  the operator key is in {path}")
    elif settings.auth.keyless:
        lines.append("  access:  keyless, so callers on this machine are the operator")
    if code:
        lines.append("  The link signs the console in once, within an hour.")
    return "\n".join(lines)
