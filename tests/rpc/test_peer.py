"""The peer and its process, against small real programs."""

import asyncio
import json
import math
import os
import sys

import psutil
import pytest

from tests.support.processes import is_running
from tests.support.waiting import PATIENCE, until
from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.rpc import process
from turngate.rpc.peer import Handler, Peer, RpcError
from turngate.rpc.process import MAX_WRITE_BUFFER, STDERR_TAIL_BYTES, Launch

# Runs each request's `code`, and answers with `result` unless that sets `quiet`.
SERVER = """
import json, os, signal, subprocess, sys, time
def send(**frame): print(json.dumps(frame), flush=True)
for line in sys.stdin:
    request, result, quiet = json.loads(line), None, False
    exec(request["params"].get("code", ""))
    if not quiet: send(id=request["id"], result=result)
"""
STUBBORN = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(200)"])
send(id=request["id"], result=child.pid)
time.sleep(200)
"""
OWNER = """
import asyncio, pathlib, sys
from turngate.rpc.peer import Handler, Peer
from turngate.rpc.process import Launch
class Idle(Handler):
    params_type = dict
    notification = unreadable = lost = print
async def main():
    peer = Peer(Launch([sys.executable, "-c", sys.argv[1]], {}, pathlib.Path.cwd()), Idle(), 60)
    print(await peer.request("run", {"code": sys.argv[2]}), flush=True)
    await asyncio.sleep(200)
