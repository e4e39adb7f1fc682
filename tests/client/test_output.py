"""Model settings and typed output in the Python client."""

import msgspec
import pydantic
import pytest

from turngate.client import ModelSettings, TurnError


class Order(pydantic.BaseModel):
    number: int

    @pydantic.field_validator("number")
    @classmethod
    def _is_odd(cls, number):
        assert number % 2
        return number


class Node(msgspec.Struct):
    children: list["Node"]


@pytest.mark.parametrize(
    ("output_type", "text", "value"),
    [
        (Order, '{"number": 7}', Order(number=7)),
        (list[Order], '[{"number": 7}]', [Order(number=7)]),
        (Node, '{"children": [{"children": []}]}', Node([Node([])])),
    ],
)
async def test_ask_gives_a_value_of_the_output_type(client, provider, output_type, text, value):
    provider.reply('{"wrong": true}')
    provider.reply(text)
    session = await client.create_session(model="main/scripted", model_settings=ModelSettings(top_p=0.5))
    turn = await session.ask("which?", output_type=output_type, model_settings={"temperature": 1})
    assert turn.output == value
    sent = [request.body for request in await session.model_requests(turn.turn_id)]
    assert [(body["top_p"], body["temperature"]) for body in sent] == [(0.5, 1)] * 2


async def test_an_output_that_breaks_a_rule_outside_the_schema_raises(client):
    with pytest.raises(TurnError, match="output_type") as raised:
        await (await client.create_session()).ask('{"number": 8}', output_type=Order)
    assert raised.value.turn.output == {"number": 8}
