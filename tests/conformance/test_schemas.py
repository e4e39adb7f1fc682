"""The schemas that a runtime generates describe what it serves."""

import json
import subprocess

import pytest

from tests.conformance.harness import PROGRAM, QUIET, READ, needs_program, shared_loop
from tests.support import forked
from tests.support.stdio import FORKED
from tests.support.waiting import PATIENCE

pytestmark = [shared_loop, needs_program]


def generate(subcommand, home):
    env = {"HOME": str(home), **QUIET}
    out = home / "schema.json"

    def output_of(*command):
        if command[0] == FORKED:
            done = forked.run(*command[1:], cwd=home, env=env, timeout=PATIENCE)
            done.check_returncode()
            return done.stdout
        return subprocess.check_output(command, env=env, timeout=PATIENCE)

    output_of(*PROGRAM, subcommand, "--out", out)
    printed = json.loads(output_of(*PROGRAM, subcommand))
    assert json.loads(out.read_text()) == printed
    return printed


@pytest.fixture(scope="session")
def rpc_schema(tmp_path_factory):
    return generate("rpc-schema", tmp_path_factory.mktemp("home"))


async def test_07_every_method_in_the_schema_is_served(runtime, rpc_schema):
    assert rpc_schema["protocol_version"] == 1
    assert rpc_schema.keys() >= {"envelope", "requests", "notifications", "events"}
    methods = set(rpc_schema["requests"]) - {"initialize"}
    if not runtime.extended:
        methods -= {"turn/continue", "session/history/append"}
    assert len(methods) >= 14
    for method in methods:
        assert (await runtime.request(method, {})).get("error", {}).get("code") != -32601, method


async def test_the_schema_names_every_notification_of_a_turn(runtime, rpc_schema):
    turn = await runtime.calling_turn(await runtime.session(READ))
    await runtime.answer(turn, details={})
    await runtime.finish(turn)
    published = json.dumps([rpc_schema["events"], rpc_schema["notifications"]])
    assert {frame["method"] for frame in turn.frames if f'"{frame["method"]}"' not in published} == set()


async def test_the_stream_schema_has_an_input_and_an_output(tmp_path):
    schema = generate("schema", tmp_path)
    assert schema["x-protocol-version"] == 1
    assert "$defs" in schema
    assert {"input", "output"} <= {*schema, *schema.get("properties", {})}
