"""The link that signs the console in, and `turngate token`."""

import asyncio
import time

import jwt
import pytest

from tests.support import forked
from tests.support.gateway import KEY, Gateway
from tests.support.ports import free_port
from tests.support.refusals import refused
from tests.support.waiting import PATIENCE
from turngate.access.sign_in import CODE_LIFETIME, ConsoleSignIn
from turngate.protocol.errors import TurngateError


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway"), {"log_level": "debug"}, terminal=True) as gateway:
        yield gateway


async def redeem(gateway, code):
    return await gateway.request("POST", "/v1/sign-in", {"code": code}, token=None)


async def test_the_link_gives_the_operators_rights_once_and_never_the_key(terminal):
    address, code = terminal.link.split("#code=")
    assert address == terminal.url + "/"
    refused(await redeem(terminal, code[:-1] + "é"), 401, "unauthenticated")
    responses = await asyncio.gather(*(redeem(terminal, code) for _ in range(4)))
    first, *others = sorted(responses, key=lambda response: response.status_code)
    for other in others:
        refused(other, 401, "unauthenticated", "was used or has expired")
    token = first.json()["token"]
    assert first.headers["cache-control"] == "no-store"
    assert await terminal.get("/v1/usage", token=token) == await terminal.get("/v1/usage")
    assert terminal.key not in first.text + terminal.output
    assert code not in terminal.log and token not in terminal.log


async def test_off_a_terminal_there_is_no_code_and_a_strangers_body_is_small(gateway):
    assert "#code" not in gateway.output
    refused(await redeem(gateway, "x"), 401, "unauthenticated")
    refused(await redeem(gateway, "x" * 2000), 413, "too_large")


def test_a_code_expires(monkeypatch):
    sign_in, now = ConsoleSignIn(b"secret", [KEY]), time.time()
    code = sign_in.new_code()
    monkeypatch.setattr(time, "time", lambda: now + CODE_LIFETIME + 60)
    with pytest.raises(TurngateError, match="expired"):
        sign_in.redeem(code)


def test_a_consoles_token_expires_and_ends_with_the_key():
    sign_in = ConsoleSignIn(b"secret", [KEY])
    token, expires_at = sign_in.mint(0)
    caller = ConsoleSignIn(b"secret", [KEY]).verify(token)
    assert (caller.operator, caller.expires_at) == (True, expires_at)
    with pytest.raises(jwt.InvalidSignatureError):
        ConsoleSignIn(b"secret", [KEY + "2"]).verify(token)
    with pytest.raises(jwt.InvalidSignatureError):
        ConsoleSignIn(b"the new secret of a restored store", [KEY]).verify(token)


async def test_signing_out_ends_the_links_token_for_good_and_no_other(start_gateway):
    gateway = start_gateway(terminal=True)

    async def follow_link():
        return (await redeem(gateway, gateway.link.partition("#code=")[2])).json()["token"]

    token, users = await follow_link(), await gateway.token("ann")
    async with gateway.socket((await gateway.create())["id"], token=token) as socket:
        await gateway.ok("DELETE", "/v1/sign-in", token=token)
        assert await socket.closed() == 4401
    gateway.kill()
    gateway.start()
    refused(await gateway.request("GET", "/v1/sessions", token=token), 401, "unauthenticated", "revoked")
    for other in (users, gateway.key, await follow_link()):
        await gateway.get("/v1/sessions", token=other)


def token_command(folder, *arguments, **env):
    return forked.run("token", *arguments, cwd=folder, env=env, timeout=PATIENCE)


async def test_the_token_command_uses_the_data_folder_or_the_variables(terminal, tmp_path):
    for user, done in (
        ("demo", token_command(tmp_path, "--data-dir", terminal.data_dir)),
        ("ann", token_command(tmp_path, "ann", TURNGATE_URL=terminal.url, TURNGATE_API_KEY=terminal.key)),
    ):
        assert (done.returncode, done.stderr) == (0, "")
        assert (await terminal.create(token=done.stdout.removesuffix("\n")))["owner"] == user


def test_the_token_command_names_what_is_wrong_in_one_line_and_makes_nothing(terminal, tmp_path):
    for port, cause in ((free_port(), "`turngate serve` running"), (terminal.port, "--data-dir")):
        done = token_command(tmp_path, "--port", port)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert cause in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_token_command_sends_the_folders_key_to_no_other_port(terminal, tmp_path):
    done = token_command(tmp_path, "--port", free_port(), "--data-dir", terminal.data_dir)
    assert done.returncode == 1
    assert f"is for port {terminal.port}" in done.stderr
