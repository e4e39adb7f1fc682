import asyncio

import pytest

from turngate.access.admission import MAX_HELD_BYTES, SMALL_BYTES, Admission
from turngate.access.caller import OPERATOR, Caller
from turngate.protocol.errors import TurngateError

ANN, BOB = Caller("ann"), Caller("bob")
LARGE = b"[%b0]" % (b"[]," * SMALL_BYTES)


async def test_a_users_large_messages_wait_for_their_own_and_nothing_else_waits():
    admission, order = Admission(), []

    async def parse(name, caller, data):
        await admission.parse(caller, data)
        order.append(name)

    with pytest.raises(TurngateError):
        await admission.parse(ANN, LARGE + b"a refused one costs as much")
    await asyncio.gather(
        parse("ann, large", ANN, LARGE),
        parse("ann, small", ANN, b"{}"),
        parse("bob", BOB, LARGE),
        parse("operator", OPERATOR, LARGE),
    )
    assert order == ["ann, small", "bob", "operator", "ann, large"]


def test_held_bytes_are_given_back_also_after_a_refusal():
    admission = Admission()
    for _ in range(2):
        with (
            admission.hold(ANN) as first,
            admission.hold(ANN) as second,
            admission.hold(OPERATOR) as unbounded,
        ):
            first.add(MAX_HELD_BYTES)
            with pytest.raises(TurngateError, match="open requests"):
                second.add(1)
            second.add(1, refusable=False)
            unbounded.add(2 * MAX_HELD_BYTES)
