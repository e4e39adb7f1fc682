"""One user's work is spread over passes of the event loop. Passes are counted, and nothing is timed."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from turngate.access.admission import Admission
from turngate.access.caller import Caller
from turngate.access.fair_share import PASS_COST, FairShare
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import STEP_BYTES
from turngate.protocol.limits import MAX_MESSAGE_BYTES


@asynccontextmanager
async def counting_passes():
    passes = []

    async def count():
        while True:
            passes.append(None)
            await asyncio.sleep(0)

    counter = asyncio.create_task(count())
    yield passes
    counter.cancel()


async def test_a_burst_goes_on_in_order_and_another_user_does_not_wait_for_it():
    share, served = FairShare(), {}

    async def work(user, number):
        await share.spend(user, PASS_COST // 4)
        served[user, number] = len(passes)

    async with counting_passes() as passes:
        burst = [asyncio.create_task(work("noisy", number)) for number in range(100)]
        await asyncio.create_task(work("quiet", 0))
        for task in burst[50:60]:
            task.cancel()
        await asyncio.wait(burst)
    assert served.pop(("quiet", 0)) == served["noisy", 0]
    assert [number for _, number in served] == [*range(50), *range(60, 100)]
    assert max(Counter(served.values()).values()) == 4


async def test_a_body_of_invalid_utf_8_is_refused_before_all_of_it_is_repaired():
    async with counting_passes() as passes:
        with pytest.raises(TurngateError, match="invalid UTF-8"):
            await Admission().parse(Caller("ada"), b'"%b"' % (b"\xff" * (MAX_MESSAGE_BYTES - 2)))
    assert len(passes) < MAX_MESSAGE_BYTES / STEP_BYTES / 2


async def test_a_large_message_is_repaired_over_many_passes():
    count = 20 * STEP_BYTES // 7
    async with counting_passes() as passes:
        text = await Admission().parse(Caller("ada"), b'"%b"' % (b"\\ud800\xff" * count))
    assert text == "\ufffd" * 2 * count
    assert len(passes) >= 20
