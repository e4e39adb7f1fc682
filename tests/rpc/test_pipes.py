"""A busy pipe is read in steps. Whatever happens meanwhile, its bytes arrive whole and in order."""

import asyncio
import os

import pytest

from tests.support.waiting import until
from turngate.rpc import pipes


class Pipe:
    most = pipes.PIPE_BYTES

    def __init__(self):
        read_end, self.write_end = pipes.wide_pipe()
        self.chunks, self.written, self.ended = [], b"", asyncio.Event()
        self.reader = pipes.PipeReader(read_end, lambda: self.most, self.chunks.append, self.ended.set)

    async def write(self, times):
        """One small write for each few turns of the loop."""
        for number in range(times):
            self.written += b"%d," % number
            os.write(self.write_end, b"%d," % number)
            for _ in range(3):
                await asyncio.sleep(0)

    def caught_up(self):
        return b"".join(self.chunks) == self.written


@pytest.fixture
async def busy(monkeypatch):
    monkeypatch.setattr(pipes, "BATCH_INTERVAL", 1e6)
    pipe = Pipe()
    await pipe.write(40)
    assert not pipe.caught_up()
    yield pipe
    pipe.reader.close()
    os.close(pipe.write_end)


async def test_each_read_takes_as_much_as_is_allowed_at_that_moment():
    pipe = Pipe()
    for pipe.most in (3, 8, 2):
        pipe.written += b"12345678"
        os.write(pipe.write_end, b"12345678")
        await until(pipe.caught_up)
    os.close(pipe.write_end)
    await pipe.ended.wait()
    assert [len(chunk) for chunk in pipe.chunks] == [3, 3, 2, 8, 2, 2, 2, 2]


async def test_a_request_to_the_process_ends_the_wait(busy):
    busy.reader.stop_batching()
    await until(busy.caught_up)


async def test_a_pause_holds_whatever_is_expected(busy):
    busy.reader.pause(True)
    busy.reader.stop_batching()
    count = len(busy.chunks)
    await busy.write(5)
    assert len(busy.chunks) == count
    busy.reader.pause(False)
    await until(busy.caught_up)


async def test_the_last_words_of_a_process_are_not_left_behind(busy):
    busy.reader.drain()
    assert busy.caught_up()


async def test_batched_output_and_its_end_arrive_unasked(monkeypatch):
    monkeypatch.setattr(pipes, "BATCH_INTERVAL", 0.2)
    pipe = Pipe()
    await pipe.write(2000)  # Many, so that a pause of this process spoils only a small part.
    os.close(pipe.write_end)
    await until(pipe.ended.is_set)
    assert pipe.caught_up()
    assert len(pipe.chunks) < 1000
