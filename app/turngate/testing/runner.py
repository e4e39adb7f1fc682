"""Starts and stops a gateway that shares no store, key or model with the developer's own."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from fastapi import FastAPI

from turngate.api.app import create_app, running
from turngate.client import Client, ServerTools
from turngate.hooks import BeforeTool, BeforeTurn
from turngate.protocol.jsonio import JsonObject
from turngate.settings import Settings
from turngate.testing.scripted_model import Answer, ScriptedModel

_SCRIPTED_PRESET: JsonObject = {"model": None, "fallback_models": [], "auto_title": False}


@dataclass(frozen=True)
class RunningGateway:
    app: FastAPI
    client: Client
    """The operator."""
    model_requests: list[JsonObject]
    """Each request so far, as the body of an OpenAI chat completion."""


@asynccontextmanager
async def gateway(
    script: Sequence[Answer] = (),
    *,
    app: FastAPI | None = None,
    settings: Settings | None = None,
    tools: ServerTools | None = None,
    before_turn: BeforeTurn | None = None,
    before_tool: BeforeTool | None = None,
) -> AsyncIterator[RunningGateway]:
    """Run a gateway whose model gives the answers of `script` in order.

    Pass `create_app`'s arguments, or an `app` that it has made. Raises `ScriptError` at the end of the block
    if the script could not answer a request.
    """
    model = ScriptedModel(script)
    if app is None:
        settings = settings or Settings()
        app = create_app(settings, tools=tools, before_turn=before_turn, before_tool=before_tool)
    elif tools or before_turn or before_tool:
        raise TypeError("an app brings its own tools and hooks; give either app or those")
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(Client(app=app))
        if app.state.gateway:
            raise RuntimeError("this app is already running")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="turngate-test-")))
        model_url = await stack.enter_async_context(model.serve())
        stack.callback(setattr, app.state, "settings", app.state.settings)
        app.state.settings = _isolated(settings or _behaviour_of(app.state.settings), folder, model_url)
        await stack.enter_async_context(running(app))
        try:
            yield RunningGateway(app, client, model.requests)
        except Exception as failure:
            if model.error:
                raise model.error from failure
            raise
        finally:
            # A test that has failed may have left a tool running, and its report should not wait for that.
            await app.state.gateway.drain(hurry=lambda: True)
    if model.error:
        raise model.error


def _behaviour_of(settings: Settings) -> Settings:
    """An app's presets and limits, without anything that would reach another server or start a program."""
    local: JsonObject = _SCRIPTED_PRESET | {"mcp": [], "runtime": None}
    return Settings.model_validate(
        {
            "agents": {name: agent.model_copy(update=local) for name, agent in settings.agents.items()},
            "limits": settings.limits,
            "auth": {"custom_sessions": settings.auth.custom_sessions},
        }
    )


def _isolated(settings: Settings, folder: Path, model_url: str) -> Settings:
    replaced = {
        "data_dir": folder,
        "database_url": None,
        "node_url": None,
        "model": "testing/scripted",
        "providers": {"testing": {"api": "openai", "base_url": model_url, "models": ["scripted"]}},
        "agents": {
            name: agent.model_copy(update=_SCRIPTED_PRESET) for name, agent in settings.agents.items()
        },
    }
    return Settings.model_validate(dict(settings) | replaced)
