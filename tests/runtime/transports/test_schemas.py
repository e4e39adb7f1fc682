"""The published schemas: they follow the types, and describe what the runtime really sends."""

import json
from pathlib import Path

import jsonschema
import pytest

from tests.runtime.bench import IMAGE, LOOK, shared_loop
from tests.support.provider import Call, HttpError, Reasoning
from turngate.runtime.transports.jan.schemas import rpc_schema, stream_schema

PUBLISHED = Path(__file__).parents[3] / "docs" / "schemas"


@pytest.mark.parametrize(
    ("file", "command", "schema"),
    [("rpc-schema.json", "rpc-schema", rpc_schema), ("stream-schema.json", "schema", stream_schema)],
)
def test_the_published_schemas_have_not_drifted(file, command, schema):
    published = json.loads((PUBLISHED / file).read_text())
    assert published == json.loads(json.dumps(schema())), f"run: turngate {command} --out docs/schemas/{file}"
    jsonschema.Draft202012Validator.check_schema(published)


@shared_loop
async def test_every_notification_of_a_busy_turn_fits_the_schema(runtime, provider):
    jobs = [{"task": "CHILD"}, {"task": "LATER", "phase": 1}]
    provider.reply(HttpError(429, "wait", {"Retry-After": "0"}))
    provider.reply(HttpError(413, "too large"))
    provider.reply("a summary")
    provider.reply(Reasoning("hm"), Call("dispatch_subagent", {"subagents": jobs}))
    provider.reply(Call("look"), when="CHILD")
    session = await runtime.session(LOOK, subagents=True, history=[{"role": "user", "content": "earlier"}])
    turn = await runtime.start_turn(session, [IMAGE])
    await turn.event("parked")
    await runtime.answer(turn, details={"n": 1})
    await runtime.finish(turn)
    assert {"retry", "compaction", "subagent", "subagent_plan", "notice", "history/changed"} <= set(turn.tags)
    schema = rpc_schema()
    for frame in turn.frames:
        part = schema["envelope"]["item"] if frame["method"] in schema["events"] else None
        part = part or schema["notifications"][frame["method"]]
        jsonschema.Draft202012Validator({**part, "$defs": schema["$defs"]}).validate(frame["params"])
