"""A scripted stand-in for `jan cli agent rpc`. Standard library only, and it calls no model.

    from tests.support import jan_standin

    command = jan_standin.command("--log", log)          # argv for a runtime's `command`
    jan_bin = jan_standin.write_executable(path, "--stubborn")  # the same as one file, for JAN_BIN
    jan_standin.read_log(log)                            # what --log wrote

It shares no code with Turngate, so the two cannot share a misreading of Jan. Like Jan it refuses unknown
params, runs one turn per process, numbers requests `host-N` and `perm-N`, gives `tool_request` no call id
and `permission_request` no arguments, puts the system prompt in `messages_updated` and leaves the answer
out, and keeps only the input of a turn that is interrupted or fails. It reads its models from
`$HOME/.jan/config.toml`; without that file it serves any model, by default `standin`. Each round reports
10 prompt and 5 completion tokens.

Commands are the lines at the very END of a turn's input that start with `!` (so a recap that quotes
earlier ones does not run them). If the last round says nothing, the answer is `heard: a | b`, from the
tool results and steers just read, or with none of those `echo: <the whole input>`.

    !say TEXT             a token for each word
    !tokens N [SIZE]      N numbered tokens of SIZE (8) characters
    !call a {"n": 1} + b  a round that calls these host tools, by declared name; reads are requested last,
                          together. A missing `required` argument gives an error result and no request
    !shell COMMAND        a round that calls the built-in `shell`, with its prompt. Nothing is run
    !child NAME TASK      a subagent. TASK may be one command: `!child mover !call a`, or
                          `!child x !shell ls` for a prompt nested in item/subagent
    !wait [FILE]          hold until FILE exists, or without FILE until a steer comes. A steer is read
                          before the next round, and adds a round if there would be none
    !drop-steer [FILE]    the same, but steers are accepted and never read
    !hang                 hold until interrupted, still answering requests
    !fail [MESSAGE]       item/error, then the turn ends in error
    !overload             the turn ends in error with no item/error, as for a slow reader
    !event JSON           any event, such as {"type": "notice", "text": "hi"}

Misbehaviour:

    !big [BYTES]          one token of 5 MiB
    !huge                 one token of 17 MiB
    !noise                lines that are not frames: text, blank, cut JSON, an array, bad UTF-8
    !stderr [BYTES]       5 MiB on stderr, ending in `the last line of stderr`
    !surrogate            the token `cut \\ud83d emoji`
    !unknown              item/hologram, the token `known ` with a field `novelty`, an unknown notification
    !exit [CODE]          exit now (3), with `the stand-in was told to exit` on stderr
    !silent               never write again, nor exit when stdin closes
    !call-exit, !call-silent    like !call, but exit or go silent right after the first tool_request

Flags (other arguments, such as `cli agent rpc`, are only logged):

    --log FILE            append JSON lines, which several processes may share: first
                          {pid, argv, env, home, cwd, child_pid}, then {pid, frame} for each line received
    --start-when FILE     wait until FILE exists before reading anything
    --handshake MODE      on initialize: `refuse`, `exit` (with a line on stderr), `silent`, or answer
                          `version` 2
    --repeat-call-ids     call ids start again at `call_0` in each round, as with some providers
    --stubborn            ignore SIGTERM and the end of stdin, and have a child that does too. Both give up
                          after five minutes, so a failed test leaves nothing behind
"""

import argparse
import asyncio
import copy
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
import tomllib
import uuid
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[2])

from tests.support import jan_standin_rules as rules
from tests.support.jan_standin_rules import Refusal, check_shape
from tests.support.jan_standin_turn import Turn, go_silent, send

STUBBORN_SECONDS = 300
SESSION = {"sessionId": str}
UNKNOWN = "unknown sessionId"


def command(*flags):
    return [sys.executable, str(Path(__file__).resolve()), *map(str, flags)]


def write_executable(path, *flags):
    Path(path).write_text(f'#!/bin/sh\nexec {shlex.join(command(*flags))} "$@"\n')
    Path(path).chmod(0o755)
    return str(path)


