"""The shop's assistant: one tool, a guardrail, the customer's orders as context, and a follow-up."""

import logging
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orders

import turngate
from turngate.client import Client, Request, ServerTools, ToolError, TurngateError

CARD_NUMBER = re.compile(r"\b(?:\d[ -]?){13,19}\b")
LARGEST_UNASKED_REFUND = 100
FOLLOW_UP_DELAY = timedelta(seconds=20)  # A real shop would wait some days.

tools = ServerTools()


@tools.tool()
async def refund(order: int, request: Request) -> str:
    """Refund one of the customer's orders."""
    # The gateway says whose session it is; the model does not.
    if order not in orders.of(request.owner) or not orders.change_status(order, "paid", "refunding"):
        raise ToolError(f"the customer has no paid order {order}")
    await orders.pay_back(order)
    orders.change_status(order, "refunding", "refunded")
    await schedule_follow_up(request.session_id, order)
    return f"Order {order} is refunded."


async def schedule_follow_up(session_id: str, order: int) -> None:
    note = f"Ask the customer whether the refund for order {order} has arrived."
    try:
        when = datetime.now(UTC) + FOLLOW_UP_DELAY
        await client.session(session_id).start_turn(note, origin="app", run_at=when)
    except TurngateError:  # The money is paid, so the refund must not look as if it had failed.
        logging.exception("order %d gets no follow-up", order)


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
