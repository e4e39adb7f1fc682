"""A shop's back end. It holds the gateway's key, gives each customer a token, and runs refunds."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import FileResponse

from turngate.client import Client, Request, ServerTools, ToolError

ORDERS = {"customer-1": {101: "paid", 102: "paid"}, "customer-2": {201: "paid"}}

gateway = Client()  # TURNGATE_URL and TURNGATE_API_KEY, or else the gateway started in this folder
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


async def session_of(user: str) -> str:
    """The id of the customer's one session. The idempotency key stops two tabs from each making one."""
    async for existing in gateway.sessions(owner=user, metadata={"app": "shop"}):
        return existing.id
    created = await gateway.create_session(
        owner=user,
        metadata={"app": "shop"},
        system_prompt="You help a shop's customer with their orders.",
        tools=tools.declarations,
        idempotency_key=f"shop-chat:{user}",
    )
    return created.id


@app.post("/api/chat")
async def chat(user: Customer) -> dict[str, str]:
    """The customer's session, and a short-lived token that is good for nothing else."""
    session_id = await session_of(user)
    minted = await gateway.mint_token(user, session_id=session_id)
    return {"url": gateway.url, "sessionId": session_id, "token": minted.token}
