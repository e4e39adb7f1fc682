"""Asks a scripted server through the runtime's model client, with no process in between."""

import pytest

from turngate.protocol.conversation.messages import (
    AssistantMessage,
    SystemMessage,
    ToolCallPart,
    ToolMessage,
    UserMessage,
)
from turngate.protocol.models.settings import ModelSettings
from turngate.runtime.providers.base import CompletionRequest, Endpoint
from turngate.runtime.providers.client import ModelClient
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.response import ResponseBuilder

APIS = ("openai", "responses", "anthropic")
all_apis = pytest.mark.parametrize("api", APIS)
HELLO = [UserMessage("hello")]


def tool(name="host__look", parameters=None):
    parameters = {"type": "object", "properties": {}} if parameters is None else parameters
    return {"type": "function", "function": {"name": name, "description": "", "parameters": parameters}}


def tool_round(call_id="call_1"):
    return [AssistantMessage([ToolCallPart(call_id, "host__look", "{}")]), ToolMessage(call_id, "a door")]


def request(messages=HELLO, tools=None, schema=None, system="Be brief.", **settings):
    tools = [tool()] if tools is None else tools
    conversation = [SystemMessage(system), *messages]
    return CompletionRequest("session", conversation, tools, None, ModelSettings(**settings), schema)


class Direct:
    def __init__(self, server):
        self.server = server
        self.reply = server.reply
        self.client = ModelClient()
        self.events = []

    def endpoint(self, model="main/m", api="openai", **fields):
        provider, _, model = model.partition("/")
        return Endpoint(provider, model, api, self.server.url, **fields)

    @property
    def body(self):
        return self.server.requests[-1].body

    async def ask(self, *arguments, to=None, **options):
        async def no_wait():
            pass

        response = ResponseBuilder(self.events.append)
        asked = request(*arguments, **options)
        await self.client.complete(to or self.endpoint(), asked, response, self.events.append, no_wait)
        return response

    async def failure(self, *arguments, **options):
        with pytest.raises(ProviderError) as raised:
            await self.ask(*arguments, **options)
        return raised.value