def read_log(path):
    """The records that are complete so far."""
    lines = Path(path).read_bytes().split(b"\n")[:-1] if Path(path).exists() else []
    return [json.loads(line) for line in lines]


def _log(path, **record):
    if path:
        with open(path, "ab", buffering=0) as file:
            file.write(json.dumps({"pid": os.getpid(), **record}).encode() + b"\n")


def _config():
    try:
        return tomllib.loads(Path.home().joinpath(".jan", "config.toml").read_text())
    except FileNotFoundError:
        return None
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"could not parse config.toml: {error}") from None


def _listed_models(config):
    return [
        model for _, table in sorted(config.get("providers", {}).items()) for model in table.get("models", [])
    ]


def _default_model():
    config = _config()
    model = (
        "standin"
        if config is None
        else config.get("default_model") or next(iter(_listed_models(config)), None)
    )
    if not model:
        raise Refusal("no model specified: set default_model or configure a provider")
    return model


def _is_served(model):
    config = _config()
    provider, slash, _ = model.partition("/")
    return (
        config is None
        or model in _listed_models(config)
        or (slash and provider in config.get("providers", {}))
    )


def _view(session):
    specs = [tool["spec"] for tool in session["tools"].values()]
    builtins = session.get("builtins", True)
    delegates = builtins if session.get("subagents") is None else session["subagents"]
    names = (
        rules.BUILTIN_TOOLS * builtins + rules.SUBAGENT_TOOLS * delegates + [spec["name"] for spec in specs]
    )
    return {"tools": names, "toolSpecs": [{"type": "function", "function": spec} for spec in specs]}


