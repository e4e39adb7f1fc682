"""What a sandboxed shell can see and use. It tries only files and servers that the test has made."""

import gzip
import json
import os
import re
import subprocess

import pytest

from tests.drivers.acp.rig import PROVIDER_KEY, Work, configuration, scripted
from tests.support import forked, node
from tests.support.gateway import KEY, Gateway
from tests.support.refusals import refused
from tests.support.waiting import until
from turngate.client import Client

MIB = 2**20
LIMITS = {"sandbox_memory_bytes": 300 * MIB, "sandbox_processes": 40, "sandbox_disk_bytes": 16 * MIB}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    """The folder that holds the gateway's own files is even mounted."""
    folder = tmp_path_factory.mktemp("gateway")
    (folder / "agent-home" / "conf").mkdir(parents=True)
    (folder / "agent-home" / "conf" / "model").write_text("{{model}} {{other}}")
    (folder / "shared.txt").write_text("for every agent")
    (folder / ".env").write_text("DOTENV_SECRET=from-dotenv\n")
    runtimes = {
        "code": scripted(mounts=["."], home="agent-home"),
        "bare": scripted(sandbox=False),
        "plain": {},
    }
    env = {"GATEWAY_SECRET": "from-environment", "HTTPS_PROXY": "http://user:from-proxy@127.0.0.1:9"}
    with Gateway(folder, configuration(model_server, runtimes, **LIMITS), env=env) as gateway:
        yield gateway


