"""What surrounds the core in a gateway, with no I/O: a clock, a store in memory, and a runner."""

import contextlib

import msgspec

from turngate.protocol.errors import TurngateError
from turngate.sessions.log.archive import Archive
from turngate.sessions.machine import records
from turngate.sessions.machine.core import Core
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import State, TurnInput

MOVES_TO_A_REQUEST = 16


class MemoryStore:
    """As much of a store as `Archive` reads."""

    def __init__(self):
        self.frames = []
        self.records = {records.STATE: msgspec.json.encode(State(0))}

    def commit(self, batch):
        assert batch.first_seq == len(self.frames) + 1, "a batch does not follow the last one"
        self.frames += batch.frames
        self.records = {
            key: data for key, data in self.records.items() if not key.startswith(tuple(batch.drop))
        }
        self.records |= batch.records

    async def get(self, _, key):
        return self.records.get(key)

    async def read(self, _, after, limit, size):
        return self.frames[after : after + limit]

    async def scan(self, _, prefix, *, limit, past, reverse):
        keys = sorted(key for key in self.records if key.startswith(prefix) and key > (past or ""))
        return [(key, self.records[key]) for key in keys[:limit]]


class Host:
    """The core's `Watcher`. `open_link(history)` makes a runtime, and `publish(frames)` hears each commit."""

    def __init__(self, config, limits, capabilities, open_link, publish):
        self.now = 1000.0
        self._config, self._limits, self._capabilities = config, limits, capabilities
        self._open_link, self._publish = open_link, publish
        self._store = MemoryStore()
        self._archive = Archive(self._store, "session")
        self.restart()

    def restart(self):
        """Lose all that is not committed, and the replies that waited for it."""
        state = msgspec.json.decode(self._store.records[records.STATE], type=State)
        log = Outbox("session", self._config, state, len(self._store.frames), lambda: self.now, _ignore)
        self.core = Core(log, self._limits, self, str)
        self.link = None
        self._replies = []
        self.core.recover()

    def command(self, change, then=None):
        """A caller's request, which may be refused. `then` is its reply, which follows the commit."""
        with contextlib.suppress(TurngateError):
            change()
            if then:
                self._replies.append(then)

    def commit(self):
        batch = self.core.log.take(1)
        self._store.commit(batch)
        self._publish([msgspec.json.decode(frame) for frame in batch.frames])
        while self._replies:
            self._replies.pop(0)()

    def move(self):
        """Give a waiting turn to a runtime, or let the runtime do one thing."""
        core, state = self.core, self.core.state
        if core.attached:
            self.link.move()
        elif core.active and self.link is None:
            history = self.history() if state.memory == "history" else []
            self.link = self._open_link(history)
            core.reopened(exact=state.memory == "history", resume=None)
        elif turn := core.active:
            self.commit()
            given = _run(self._archive.record(records.INPUT + turn.id, TurnInput))
            core.attach(self.link, self._capabilities, None if turn.heard else given.content)

    def rest(self):
        for _ in range(MOVES_TO_A_REQUEST):
            self.move()

    def history(self):
        """What a new process would be given."""
        self.commit()
        return _run(self._archive.history(self.core.state.history_base))[0]

    def wait(self, seconds):
        """Let time pass. The core is woken only when it has asked to be."""
        until = self.now + seconds
        while (deadline := self.core.deadline()) is not None and deadline <= until:
            self.now = max(self.now, deadline)
            self.core.tick()
            assert self.core.deadline() != deadline, "the core would be woken for ever"
        self.now = until

    def kill_runtime(self):
        link, self.link = self.link, None
        if link:
            link.die()

    def runtime_dropped(self):
        self.link = None

    def turn_moved(self): ...
    def turn_ended(self, turn, billed): ...
    def stepped(self, turn): ...
    def observe(self, what, seconds): ...


def _ignore(_): ...


def _run(coroutine):
    try:
        while True:
            coroutine.send(None)
    except StopIteration as done:
        return done.value
