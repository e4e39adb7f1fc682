"""The OpenAPI document is the committed one, and the gateway keeps to it."""

import asyncio
import json
import os
import re
from pathlib import Path
from typing import get_args

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.drivers.acp.rig import scripted
from tests.support.files import PNG, upload
from tests.support.gateway import Gateway
from tests.support.provider import Provider
from turngate.api.app import create_app
from turngate.api.websocket.methods import METHODS
from turngate.protocol.errors import Closing, ErrorKind
from turngate.settings import Settings

COMMITTED = Path(__file__).parents[2] / "docs" / "openapi.json"
DOCUMENT = create_app(Settings()).openapi()
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
]
ENDLESS = "GET /v1/requests"
OPERATIONS = {
    f"{method.upper()} {path}": operation
    for path, operations in DOCUMENT["paths"].items()
    for method, operation in operations.items()
}


def strictly(schema):
    """The same schema, refusing fields that it does not name."""
    if isinstance(schema, list):
        return [strictly(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    closed = (
        {"additionalProperties": False} if schema.get("type") == "object" and "properties" in schema else {}
    )
    return closed | {key: value if key == "examples" else strictly(value) for key, value in schema.items()}


def validate(name, value):
    Draft202012Validator(strictly(DOCUMENT) | {"$ref": f"#/components/schemas/{name}"}).validate(value)


def test_the_committed_document_is_current():
    text = json.dumps(DOCUMENT, indent=1, ensure_ascii=False) + "\n"
    if os.environ.get("TURNGATE_TEST_REWRITE"):
        COMMITTED.write_text(text)
    assert COMMITTED.read_text() == text, "run this test with TURNGATE_TEST_REWRITE=1, and commit the change"


async def test_the_gateway_serves_that_document(gateway):
    assert await gateway.get("/openapi.json") == DOCUMENT


def test_every_example_fits_its_schema():
    schemas = DOCUMENT["components"]["schemas"]
    examples = [(name, example) for name, schema in schemas.items() for example in schema.get("examples", ())]
    assert {"CreateSession", "Session", "Turn", "Problem"} <= dict(examples).keys()
    for name, example in examples:
        validate(name, example)


async def test_streamed_values_fit_their_schemas(gateway):
    session_id = (await gateway.create(tools=[{"name": "go", "executor": "server"}]))["id"]
    await gateway.turn(session_id, "/call go {}", wait=False)
    for name, path in (("ServerRequest", "/v1/requests"), ("Frame", f"/v1/sessions/{session_id}/events")):
        async with gateway.sse(path) as stream:
            validate(name, await anext(stream))


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_is_described_and_so_is_what_it_takes_and_gives(name):
    operation = OPERATIONS[name]
    assert operation.get("description")
    parts = [operation.get("requestBody", {}), *operation["responses"].values()]
    assert all(content.get("schema") for part in parts for content in part.get("content", {}).values())


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Only the sessions of an ACP agent have a workspace."""
    with Provider() as provider:
        config = {
            "model": "demo/echo",
            "providers": {"main": {"base_url": provider.url, "models": ["small"]}},
            "runtimes": {"default": {}, "code": scripted(sandbox=False)},
        }
        with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
            yield gateway


@pytest.fixture(scope="module")
def schema():
    return schemathesis.openapi.from_dict(strictly(DOCUMENT))


async def live_ids(gateway, name):
    """A session with some history, in a state that lets this operation succeed and its stream end."""
    tools = [{"name": "go", "approval": "permission" in name or "stream" in name}]
    if "workspace" in name:
        session = await gateway.create(owner="ann", runtime="code", model="main/small")
        await upload(gateway, session["id"], "a.png", PNG)
        return {"id": session["id"], "path": "a.png"}
    ids = {"id": (await gateway.create(owner="ann", tools=tools))["id"]}
    ids["turnId"] = (await gateway.turn(ids["id"], "hello"))["turnId"]
    if "{fileId}" in name:
        ids |= await upload(gateway, ids["id"], "a.png", PNG)
    if name.startswith("GET") or any(word in name for word in ("requests", "steer", "interrupt")):
        await gateway.turn(ids["id"], "/call go {}", wait=False)
        ids["requestId"] = (await gateway.pending(ids["id"]))[0]["requestId"]
    return ids


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != ENDLESS])
def test_generated_requests_get_no_5xx_and_no_reply_outside_the_schema(gateway, schema, name):
    method, path = name.split()
    cases = st.one_of([schema[path][method].as_strategy(generation_mode=mode) for mode in GenerationMode])
    ids, statuses = asyncio.run(live_ids(gateway, name)), set()

    @settings(
        derandomize=True,
        max_examples=25,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.integers(0, 4))
    def check(case, roll):
        if roll < 4 and case.path_parameters:
            case.path_parameters = {key: ids.get(key, value) for key, value in case.path_parameters.items()}
        response = case.call(base_url=gateway.url, headers=gateway.headers(), timeout=60)
        statuses.add(response.status_code)
        case.validate_response(response, checks=CHECKS)

    check()
    assert statuses - {401, 404}, "no request reached the route"


def test_the_reference_names_every_route_field_method_error_and_close_code():
    text = "".join(page.read_text() for page in COMMITTED.parent.glob("reference/*.md"))
    routes = [f"`{name}`" for name in OPERATIONS]
    names = [f"`{name}`" for name in (*METHODS, *get_args(ErrorKind))]
    codes = [f"| {code.value} |" for code in Closing]
    assert [each for each in (*routes, *names, *codes) if each not in text] == []
    records = (
        "CreateSession",
        "StartTurn",
        "Declaration",
        "Session",
        "Turn",
        "Request",
        "Message",
        "UsageEntry",
    )
    fields = {field for name in records for field in DOCUMENT["components"]["schemas"][name]["properties"]}
    assert fields - set(re.findall(r"\w+", text)) == set()