async def test_a_shell_sees_its_workspace_and_the_programs_and_nothing_else(gateway, provider, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("from-outside")
    bob = await Work.create(gateway, provider, "code", "bob")
    await bob.shell("echo from-bob > secret.txt")
    (bobs_file,) = gateway.data_dir.rglob("secret.txt")
    ann = await Work.create(gateway, provider, "code")
    files = [
        outside,
        bobs_file,
        gateway.data_dir / "store.db",
        gateway.folder / "turngate.toml",
        gateway.folder / ".env",
    ]
    assert all(file.read_bytes() for file in files)
    seen = await ann.shell(f"cat {' '.join(map(str, files))} /proc/[0-9]*/environ /proc/[0-9]*/cmdline; env")
    for secret in [
        *(f"from-{it}" for it in ("outside", "bob", "dotenv", "environment", "proxy")),
        "SQLite",
        KEY,
        PROVIDER_KEY,
    ]:
        assert secret not in seen
    assert "API_KEY=" in seen
    # With no pipe to a filter, which would have its libraries open as it started.
    opened = re.findall(r" -> (.*)", await ann.shell("ls -l /proc/[0-9]*/fd"))
    assert "/dev/null" in opened
    assert [path for path in opened if re.match(r"/(?!dev/|proc/[0-9])", path)] == []
    assert await ann.shell(f"ls -A . {gateway.data_dir} | grep -v :") == "\n"
    assert (
        await ann.shell(f"pwd; cat {gateway.folder}/shared.txt ~/conf/model")
        == "/agent/workspace\nfor every agentscripted {{other}}"
    )
    written = await ann.shell(f"for it in . /tmp ~ / /dev {gateway.folder}; do test -w $it && echo $it; done")
    assert written.split() == [".", "/tmp", "/agent/home"]
    assert await ann.shell(f"test -e /proc/{gateway.process.pid}/root{outside} || echo hidden") == "hidden\n"

    listings = len(provider.listings)
    status = "curl -s -o /dev/null -w '%{http_code} ' -H \"Authorization: Bearer $API_KEY\""
    urls = [
        f"{provider.url}/models",
        f"{gateway.url}/v1/sessions",
        "${API_BASE%/model/*}/v1/sessions",
        "${API_BASE%/model/*}/tools",
    ]
    assert await ann.shell("; ".join(f"{status} {url}" for url in urls)) == "000 000 404 401 "
    assert len(provider.listings) == listings

    # The same commands do find all that without the sandbox, which is why users are then refused.
    refused(
        await gateway.request("POST", "/v1/sessions", {"agent": "bare"}, token=ann.token), 403, "forbidden"
    )
    bare = Work(gateway, provider, (await gateway.create(agent="bare"))["id"], KEY)
    seen = await bare.shell(f"cat {outside} {bobs_file} {gateway.folder}/turngate.toml; {status} {urls[0]}")
    assert all(secret in seen for secret in ("from-outside", "from-bob", KEY, "401"))


async def test_a_workspace_is_browsed_forked_and_erased_and_no_link_leads_out(gateway, provider, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("from-outside")
    work = await Work.create(gateway, provider, "code")
    assert await work.ok("GET", "/workspace") == {"entries": [], "truncated": False}
    await work.ok("POST", "/files", params={"filename": "../données #1.csv"}, content=b"a,b\n")
    links = (
        f"ln -s {outside} file-link; ln -s {tmp_path} folder-link; ln -s ../record.json relative; mkfifo pipe"
    )
    assert (
        await work.shell(f"cat don*; mkdir src; echo '<b>' > src/a.html; {links}; ln -s {tmp_path} ~/link")
        == "a,b\n"
    )

    async with Client(gateway.url, work.token) as client:
        session = client.session(work.id)
        assert [(it.name, it.type, it.size) for it in await session.list_workspace()] == [
            ("src", "directory", 0),
            ("données #1.csv", "file", 4),
            ("file-link", "link", 0),
            ("folder-link", "link", 0),
            ("pipe", "other", 0),
            ("relative", "link", 0),
        ]
        assert [it.name for it in await session.list_workspace("src")] == ["a.html"]
        assert await session.read_workspace("données #1.csv") == b"a,b\n"
    address = json.dumps({"url": gateway.url, "token": work.token, "sessionId": work.id})
    in_node = f"""
        import {{ connect }} from "./client.js";
        const session = await connect({address});
        const [entry] = await session.listWorkspace("src");
        const file = await session.readWorkspace("données #1.csv");
        const refusal = await session.readWorkspace("src").catch((error) => error.kind);
        console.log(entry.name, refusal, await file.text());
        session.close();"""
    options = "--experimental-websocket", "--input-type=module", "--eval"
    assert node.run("node", *options, in_node, cwd=node.CLIENT) == "a.html not_found a,b\n\n"
    page = await work.request("GET", "/workspace/src/a.html")
    assert (page.headers["content-type"], page.headers["content-disposition"][:10]) == (
        "application/octet-stream",
        "attachment",
    )
    leaving = [
        "file-link",
        "folder-link",
        "folder-link/outside.txt",
        "relative",
        "%2E%2E/record.json",
        f"/{outside}",
    ]
    for path in [*leaving, "pipe", "missing", "src/a.html/x", "a%00b", "x" * 300]:
        refused(await work.request("GET", f"/workspace/{path}"), 404, "not_found")
    refused(
        await gateway.request("GET", work.path + "/workspace/src", token=await gateway.token("bob")),
        404,
        "not_found",
    )
    plain = await Work.create(gateway, provider, "plain")
    refused(await plain.request("GET", "/workspace"), 501, "unsupported")

    # Only an agent that can open it is given a file that no model reads.
    archive = {"params": {"filename": "a.gz"}, "content": gzip.compress(b"packed", mtime=0)}
    refused(await plain.request("POST", "/files", **archive), 422, "invalid_request", "is not text")
    part = {"type": "file", "file": {"file_id": (await work.ok("POST", "/files", **archive))["fileId"]}}
    await work.say([part])
    assert re.search("a.gz.*\n.*in your working folder", provider.requests[-1].prompt)
    assert await work.shell("gzip -dc a.gz") == "packed"

    await work.ok("POST", "/files", params={"filename": "file-link"}, content=b"uploaded")
    refused(
        await work.request("POST", "/files", params={"filename": "src"}, content=b"x"),
        422,
        "invalid_request",
        "folder",
    )
    fork = Work(gateway, provider, (await work.ok("POST", "/fork", {}))["id"], work.token)
    assert (
        await fork.shell("cat file-link src/a.html; ls folder-link/ 2>/dev/null; rm src/a.html")
        == "uploaded<b>\n"
    )

    # The home's files are written again for the next process, and not through what the shell left there.
    await work.shell(f"rm -r ~/conf; ln -s {tmp_path} ~/conf")
    await work.ok("PUT", "/model", {"model": "larger"})
    assert (await work.say("Hello."))["stopReason"] == "completed"

    folder = gateway.data_dir / "runtimes" / "code"
    await work.say("A-word-to-erase.")
    await work.ok("POST", "/reset")
    search = ["grep", "-rq", "-D", "skip"]
    await until(lambda: subprocess.run([*search, "A-word-to-erase", folder]).returncode == 1)
    assert await work.shell("cat src/a.html; echo Another-word | tee ~/a > /tmp/b") == "<b>\n"
    await work.ok("DELETE")
    assert not (folder / "sessions" / work.id).exists()
    assert subprocess.run([*search, "Another-word", folder]).returncode == 1
    assert (os.listdir(tmp_path), outside.read_text()) == (["outside.txt"], "from-outside")


async def test_memory_processes_and_disk_have_limits(gateway, provider):
    work = await Work.create(gateway, provider, "code")
    for command, limit in [
        ("python3 -c \"import time; held = b'x' * 400 * 2**20; time.sleep(200)\"", "sandbox_memory_bytes"),
        ("for it in $(seq 50); do sleep 200 & done; wait", "sandbox_processes"),
        ("head -c 10M /dev/zero | tee ~/big > big; sleep 200", "sandbox_disk_bytes"),
    ]:
        turn = await work.run(command)
        assert (turn["stopReason"], limit in turn["error"]) == ("error", True)
    assert await work.shell("rm big && echo mended") == "mended\n"


async def test_a_workspace_counts_towards_its_users_bytes(start_gateway, provider):
    gateway = start_gateway(configuration(provider, {"code": scripted()}, bytes_per_user=3 * MIB))
    work = await Work.create(gateway, provider, "code")
    await work.shell("head -c 2M /dev/zero > big")

    async def fork_is_refused():
        if (response := await work.request("POST", "/fork", {})).is_success:
            await gateway.ok("DELETE", f"/v1/sessions/{response.json()['id']}")
            return False
        return refused(response, 429, "quota", "bytes_per_user")

    await until(fork_is_refused)
    assert os.listdir(gateway.data_dir / "runtimes" / "code" / "sessions") == [work.id]


@pytest.mark.parametrize(
    ("bwrap", "words"),
    [
        (None, "apt-get install bubblewrap"),
        (
            "echo 'bwrap: No permissions to create new namespace' >&2; exit 1",
            "No permissions.*user namespaces",
        ),
    ],
)
@pytest.mark.parametrize("command", ["doctor", "serve"])
def test_where_the_sandbox_cannot_start_the_runtime_refuses_to(tmp_path, bwrap, words, command):
    if bwrap:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
        (tmp_path / "bwrap").chmod(0o700)
    (tmp_path / "turngate.toml").write_text("port = 0\n[runtimes.shell]\nbuiltins = true\n")
    done = forked.run(command, cwd=tmp_path, env={"PATH": str(tmp_path)}, timeout=120)
    assert done.returncode == 1
    assert re.search(f"{words}.*runtimes.shell.sandbox = false", done.stdout + done.stderr)
