"""What operators and machines do to a gateway while it serves."""

import asyncio
import os
import resource
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.gateway import KEY, Gateway
from tests.support.waiting import PATIENCE, until

CONFIG = {"auth": {"api_keys": [KEY]}}
ENTER_NAMESPACES = """
import ctypes, os
folder = os.getcwd()
for kind in ("user", "mnt"):
    with open("/proc/{pid}/ns/" + kind) as namespace:
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
os.chdir(folder)
"""


async def refusal(gateway, method, path, body=None):
    response = await gateway.request(method, path, body)
    assert response.status_code == 503, response.text
    return response.json()["detail"]


async def test_the_lock_and_the_runtimes_may_be_deleted_but_without_the_store_nothing_is_acknowledged(
    start_gateway, tmp_path
):
    gateway = start_gateway(CONFIG)
    session_id = (await gateway.create())["id"]
    await gateway.turn(session_id, "one")

    (gateway.data_dir / "store.lock").unlink()
    second = Gateway(tmp_path / "second", CONFIG)
    second.data_dir = gateway.data_dir
    second.launch()
    assert second.process.wait(PATIENCE) == 1
    assert "another gateway is using" in second.log

    shutil.rmtree(gateway.data_dir / "runtimes")
    for session in (session_id, (await gateway.create())["id"]):
        assert (await gateway.turn(session, "two"))["stopReason"] == "completed"
    assert (gateway.data_dir / "runtimes/default/workspace").is_dir()

    shutil.rmtree(gateway.data_dir)
    assert "deleted" in await refusal(gateway, "POST", f"/v1/sessions/{session_id}/turns", {"input": "lost"})
    assert "deleted" in await refusal(gateway, "POST", "/v1/sessions")
    assert "deleted" in await refusal(gateway, "GET", "/readyz")
    assert "files were deleted" in gateway.log


async def test_a_store_that_is_replaced_by_a_copy_fails_readiness_before_any_write(start_gateway):
    gateway = start_gateway(CONFIG)
    store = gateway.data_dir / "store.db"
    os.replace(shutil.copy(store, gateway.folder / "copy"), store)
    assert "replaced" in await refusal(gateway, "GET", "/readyz")


@pytest.fixture
def small_disk(tmp_path):
    """A gateway whose data is on a file system of 16 MiB, and the path by which the test reaches that."""
    folder = tmp_path / "disk"
    folder.mkdir()
    script = 'mount -t tmpfs -o size=16m none "$0" && echo mounted && read line'
    command = [shutil.which("unshare") or "false", "-rm", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("the kernel does not let this user mount a file system")
        gateway = Gateway(tmp_path / "gateway", CONFIG, prelude=ENTER_NAMESPACES.format(pid=holder.pid))
        gateway.data_dir = folder / "data"
        with gateway:
            yield gateway, Path(f"/proc/{holder.pid}/root{folder}")


def fill(file):
    with suppress(OSError), open(file, "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


async def test_on_a_full_disk_reads_work_it_starts_again_and_deleting_makes_room(small_disk):
    gateway, reached = small_disk
    kept, empty, *large = [(await gateway.create())["id"] for _ in range(5)]
    await gateway.turn(kept, "keep me")
    for session_id in large * 2:
        await gateway.ok(
            "POST", f"/v1/sessions/{session_id}/files?filename=a.txt", content=os.urandom(400_000).hex()
        )
    messages = await gateway.messages(kept)
    gateway.stop()  # That empties the write-ahead log, whose space would be the first to come back.
    gateway.start()
    fill(reached / "other")

    async def full():
        response = await gateway.request("POST", "/v1/sessions", {"metadata": {"pad": "x" * 2000}})
        return response.status_code == 503 and "disk is full" in response.text

    while not await full():
        assert len((await gateway.get("/v1/sessions?limit=1"))["sessions"]) == 1
    assert "full" in await refusal(gateway, "POST", f"/v1/sessions/{kept}/turns", {"input": "more"})
    assert await gateway.messages(kept) == messages
    await gateway.ok("DELETE", f"/v1/sessions/{empty}")
    gateway.stop()
    fill(reached / "other")
    gateway.start()
    assert await gateway.messages(kept) == messages

    for session_id in large:
        await gateway.ok("DELETE", f"/v1/sessions/{session_id}")

    async def ready():
        return (await gateway.request("GET", "/readyz")).is_success

    await until(ready)
    assert (await gateway.turn(kept, "more"))["stopReason"] == "completed"
    assert "is full: delete sessions" in gateway.log


async def test_an_input_that_is_too_large_for_the_disk_leaves_room_for_others(small_disk):
    gateway, _ = small_disk
    large, deleted = [(await gateway.create())["id"] for _ in range(2)]
    body = {"input": "x" * 7_000_000}
    assert "full" in await refusal(gateway, "POST", f"/v1/sessions/{large}/turns", body)
    await gateway.ok("DELETE", f"/v1/sessions/{deleted}")
    assert await gateway.messages(large) == []


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
async def test_running_out_of_descriptors_is_logged_and_fails_readiness(start_gateway):
    gateway = start_gateway(CONFIG)
    pid = gateway.process.pid
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    async with gateway.client() as client:
        assert (await client.get("/readyz")).status_code == 200
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (psutil.Process(pid).num_fds() - 5, usual[1]))
        assert "open files" in (await client.get("/readyz")).json()["detail"]
        await until(lambda: "run out of open files" in gateway.log)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
        assert (await client.get("/readyz")).status_code == 200


async def test_a_gateway_whose_commit_task_has_died_says_so_and_leaves_nobody_waiting(tmp_path):
    broken = "from turngate.sessions.lifecycle import SessionLifecycle; SessionLifecycle.stored = None"
    gateway = Gateway(tmp_path, CONFIG, prelude=broken)
    gateway.start()
    try:
        path = f"/v1/sessions/{(await gateway.create())['id']}"
        async with asyncio.timeout(PATIENCE):
            assert "restarted" in await refusal(gateway, "PATCH", path, {"title": "new"})
        assert "restarted" in await refusal(gateway, "GET", "/readyz")
        assert "nothing more can be stored" in gateway.log
    finally:
        gateway.kill()
