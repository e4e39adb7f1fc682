"""A forked `turngate` command with pipes for its streams, as `asyncio.create_subprocess_exec` gives them."""

import asyncio
import multiprocessing
import os
from functools import partial

from tests.support.forked import Forked
from tests.support.waiting import until


def _use_as_standard_streams(*ends):
    os.setpgid(0, 0)
    for descriptor, end in enumerate(ends):
        os.dup2(end.fileno(), descriptor)
        end.close()


async def _reader(end):
    reader = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), end)
    return reader


async def _writer(end):
    loop = asyncio.get_running_loop()
    transport, protocol = await loop.connect_write_pipe(lambda: asyncio.StreamReaderProtocol(None), end)
    return asyncio.StreamWriter(transport, protocol, None, loop)


class PipedFork:
    @classmethod
    async def start(cls, arguments, *, cwd, env):
        """The process leads a group of its own."""
        (its_in, stdin), (stdout, its_out), (stderr, its_err) = (
            multiprocessing.Pipe(False) for _ in range(3)
        )
        self, prepare = cls(), partial(_use_as_standard_streams, its_in, its_out, its_err)
        with its_in, its_out, its_err, open(os.devnull) as unused:
            self._process = Forked(arguments, cwd=cwd, env=env, stdout=unused, stderr=unused, prepare=prepare)
        self.pid = self._process.pid
        self.stdin, self.stdout, self.stderr = (
            await _writer(stdin),
            await _reader(stdout),
            await _reader(stderr),
        )
        return self

    @property
    def returncode(self):
        return self._process.returncode

    async def wait(self):
        await until(lambda: self.returncode is not None)
        return self.returncode
