"""A shop in one process: its page, its login, and the gateway mounted at /agents."""

import secrets
from pathlib import Path
from typing import Annotated, Any

import orders
from assistant import client, gateway
from fastapi import Body, Cookie, Depends, FastAPI, HTTPException, Response
from fastapi.responses import FileResponse

import turngate

PASSWORDS = {"ann": "ann-demo", "bob": "bob-demo"}

app = FastAPI(lifespan=lambda _: turngate.running(gateway))
app.mount("/agents", gateway)


def signed_in(login: Annotated[str, Cookie()] = "") -> str:
    for row in orders.query("SELECT customer FROM logins WHERE cookie = ?", login):
        return str(row["customer"])
    raise HTTPException(401, "Sign in first.")


Customer = Annotated[str, Depends(signed_in)]


@app.get("/")
def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("index.html"))


@app.post("/api/login")
def log_in(name: Annotated[str, Body()], password: Annotated[str, Body()], response: Response) -> None:
    if name not in PASSWORDS or not secrets.compare_digest(password.encode(), PASSWORDS[name].encode()):
        raise HTTPException(401, "Wrong name or password.")
    cookie = secrets.token_urlsafe()
    orders.query("INSERT INTO logins VALUES (?, ?)", cookie, name)
    response.set_cookie("login", cookie, httponly=True, samesite="strict")


@app.post("/api/logout")
async def log_out(customer: Customer) -> None:
    """Signs the customer out everywhere, which also closes their open chats."""
    orders.query("DELETE FROM logins WHERE customer = ?", customer)
    await client.revoke_tokens(customer)


@app.get("/api/orders")
def list_orders(customer: Customer) -> list[dict[str, Any]]:
    return list(orders.of(customer).values())


async def session_of(customer: str) -> str:
    """The id of the customer's one session. The idempotency key stops two tabs from each making one."""
    async for existing in client.sessions(owner=customer, agent="shop"):
        return existing.id
    created = await client.create_session(agent="shop", owner=customer, idempotency_key=f"chat:{customer}")
    return created.id


@app.post("/api/chat")
async def chat(customer: Customer) -> dict[str, str]:
    """The customer's session, and a short-lived token that is good for nothing else."""
    session_id = await session_of(customer)
    minted = await client.mint_token(customer, session_id=session_id)
    return {"sessionId": session_id, "token": minted.token}