class Server:
    """The dispatcher. A method `on_a_b` serves `a/b`."""

    def __init__(self, flags):
        self.flags = flags
        self.greeted = self.ready = False
        self.sessions = {}
        self.turn = self.task = None

    def take(self, line):
        frame = {"id": None}
        try:
            frame = self.parse(line)
            method = frame.get("method")
            if frame.get("jsonrpc") != "2.0" or not isinstance(method, str):
                frame.setdefault("id", None)
                raise Refusal("Invalid Request", -32600)
            if method == "initialized" and "id" not in frame and self.greeted:
                self.ready = True
                return
            if method != "initialize" and not self.ready:
                frame.setdefault("id", None)
                raise Refusal("Server not initialized", -32002)
            handler = "_" not in method and getattr(self, f"on_{method.replace('/', '_')}", None)
            if not handler:
                raise Refusal("Method not found", -32601)
            outcome = {"result": handler(frame.get("params"))}
        except Refusal as refusal:
            outcome = {"error": refusal.error}
        if "id" in frame:
            send(id=frame["id"], **outcome)

    @staticmethod
    def parse(line):
        if len(line) > rules.CAPS["max_line_bytes"]:
            raise Refusal("Input line exceeds max_line_bytes", -32600)
        try:
            frame = json.loads(line)
            json.dumps(
                frame, ensure_ascii=False, allow_nan=False
            ).encode()  # Rust takes no lone surrogate or NaN
        except ValueError:
            raise Refusal("Parse error", -32700) from None
        return frame if isinstance(frame, dict) else {}

    def is_running(self, params):
        return self.turn is not None and self.turn.session["id"] == params["sessionId"]

    def session(self, params, unknown=UNKNOWN):
        if params["sessionId"] not in self.sessions:
            raise Refusal(unknown)
        return self.sessions[params["sessionId"]]

    def session_to_change(self, params):
        if self.is_running(params):
            message = "this session has an active turn; retry after turn/completed"
            raise Refusal(message, -32001, retryable=True, kind="turn_active")
        return self.session(params)

    def idle_session(self, params):
        check_shape(params, UNKNOWN, SESSION)
        if self.is_running(params):
            raise Refusal("session busy", -32001, retryable=True)
        return self.session(params)

    def add(self, session):
        session |= {"id": str(uuid.uuid4()), "turns": 0}
        self.sessions[session["id"]] = session
        return session["id"]

    def on_initialize(self, params):
        self.greeted = self.ready = False
        mode, message = self.flags.handshake, "Unsupported protocol version or malformed clientInfo"
        if mode == "exit":
            print("error: unrecognized subcommand 'rpc'", file=sys.stderr, flush=True)
            os._exit(2)
        if mode == "silent":
            go_silent()
        check_shape(params, message, {"protocolVersion": int, "clientInfo": dict}, {"capabilities": object})
        check_shape(params["clientInfo"], message, {"name": str, "version": str})
        if (
            mode == "refuse"
            or repr(params["protocolVersion"]) != "1"
            or not all(params["clientInfo"].values())
        ):
            raise Refusal(message)
        self.greeted = True
        return {
            "protocolVersion": 2 if mode == "version" else 1,
            "serverInfo": {"name": "jan", "version": "0.0.0-standin"},
            "capabilities": {"session": True, "turn": True},
            "input_content_parts": rules.CAPS,
        }

    def on_session_start(self, params):
        message = "session/start requires cwd and supported options"
        options = {
            "model": str | None,
            "ephemeral": bool,
            "tools": list,
            "builtins": bool,
            "permissions": str,
            "systemPrompt": str | None,
            "subagents": bool | None,
        }
        check_shape(params, message, {"cwd": str}, options)
        if params.get("permissions", "jan") not in ("jan", "host"):
            raise Refusal(message)
        if not os.path.isdir(params["cwd"]):
            raise Refusal("cwd is not a directory")
        if params.get("systemPrompt") is not None and not params["systemPrompt"].strip():
            raise Refusal("systemPrompt must not be blank; omit it to use Jan's")
        session = {**params, "tools": rules.declare(params.get("tools", [])), "history": []}
        session["model"] = params.get("model") or _default_model()
        return {"sessionId": self.add(session), "model": session["model"], **_view(session)}

    def on_session_list(self, params):
        if not isinstance(params, dict | None):
            raise Refusal("session/list takes no params")
        return {
            "sessions": [
                {
                    "id": each["id"],
                    "model": each["model"],
                    "turns": each["turns"],
                    "hostTools": len(each["tools"]),
                }
                for each in self.sessions.values()
            ]
        }

    def on_session_resume(self, params):
        check_shape(params, "session/resume requires sessionId", SESSION)
        session = self.session(params, f"{UNKNOWN} (RPC sessions belong to their process)")
        return {"sessionId": session["id"], "model": session["model"], "turns": session["turns"]}

    def on_session_fork(self, params):
        return {"sessionId": self.add(copy.deepcopy(self.idle_session(params)))}

    def on_session_archive(self, params):
        del self.sessions[self.idle_session(params)["id"]]
        return {}

    def on_session_tools_get(self, params):
        check_shape(params, "session/tools/get requires sessionId", SESSION)
        return _view(self.session(params))

    def on_session_tools_set(self, params):
        check_shape(params, "session/tools/set requires sessionId and tools", {**SESSION, "tools": list})
        session = self.session_to_change(params)
        session["tools"] = rules.declare(params["tools"])
        return _view(session)

    def on_session_model_set(self, params):
        check_shape(params, "session/model/set requires sessionId and model", {**SESSION, "model": str})
        session, model = self.session_to_change(params), params["model"]
        if not model.strip():
            raise Refusal("model must not be empty")
        if not _is_served(model):
            raise Refusal(f"no configured provider serves model '{model}'")
        session["model"] = model
        return {"model": model}

    def on_session_reset(self, params):
        check_shape(params, "session/reset requires sessionId", SESSION)
        session = self.session_to_change(params)
        session["history"] = []
        return _view(session)

    def on_turn_start(self, params):
        if self.turn:
            raise Refusal("another turn is active; retry after turn/completed", -32001, retryable=True)
        check_shape(params, "turn/start requires sessionId and input", {**SESSION, "input": object})
        session, content = self.session(params), params["input"]
        if isinstance(content, list):
            rules.check_parts(content, "user")
        elif not isinstance(content, str):
            raise Refusal("input must be text or content parts")
        elif not content.strip():
            raise Refusal("'user' text is empty")
        session["history"].append({"role": "user", "content": content})
        self.turn = Turn(session, content, self.flags.repeat_call_ids)
        self.task = asyncio.create_task(self.run_turn())
        return {"turnId": self.turn.id}

    async def run_turn(self):
        error = await self.turn.play()
        self.complete("error" if error else "completed", error)

    def complete(self, stop_reason, error=None):
        turn, self.turn = self.turn, None
        turn.session["turns"] += 1
        turn.notify("turn/completed", stopReason=stop_reason, error=error)

    def interrupt(self, reason):
        self.task.cancel()
        for request_id in sorted(self.turn.pending):
            if request_id.startswith("host-"):
                self.turn.emit("tool_request_cancelled", request_id=request_id, reason=reason)
        self.complete("interrupted")

    def on_turn_steer(self, params):
        message = "turn/steer requires an active session and nonempty input"
        check_shape(params, message, {**SESSION, "input": str})
        if not (self.is_running(params) and params["input"].strip()):
            raise Refusal(message)
        self.turn.steers.append(params["input"])
        return {}

    def on_turn_interrupt(self, params):
        message = "no active turn for sessionId"
        check_shape(params, message, SESSION)
        if not self.is_running(params):
            raise Refusal(message)
        self.interrupt("interrupted")
        return {}

    def answer(self, request_id, prefix, label, value):
        if not (self.turn and request_id.startswith(prefix) and request_id in self.turn.pending):
            message = f"no {label} request '{request_id}' is pending (answered, cancelled, or never issued)"
            raise Refusal(message, kind="not_pending")
        self.turn.pending.pop(request_id).set_result(value)
        return {}

    def on_permission_respond(self, params):
        message = "permission/respond requires an active turn and requestId"
        check_shape(params, message, {"requestId": str, "decision": str})
        if not self.turn:
            raise Refusal(message)
        if params["decision"] not in ("allow_once", "allow_always", "deny"):
            raise Refusal("invalid permission decision")
        return self.answer(params["requestId"], "perm-", "permission", params["decision"])

    def on_tool_respond(self, params):
        message = "tool/respond requires requestId and content (a string or content parts)"
        check_shape(
            params,
            message,
            {"requestId": str, "content": str | list},
            {"isError": bool, "details": dict | None},
        )
        if isinstance(params["content"], list):
            rules.check_parts(params["content"], "tool_result")
        return self.answer(params["requestId"], "host-", "host tool", params)


