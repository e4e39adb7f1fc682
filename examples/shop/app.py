"""A shop's back end. It holds the gateway's key, gives each customer a token, and runs refunds."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import FileResponse

from turngate.client import Client, Request, ServerTools, ToolError

GATEWAY_URL = os.environ.get("GATEWAY_URL", "http://127.0.0.1:8787")
ORDERS = {"customer-1": {101: "paid", 102: "paid"}, "customer-2": {201: "paid"}}

gateway = Client(GATEWAY_URL, os.environ["GATEWAY_KEY"])
tools = ServerTools()


@tools.tool(approval=True)
async def refund(order: int, request: Request) -> str:
    """Refund one of the customer's orders."""
    orders = ORDERS[request.owner or ""]  # the gateway says whose session it is; the model does not
    if orders.get(order) != "paid":
        raise ToolError(f"the customer has no paid order {order}")
    orders[order] = "refunded"
    return f"Order {order} is refunded."


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with gateway, asyncio.TaskGroup() as tasks:
        serving = tasks.create_task(tools.serve(gateway))
        yield
        serving.cancel()


app = FastAPI(lifespan=lifespan)


def signed_in(user: str) -> str:
    """Believes `?user=`. Put your own sign-in here."""
    if user not in ORDERS:
        raise HTTPException(401, "no such customer")
    return user


Customer = Annotated[str, Depends(signed_in)]


@app.get("/")
async def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("index.html"))


@app.get("/api/orders")
async def orders(user: Customer) -> dict[int, str]:
    return ORDERS[user]


@app.post("/api/chat")
async def chat(user: Customer) -> dict[str, str]:
    """The customer's one session, and a short-lived token that is good for nothing else."""
    session = await gateway.create_session(
        owner=user,
        system_prompt="You help a shop's customer with their orders.",
        tools=tools.declarations,
        idempotency_key=f"shop:{user}",
    )
    minted = await gateway.mint_token(user, session_id=session.id)
    return {"url": GATEWAY_URL, "sessionId": session.id, "token": minted.token}
