"""What waits when the client is behind with its reading."""

import asyncio
import os
import random

import pytest

from turngate.runtime.transports import stdio
from turngate.runtime.transports.fair_queue import FairQueue
from turngate.runtime.transports.stdio import IN_ORDER_BYTES, StdoutWriter


@pytest.fixture
def reader(monkeypatch):
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    monkeypatch.setattr(stdio._streams, "output", write_end)
    with open(read_end, "rb") as reader, open(write_end, "wb"):
        yield reader


async def test_a_slow_flow_neither_waits_for_a_fast_one_nor_queues_behind_it(reader):
    output, line, count = StdoutWriter(), bytes(IN_ORDER_BYTES - 1) + b"\n", 100
    for _ in range(count):
        output.write(line, "fast")
    waiting = asyncio.create_task(output.wait_for_flow("fast"))

    await output.wait_for_flow("slow")
    output.write(b"token\n", "slow")
    await output.wait_for_progress()

    assert not waiting.done()
    lines = (await asyncio.to_thread(reader.read, count * len(line) + 6)).splitlines()
    assert lines.index(b"token") == 1
    await waiting


def test_a_token_waits_for_one_long_line_however_many_flows_have_one():
    queue = FairQueue()
    for flow in "abc":
        queue.put(flow, bytes(1_000_000))
    queue.take()
    queue.put("slow", b"token")
    assert queue.take() == b"token"


@pytest.mark.parametrize("flows", [1, 200])
def test_a_long_line_is_not_put_off_for_ever_by_short_ones(flows):
    queue, taken = FairQueue(), []
    queue.put("long", long := bytes(10_000))
    for number in range(flows - 1):
        queue.put(f"first {number}", bytes(100))
    for number in range(300 * flows):
        queue.put(str(number), bytes(100))
        taken.append(queue.take())
    assert long in taken


async def test_each_flow_keeps_its_order_and_nothing_is_lost(reader):
    output, chance = StdoutWriter(), random.Random(1)
    flows = {"a": 10, "b": 3000, "c": 100_000, None: 300}
    chosen = chance.choices(list(flows), k=400)
    lines = [f"{flow} {n} {'x' * chance.randrange(flows[flow])}\n".encode() for n, flow in enumerate(chosen)]
    reading = asyncio.create_task(asyncio.to_thread(reader.read, sum(map(len, lines))))

    for number, (flow, line) in enumerate(zip(chosen, lines, strict=True)):
        output.write(line, flow)
        if number % 50 == 49:
            await asyncio.sleep(0)

    def by_flow(lines):
        return sorted(lines, key=lambda line: line[:1])

    found = (await reading).splitlines(keepends=True)
    assert found != lines and by_flow(found) == by_flow(lines)
