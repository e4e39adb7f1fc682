"""The shop's assistant: one tool, a guardrail, and the customer's orders as context."""

import re
from pathlib import Path

import orders

import turngate
from turngate.client import Client, Request, ServerTools, ToolError

CARD_NUMBER = re.compile(r"\b(?:\d[ -]?){13,19}\b")
LARGEST_UNASKED_REFUND = 100

tools = ServerTools()


@tools.tool()
async def refund(order: int, request: Request) -> str:
    """Refund one of the customer's orders."""
    # The gateway says whose session it is; the model does not.
    if order not in orders.of(request.owner) or not orders.change_status(order, "paid", "refunding"):
        raise ToolError(f"the customer has no paid order {order}")
    await orders.pay_back(order)
    orders.change_status(order, "refunding", "refunded")
    return f"Order {order} is refunded."


def before_turn(turn: turngate.TurnRequest) -> None:
    if CARD_NUMBER.search(turn.text):
        raise turngate.Refused("Please keep card numbers out of the chat. We never need one.")
    lines = ["Order {id}: {item}, ${price}, {status}".format(**row) for row in orders.of(turn.owner).values()]
    turn.context = "\n".join(lines)


def before_tool(call: turngate.ToolCall) -> None:
    if call.name == "refund" and (order := orders.of(call.owner).get(call.args["order"])):
        call.approval = order["price"] > LARGEST_UNASKED_REFUND


settings = turngate.load_settings(Path(__file__).with_name("turngate.toml"))
gateway = turngate.create_app(settings, tools=tools, before_turn=before_turn, before_tool=before_tool)
client = Client(app=gateway)