async def _serve(flags):
    server, loop, ended = Server(flags), asyncio.get_running_loop(), asyncio.Event()

    def read():
        for line in sys.stdin.buffer:
            try:
                _log(flags.log, frame=json.loads(line))
            except ValueError:
                _log(flags.log, frame=line.decode(errors="replace"))
            loop.call_soon_threadsafe(server.take, line)
        if not flags.stubborn:
            loop.call_soon_threadsafe(ended.set)

    threading.Thread(target=read, daemon=True).start()
    await ended.wait()
    if server.turn:
        server.interrupt("client_gone")


def _main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--log")
    parser.add_argument("--start-when", default=os.curdir)
    parser.add_argument("--handshake", choices=["refuse", "exit", "silent", "version"])
    for switch in ("--repeat-call-ids", "--stubborn"):
        parser.add_argument(switch, action="store_true")
    flags, _ = parser.parse_known_args()
    child_pid = None
    if flags.stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the child inherits this
        signal.alarm(STUBBORN_SECONDS)
        child_pid = subprocess.Popen(
            [sys.executable, "-c", f"import time; time.sleep({STUBBORN_SECONDS})"]
        ).pid
    home, cwd = os.environ.get("HOME"), os.getcwd()
    _log(flags.log, argv=sys.argv[1:], env=dict(os.environ), home=home, cwd=cwd, child_pid=child_pid)
    while not os.path.exists(flags.start_when):
        time.sleep(0.01)
    asyncio.run(_serve(flags))


if __name__ == "__main__":
    _main()
