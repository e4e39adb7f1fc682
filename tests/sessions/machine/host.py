"""What surrounds the machine in a gateway, with no I/O: a clock, a store in memory, and a runtime."""

import contextlib
from bisect import bisect_left, bisect_right

import msgspec

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import decode
from turngate.protocol.turn_options import TurnOptions
from turngate.sessions.log.branches import plan_truncation
from turngate.sessions.log.resumption import cut_point
from turngate.sessions.log.stored_session import decode_session
from turngate.sessions.machine import effects, records
from turngate.sessions.machine.listener import RuntimeListener
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import State, TurnInput
from turngate.sessions.machine.sent_files import SentFiles
from turngate.sessions.machine.turns import SessionMachine
from turngate.sessions.runtime.loaded_session import send_message
from turngate.store.base import SessionSummary, Snapshot

MOVES_TO_A_REQUEST = 18


class MemoryStore:
    """As much of a store as `Archive` reads."""

    def __init__(self, config):
        self.sessions = self
        self.frames = []
        self.records = {
            records.CONFIG: msgspec.json.encode(config),
            records.STATE: msgspec.json.encode(State(0)),
        }
        self._keys = sorted(self.records)

    def commit(self, batch):
        assert batch.first_seq == len(self.frames) + 1, "a batch does not follow the last one"
        self.frames += batch.frames
        for key in {key for prefix in batch.drop for key in self._keys_under(prefix)}:
            del self.records[key]
        self.records |= batch.records
        self._keys = sorted(self.records)

    async def get(self, _, key):
        return self.records.get(key)

    async def read(self, _, after, limit, size):
        return self.frames[after : after + limit]

    async def scan(self, _, prefix, *, limit, past=None, reverse=False):
        keys = self._keys_under(prefix)
        if past is not None:
            keys = keys[: bisect_left(keys, past)] if reverse else keys[bisect_right(keys, past) :]
        return [(key, self.records[key]) for key in (keys[::-1] if reverse else keys)[:limit]]

    def _keys_under(self, prefix):
        return self._keys[bisect_left(self._keys, prefix) : bisect_left(self._keys, prefix + "\x7f")]


class Host:
    """Runs the effects. `open_link(history)` makes a runtime, and `publish(frames)` gets each commit."""

    def __init__(self, config, limits, capabilities, open_link, publish):
        self.now = 1000.0
        self._limits, self._capabilities = limits, capabilities
        self._open_link, self._publish = open_link, publish
        self._store = MemoryStore(config)
        self.restart()

    def restart(self):
        """Lose all that is not committed, and the replies that waited for it."""
        snapshot = Snapshot(SessionSummary("session", None, 0), 0, self._store.records)
        config, state, _, self._archive = _run(decode_session(self._store, snapshot))
        log = Outbox("session", config, state, len(self._store.frames), lambda: self.now, _ignore)
        self.machine = SessionMachine(log, self._limits, str)
        self.link = None
        self._replies, self._checks = [], []
        self.machine.recover()
        self.run_effects()

    def command(self, change, then=None):
        """A caller's request, which may be refused. `then` is its reply, which follows the commit."""
        with contextlib.suppress(TurngateError):
            change()
            self.run_effects()
            if then:
                self._replies.append(then)

    def commit(self):
        batch = self.machine.log.take(1)
        self._store.commit(batch)
        self._publish([decode(frame) for frame in batch.frames])
        while self._replies:
            self._replies.pop(0)()

    def move(self):
        """Give a waiting turn to a runtime, or let the runtime do one thing."""
        machine, state = self.machine, self.machine.state
        if machine.attempt:
            if self._checks:
                machine.calls.checked(*self._checks.pop(0), None)
                self.run_effects()
            else:
                self.link.move()
        elif machine.active and self.link is None:
            history = self.history() if state.memory == "history" else []
            self.link = self._open_link(history)
            machine.reopened(exact=state.memory == "history", resume=None)
        elif turn := machine.active:
            self.commit()
            given = _run(self._archive.record(records.INPUT + turn.id, TurnInput))
            cut = None
            if turn.input_acknowledged and turn.can_continue_answer:
                cut = _run(cut_point(self._archive, turn, state.history_edits, machine.log.seq))
            content = None if turn.input_acknowledged else given.content
            machine.attach(self._capabilities, content, TurnOptions(cut=cut))
            self.run_effects()

    def rest(self):
        for _ in range(MOVES_TO_A_REQUEST):
            self.move()

    def history(self):
        """What a new process would be given."""
        self.commit()
        return _run(self._archive.history(self.machine.state.history_base))[0]

    def truncate(self, turn_id):
        self.commit()
        self.machine.truncate(_run(plan_truncation(self._archive, self.machine.state, turn_id, "turnId")))
        self.run_effects()

    def wait(self, seconds):
        """Let time pass. The machine is woken only when it has asked to be."""
        until = self.now + seconds
        while (deadline := self.machine.deadline()) is not None and deadline <= until:
            self.now = max(self.now, deadline)
            self.machine.tick()
            self.run_effects()
            assert self.machine.deadline() != deadline, "the machine would be woken for ever"
        self.now = until

    def kill_runtime(self):
        link, self.link = self.link, None
        if link:
            link.die()

    def run_effects(self):
        """A check of arguments takes a move of its own, so that anything may happen meanwhile."""
        while self.machine.log.effects:
            match effect := self.machine.log.effects.pop(0):
                case effects.DropRuntime():
                    self.link = None
                case effects.CheckArguments(call, tool):
                    self._checks.append((call, tool))
                case effects.CheckPrompt():
                    self.machine.calls.prompt_checked(effect)
                case _ if isinstance(effect, effects.RuntimeMessage):
                    send_message(
                        self.link,
                        effect,
                        lambda: RuntimeListener(self.machine, self.run_effects, SentFiles()),
                    )


def _ignore(_): ...


def _run(coroutine):
    try:
        while True:
            coroutine.send(None)
    except StopIteration as done:
        return done.value