asyncio.run(main())
"""


class Recorder(Handler):
    params_type = dict

    def __init__(self):
        self.received, self.dropped, self.losses = [], [], []

    def notification(self, method, params):
        if method == "bomb":
            raise RuntimeError("a fault in the handler")
        self.received.append((method, params))

    def request(self, request_id, method, params):
        if method == "double":
            self.peer.reply(request_id, params["n"] * 2)
        return method == "double"

    def unreadable(self, head):
        self.dropped.append(head)

    def lost(self, reason):
        self.losses.append(reason)

    async def run(self, code, **options):
        return await self.peer.request("run", {"code": code}, **options)


@pytest.fixture
async def start(tmp_path):
    started = []

    async def start(rpc_timeout=60):
        recorder = Recorder()
        recorder.peer = Peer(Launch([sys.executable, "-c", SERVER], {}, tmp_path), recorder, rpc_timeout)
        started.append(recorder.peer)
        await recorder.run("", timeout=math.inf)
        return recorder

    yield start
    for peer in started:
        peer.process.kill()  # Some do not read their input, and would be given time to exit.
        await peer.stop()


async def test_long_lines_pass_whole_both_ways(start):
    recorder = await start()
    text = "é\u2028" * 2**20
    assert await recorder.peer.request("run", {"code": "result = request['params']['t']", "t": text}) == text


async def test_noise_is_skipped_and_logged_without_its_text(start, caplog):
    recorder = await start()
    assert await recorder.run("print('private words'); print('[1]'); print('{\"a\":'); result = 1") == 1
    assert "stray line" in caplog.text
    assert "private" not in caplog.text


async def test_replies_keep_their_place_among_notifications(start):
    recorder = await start()
    code = (
        "send(method='a'); send(id=request['id'], result=1); send(method='bomb'); send(method='b'); quiet=1"
    )
    recorder.peer.call(
        "run", {"code": code}, lambda result, failure: recorder.received.append(("reply", result))
    )
    await until(lambda: len(recorder.received) == 3)
    assert recorder.received == [("a", {}), ("reply", 1), ("b", {})]


async def test_an_error_reply_is_raised_with_its_data(start):
    recorder = await start()
    with pytest.raises(RpcError, match="no") as caught:
        await recorder.run("send(id=request['id'], error=dict(code=-5, message='no', data=[1])); quiet=1")
    assert (caught.value.code, caught.value.data) == (-5, [1])
    with pytest.raises(RpcError, match="JSON-RPC error"):
        await recorder.run("send(id=request['id'], error=dict(code=-5)); quiet=1")


async def test_the_process_may_ask_too(start):
    recorder = await start()
    ask = "send(id='q', method={!r}, params=dict(n=4)); result = json.loads(next(sys.stdin))"
    assert (await recorder.run(ask.format("double")))["result"] == 8
    assert (await recorder.run(ask.format("other")))["error"]["code"] == -32601


async def test_lines_past_the_cap_fail_alone(start):
    recorder = await start()
    for code in ("#" * MAX_MESSAGE_BYTES, f"result = 'x' * {MAX_MESSAGE_BYTES}"):
        with pytest.raises(TurngateError) as caught:
            await recorder.run(code)
        assert caught.value.kind == "too_large"
    await recorder.run(f"send(method='long', params='x' * {MAX_MESSAGE_BYTES})")
    await recorder.run("print('{\"method\":\"deep\",\"params\":{\"a\":' + '[' * 99999 + ']' * 99999 + '}}')")
    await recorder.run("send(method='odd', params=7)")
    assert [json.loads(head.split(b",")[0] + b"}")["method"] for head in recorder.dropped] == [
        "long",
        "deep",
        "odd",
    ]
    assert recorder.peer.alive


async def test_a_flood_on_stderr_blocks_nothing_and_its_end_is_kept(start):
    recorder = await start()
    assert await recorder.run("sys.stderr.write('e' * 5 * 2**20 + 'the end\\n'); result = 1") == 1
    await until(lambda: recorder.peer.process.stderr_tail.endswith("the end\n"))
    assert len(recorder.peer.process.stderr_tail) == STDERR_TAIL_BYTES


async def test_the_write_buffer_is_bounded_and_keeps_room_for_small_lines(start):
    recorder = await start()
    recorder.peer.call("run", {"code": "time.sleep(200)"}, lambda *_: None)
    line = b"x" * 2**16
    with pytest.raises(TurngateError, match="not keeping up"):
        for _ in range(2 * MAX_WRITE_BUFFER // len(line)):
            recorder.peer.process.write(line)
    recorder.peer.notify("interrupt")
    os.kill(recorder.peer.process.pid, 9)


async def test_the_last_output_comes_before_the_loss_even_when_paused_and_a_child_holds_the_pipe(start):
    recorder = await start()
    recorder.peer.pause(True)
    with pytest.raises(TurngateError, match="exited with status 3"):
        await recorder.run("subprocess.Popen(['/bin/sleep', '200']); send(method='bye'); os._exit(3)")
    assert (recorder.received, recorder.losses) == ([("bye", {})], ["the runtime exited with status 3"])
    with pytest.raises(TurngateError, match="exited"):
        await recorder.run("")


async def test_closing_stdout_is_a_loss(start, monkeypatch):
    monkeypatch.setattr(process, "EXIT_GRACE", 0.1)
    recorder = await start()
    with pytest.raises(TurngateError, match="closed its pipes"):
        await recorder.run("os.close(1); sys.stdin.read()")


async def test_an_unanswered_request_means_that_it_hangs(start):
    recorder = await start(rpc_timeout=0.2)
    with pytest.raises(TurngateError, match="did not answer run"):
        await recorder.run("quiet = True")
    assert len(recorder.losses) == 1
    assert not recorder.peer.alive


async def test_a_watched_process_that_stops_reading_is_found_out(start):
    recorder = await start(rpc_timeout=0.2)
    await recorder.run("send(id=request['id']); time.sleep(200)", timeout=math.inf)
    recorder.peer.keep_pinging(True)
    assert await until(lambda: recorder.losses) == ["the runtime did not answer ping in time"]


async def test_paused_time_is_not_silence(start, tmp_path):
    recorder = await start(rpc_timeout=0.5)
    recorder.peer.pause(True)
    reply = asyncio.create_task(recorder.run("send(id=request['id'], result=1); quiet = open('sent', 'w')"))
    await until((tmp_path / "sent").exists)
    assert not (await asyncio.wait([reply], timeout=1.2))[0]
    recorder.peer.pause(False)
    assert await reply == 1


async def test_a_process_that_ignores_sigterm_goes_with_its_child_and_leaves_nothing(start):
    me = psutil.Process()
    descriptors, children = me.num_fds(), set(me.children())
    recorder = await start()
    grandchild = psutil.Process(await recorder.run(STUBBORN))
    assert os.getpgid(grandchild.pid) != os.getpgrp()
    await asyncio.gather(recorder.peer.stop(), recorder.peer.stop())
    assert set(me.children()) <= children
    assert me.num_fds() <= descriptors
    await until(lambda: not is_running(grandchild.pid))


async def test_a_polite_process_is_stopped_by_closing_its_input(start, tmp_path, monkeypatch):
    monkeypatch.setattr(process, "STOP_GRACE", PATIENCE)
    recorder = await start()
    await recorder.run("import atexit; atexit.register(lambda: open('clean', 'w').close())")
    await recorder.peer.stop()
    assert (tmp_path / "clean").exists()


async def test_nothing_outlives_a_killed_owner():
    owner = await asyncio.create_subprocess_exec(sys.executable, "-c", OWNER, SERVER, STUBBORN, stdout=-1)
    try:
        grandchild = int(await owner.stdout.readline())
        family = psutil.Process(owner.pid).children(recursive=True)
    finally:
        owner.kill()
        await owner.wait()
    assert grandchild in [member.pid for member in family]
    await until(lambda: not any(is_running(member.pid) for member in family))


async def test_a_missing_program_is_named_and_leaves_nothing(tmp_path):
    me = psutil.Process()
    descriptors, children = me.num_fds(), set(me.children())
    with pytest.raises(StartupError, match=r"cannot run '.*absent': No such file"):
        Peer(Launch([str(tmp_path / "absent")], {}, tmp_path), Recorder(), 1)
    assert set(me.children()) <= children
    assert me.num_fds() <= descriptors
