"""Programs that were written for Jan's Python ADK, with `JAN_BIN=turngate`."""

import json
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.runtime.bench import IMAGE, shared_loop, text
from tests.support.stdio import HELLO
from tests.support.waiting import PATIENCE

JAN_BIN = Path(sys.executable).with_name("turngate")


class AdkClient:
    """Sends what the ADK sends. A thread reads the frames."""

    def __init__(self, process):
        self._process = process
        self._replies = queue.Queue()
        self._turns = {}
        threading.Thread(target=self._read, daemon=True).start()
        self.request("initialize", **HELLO, capabilities={})
        self._send(method="initialized", params={})

    def request(self, method, **params):
        self._send(id=1, method=method, params=params)
        return self._replies.get(timeout=PATIENCE)

    def prompt(self, session, content):
        """The turn's frames, as a queue."""
        given = content if isinstance(content, str) else {"type": "user", "content": content}
        turn_id = self.request("turn/start", sessionId=session, input=given)["result"]["turnId"]
        return self._turns.setdefault(turn_id, queue.Queue())

    def session(self, **options):
        return self.request("session/start", cwd=".", **options)["result"]["sessionId"]

    def _send(self, **frame):
        print(json.dumps({"jsonrpc": "2.0", **frame}), file=self._process.stdin, flush=True)

    def _read(self):
        for frame in map(json.loads, self._process.stdout):
            if "method" not in frame:
                self._replies.put(frame)
            else:
                self._turns.setdefault(frame["params"]["turnId"], queue.Queue()).put(frame)


def frames_until(turn, method="turn/completed"):
    frames = [turn.get(timeout=PATIENCE)]
    while frames[-1]["method"] != method:
        frames.append(turn.get(timeout=PATIENCE))
    return frames


@pytest.fixture(scope="module")
def adk(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([JAN_BIN, "cli", "agent", "rpc"], env={"HOME": home}, cwd=home, **pipes) as process:
        yield AdkClient(process)
        process.stdin.close()
        assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize(("model", "ending"), [("demo/echo", "completed"), ("nobody", "error")])
def test_a_turn_that_ends_at_once_leaves_its_caller_time_to_wake(adk, model, ending):
    """The ADK forgets a turn when it completes. A caller that looks it up later waits for ever."""
    session = adk.session(model=model)
    for _ in range(3):
        began = time.monotonic()
        assert frames_until(adk.prompt(session, "hi"))[-1]["params"]["stopReason"] == ending
        assert time.monotonic() - began > 0.045


def test_a_turn_whose_ending_is_held_back_takes_no_steer_and_an_interrupt_ends_it_once(adk):
    session = adk.session()
    turn = adk.prompt(session, "hi")
    frames_until(turn, "item/done")
    assert "error" in adk.request("turn/steer", sessionId=session, input="too late")
    adk.request("turn/interrupt", sessionId=session)
    assert turn.get_nowait()["params"]["stopReason"] == "completed"
    assert frames_until(adk.prompt(session, "again"))[-1]["params"]["stopReason"] == "completed"


def test_an_image_prompt_reaches_the_model(adk):
    frames = frames_until(adk.prompt(adk.session(), [text("see"), IMAGE]))
    [request] = [frame["params"]["event"] for frame in frames if frame["method"] == "item/request_provenance"]
    assert [image["bytes"] for image in request["images"]] == [3]


@shared_loop
async def test_a_gateways_turn_has_completed_by_the_time_that_it_is_done(runtime):
    session = await runtime.session(model="demo/echo")
    turn = await runtime.start_turn(session, "hi")
    await turn.event("done")
    await runtime.call("session/list")
    assert turn.tags[-1] == "turn/completed"
