"""Imported by the fork server, which so does once what each gateway would do on first use."""

import inspect
from importlib import import_module

from turngate.cli import command
from turngate.protocol import frames

for module in (
    "asyncpg",
    "encodings.idna",
    "jsonschema_rs",
    "jwt",
    "turngate.access.jwks",
    "turngate.cluster.cluster",
    "turngate.drivers.jan.driver",
    "turngate.drivers.jan.sandboxed",
    "turngate.server.serve",
    "turngate.store.postgres.store",
    "turngate.tools.mcp.factory",
    "turngate.webhooks.dispatcher",
    "uvicorn.lifespan.off",
):
    import_module(module)

command.commands["serve"].make_context("serve", ["--port", "0", "--data-dir", "data"])
frames._frame_decoder()
inspect.getsourcelines(import_module)  # FastAPI reads each route's source, with large patterns.
