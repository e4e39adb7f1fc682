"""Every route and every WebSocket method, as each kind of caller."""

import asyncio
import time
from datetime import datetime

import httpx
import pytest
from starlette.responses import PlainTextResponse

from tests.support.files import PNG, upload
from tests.support.gateway import KEY, RpcError
from tests.support.refusals import refused, upgrade
from tests.support.waiting import until
from turngate.api import app as application
from turngate.api.routing import WEBSOCKET
from turngate.api.websocket.methods import METHODS
from turngate.protocol.ids import digest
from turngate.settings import Settings

S = "/v1/sessions/{id}"
CALLERS = ("none", "expired", "stranger", "other session's token", "session token", "owner", "operator")
UNKNOWN = "ses_" + "0" * 32
HELLO = {"input": "hello"}
AGUI = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "hello"}]}
CHAT = {"id": "c", "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "hello"}]}]}

# Each row: the state that the session must be in, the body, and the status for each of CALLERS.
# fmt: off
ROUTES = {
    "POST /v1/sessions":                              ("idle", {},    401, 401, 201, 403, 403, 201, 201),
    "GET /v1/sessions":                               ("idle", None,  401, 401, 200, 403, 403, 200, 200),
    f"GET {S}":                                       ("idle", None,  401, 401, 404, 404, 200, 200, 200),
    f"PATCH {S}":                           ("idle", {"title": "t"},  401, 401, 404, 404, 403, 200, 200),
    f"DELETE {S}":                                    ("idle", None,  401, 401, 404, 404, 403, 204, 204),
    f"PUT {S}/model":               ("idle", {"model": "demo/echo"},  401, 401, 404, 404, 403, 200, 200),
    f"GET {S}/tools":                                 ("idle", None,  401, 401, 404, 404, 200, 200, 200),
    f"PUT {S}/tools":                        ("idle", {"tools": []},  401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/reset":                                ("idle", {},    401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/truncate":                            ("ended", {},    401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/fork":                                 ("idle", {},    401, 401, 404, 404, 403, 201, 201),
    f"POST {S}/turns":                                ("idle", HELLO, 401, 401, 404, 404, 202, 202, 202),
    f"GET {S}/turns/{{turnId}}":                      ("tool", None,  401, 401, 404, 404, 200, 200, 200),
    f"GET {S}/turns/{{turnId}}/model-requests":       ("tool", None,  401, 401, 404, 404, 403, 403, 200),
    f"PUT {S}/turns/{{turnId}}/feedback":
                                          ("ended", {"rating": "up"}, 401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/steer":                                ("tool", HELLO, 401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/interrupt":                            ("tool", {},    401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/tool-requests/{{requestId}}/claim":
                                         ("tool", {"claimKey": "k"},  401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/tool-requests/{{requestId}}":
                                         ("tool", {"content": "ok"},  401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/permission-requests/{{requestId}}":
                                       ("ask", {"decision": "deny"},  401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/files":                                ("idle", HELLO, 401, 401, 404, 404, 201, 201, 201),
    f"GET {S}/files/{{fileId}}":                      ("file", None,  401, 401, 404, 404, 200, 200, 200),
    f"GET {S}/workspace":                             ("idle", None,  401, 401, 404, 404, 501, 501, 501),
    f"GET {S}/workspace/{{path}}":                    ("idle", None,  401, 401, 404, 404, 501, 501, 501),
    f"GET {S}/messages":                              ("idle", None,  401, 401, 404, 404, 200, 200, 200),
    f"GET {S}/events":                                ("idle", None,  401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/agui":                                 ("idle", AGUI,  401, 401, 404, 404, 200, 200, 200),
    f"GET {S}/chat":                                  ("idle", None,  401, 401, 404, 404, 200, 200, 200),
    f"POST {S}/chat":                                 ("idle", CHAT,  401, 401, 404, 404, 200, 200, 200),
    f"GET {S}/chat/{{chatId}}/stream":                ("idle", None,  401, 401, 404, 404, 204, 204, 204),
    "GET /v1/runtimes":                               ("idle", None,  401, 401, 200, 200, 200, 200, 200),
    "GET /v1/requests":                               ("idle", None,  401, 401, 403, 403, 403, 403, 200),
    "GET /v1/usage":                                  ("idle", None,  401, 401, 403, 403, 403, 403, 200),
    "GET /v1/usage/summary":                          ("idle", None,  401, 401, 403, 403, 403, 403, 200),
    "GET /v1/users/{user}/export":                    ("idle", None,  401, 401, 403, 403, 403, 403, 200),
    "DELETE /v1/users/{user}":                        ("idle", None,  401, 401, 403, 403, 403, 403, 204),
    "POST /v1/tokens":                       ("idle", {"user": "x"},  401, 401, 403, 403, 403, 403, 201),
    "DELETE /v1/tokens":                              ("idle", None,  401, 401, 403, 403, 403, 403, 204),
    "POST /v1/sign-in":                      ("idle", {"code": "x"},  401, 401, 401, 401, 401, 401, 401),
    "DELETE /v1/sign-in":                             ("idle", None,  401, 401, 403, 403, 403, 403, 204),
    "GET /metrics":                                   ("idle", None,  401, 401, 403, 403, 403, 403, 200),
    "GET /healthz":                                   ("idle", None,  200, 200, 200, 200, 200, 200, 200),
    "GET /readyz":                                    ("idle", None,  200, 200, 200, 200, 200, 200, 200),
    "GET /openapi.json":                              ("idle", None,  200, 200, 200, 200, 200, 200, 200),
    "GET /docs":                                      ("idle", None,  200, 200, 200, 200, 200, 200, 200),
    "GET /":                                          ("idle", None,  200, 200, 200, 200, 200, 200, 200),
    "GET /client.js":                                 ("idle", None,  200, 200, 200, 200, 200, 200, 200),
    "GET /console/{file}":                            ("idle", None,  200, 200, 200, 200, 200, 200, 200),
    "GET /chat.js":                                   ("idle", None,  200, 200, 200, 200, 200, 200, 200),
}
OK, NO = "ok", "forbidden"
SOCKET_METHODS = {
    "turn/start":         ("idle", HELLO,                  4401, 4401, 4404, 4404, OK, OK, OK),
    "turn/steer":         ("tool", HELLO,                  4401, 4401, 4404, 4404, OK, OK, OK),
    "turn/interrupt":     ("tool", {},                     4401, 4401, 4404, 4404, OK, OK, OK),
    "tool/claim":         ("tool", {"claimKey": "k"},      4401, 4401, 4404, 4404, OK, OK, OK),
    "tool/respond":       ("tool", {"content": "ok"},      4401, 4401, 4404, 4404, OK, OK, OK),
    "permission/respond": ("ask", {"decision": "deny"},    4401, 4401, 4404, 4404, OK, OK, OK),
    "session/model/set":  ("idle", {"model": "demo/echo"}, 4401, 4401, 4404, 4404, NO, OK, OK),
    "session/tools/get":  ("idle", {},                     4401, 4401, 4404, 4404, OK, OK, OK),
    "session/tools/set":  ("idle", {"tools": []},          4401, 4401, 4404, 4404, OK, OK, OK),
    "page/tools/set":     ("idle", {"tabId": "t", "tools": []}, 4401, 4401, 4404, 4404, OK, OK, OK),
    "page/leave":         ("idle", {},                     4401, 4401, 4404, 4404, OK, OK, OK),
    "tool/release":       ("tool", {"claimKey": "k"},      4401, 4401, 4404, 4404, OK, OK, OK),
    "session/reset":      ("idle", {},                     4401, 4401, 4404, 4404, OK, OK, OK),
    "session/truncate":   ("ended", {},                    4401, 4401, 4404, 4404, OK, OK, OK),
    "auth/refresh":       ("idle", {},                     4401, 4401, 4404, 4404, OK, OK, OK),
    "ping":               ("idle", {},                     4401, 4401, 4404, 4404, OK, OK, OK),
}
# fmt: on


@pytest.fixture(scope="module")
def expired(gateway):
    """An expired token of each row's owner."""

    async def mint():
        tokens = {}
        for row in (*ROUTES, *SOCKET_METHODS):
            minted = await gateway.ok("POST", "/v1/tokens", {"user": owner_in(row), "expiresIn": 1})
            tokens[owner_in(row)] = minted["token"]
        await until(lambda: time.time() > datetime.fromisoformat(minted["expiresAt"]).timestamp() + 0.001)
        return tokens

    return asyncio.run(mint())


def owner_in(row):
    """Each row has a user of its own, whose quotas are unused."""
    return f"owner-{digest(row)}"


async def new_session(gateway, state, owner):
    """The ids in a new session that is in that state."""
    session_id = (await gateway.create(owner=owner, tools=[{"name": "go", "approval": state == "ask"}]))["id"]
    ids = {"id": session_id}
    if state == "file":
        ids |= await upload(gateway, session_id, "a.png", PNG)
    elif state == "ended":
        ids["turnId"] = (await gateway.turn(session_id, "hello"))["turnId"]
    elif state != "idle":
        await gateway.turn(session_id, "/call go {}", wait=False)
        (request,) = await gateway.pending(session_id)
        ids |= {"turnId": request["turnId"], "requestId": request["requestId"]}
    return ids


async def credential(gateway, caller, owner, session_id, expired):
    match caller:
        case "stranger":
            return await gateway.token(f"not-{owner}")
        case "other session's token":
            return await gateway.token(owner, sessionId=(await gateway.create(owner=owner))["id"])
        case "session token":
            return await gateway.token(owner, sessionId=session_id)
        case "owner":
            return await gateway.token(owner)
    return {"none": None, "expired": expired[owner], "operator": KEY}[caller]


async def send(gateway, route, ids, body, token):
    """The response, with its body read unless it is a stream."""
    method, path = route.split()
    path = path.format(file="main.js", path="a", chatId="c", user="x", **ids)
    body = {"beforeTurnId": ids["turnId"]} if path.endswith("/truncate") else body
    params = {"user": "x"} if route == "DELETE /v1/tokens" else None
    async with gateway.client(token) as client, client.stream(method, path, json=body, params=params) as got:
        if "event-stream" not in got.headers.get("content-type", ""):
            await got.aread()
        return got


async def test_the_tables_lack_no_route_and_no_method(gateway):
    paths = (await gateway.get("/openapi.json"))["paths"]
    documented = {f"{method.upper()} {path}" for path, operations in paths.items() for method in operations}
    assert documented <= ROUTES.keys()
    assert {route for route in ROUTES if " /v1/" in route} <= documented
    served = [f"{route.method} {route.documented_path}" for route in application.ROUTES]
    assert sorted(served) == sorted([*ROUTES, f"{WEBSOCKET} {S}/ws"])
    assert METHODS.keys() == SOCKET_METHODS.keys()


@pytest.mark.parametrize("route", ROUTES)
async def test_route(gateway, expired, route):
    state, body, *statuses = ROUTES[route]
    owner, ids, before = owner_in(route), None, None
    for caller, status in zip(CALLERS, statuses, strict=True):
        ids = ids or await new_session(gateway, state, owner)
        token = await credential(gateway, caller, owner, ids["id"], expired)
        if status >= 400:
            before = before or await gateway.get(S.format(**ids))
        response = await send(gateway, route, ids, body, token)
        assert response.status_code == status, caller
        if status >= 400:
            refused(
                response,
                status,
                {401: "unauthenticated", 403: "forbidden", 404: "not_found", 501: "unsupported"}[status],
            )
            assert await gateway.get(S.format(**ids)) == before, f"{caller} changed the session"
        if status == 404:
            unknown = await send(gateway, route, ids | {"id": UNKNOWN}, body, token)
            assert (response.content, response.headers.keys()) == (unknown.content, unknown.headers.keys())
        if status < 400 and not route.startswith("GET"):  # It may have changed the session.
            ids = before = None


@pytest.mark.parametrize("method", SOCKET_METHODS)
async def test_socket_method(gateway, expired, method):
    state, params, *outcomes = SOCKET_METHODS[method]
    owner, ids = owner_in(method), None
    for caller, expected in zip(CALLERS, outcomes, strict=True):
        ids = ids or await new_session(gateway, state, owner)
        token = await credential(gateway, caller, owner, ids["id"], expired)
        more = {"requestId": ids["requestId"]} if method.startswith(("tool/", "permission/")) else {}
        more |= {"beforeTurnId": ids["turnId"]} if method == "session/truncate" else {}
        more |= {"token": token} if method == "auth/refresh" else {}
        async with gateway.socket(ids["id"], token=token, after=0) as socket:
            if socket.close_code:
                assert (socket.close_code, socket.session, socket.events) == (expected, None, []), caller
                continue
            try:
                await socket.call(method, **params, **more)
            except RpcError as error:
                assert (error.kind, error.code) == (expected, -32003), caller
            else:
                assert expected == OK, caller
                ids = None  # The method may have changed the session.


async def test_an_event_stream_is_guarded_like_a_page(gateway, token):
    path = f"/v1/sessions/{(await gateway.create(owner='somebody'))['id']}/events"
    headers = {"Accept": "text/event-stream"}
    refused(await gateway.request("GET", path, token=None, headers=headers), 401, "unauthenticated")
    refused(await gateway.request("GET", path, token=token, headers=headers), 404, "not_found")


async def test_a_session_with_no_owner_is_the_operators_alone(gateway, token):
    session_id = (await gateway.create())["id"]
    refused(await gateway.request("GET", f"/v1/sessions/{session_id}", token=token), 404, "not_found")
    assert await upgrade(gateway, session_id, token=token) == 4404


async def test_a_user_lists_only_their_own(gateway, user, token):
    mine = await gateway.create(token=token, metadata={"team": "red"})
    await gateway.create(owner="somebody", metadata={"team": "red"})
    for query in ("", "?metadata.team=red", f"?owner={user}"):
        page = await gateway.get(f"/v1/sessions{query}", token=token)
        assert [session["id"] for session in page["sessions"]] == [mine["id"]]
    refused(await gateway.request("GET", "/v1/sessions?owner=somebody", token=token), 403, "forbidden")


async def test_an_idempotency_key_never_leads_to_anothers_session(gateway, user, token):
    made = [
        await gateway.ok("POST", "/v1/sessions", token=each, headers={"Idempotency-Key": "same"})
        for each in (KEY, token, await gateway.token(f"not-{user}"))
    ]
    assert [session["owner"] for session in made] == [None, user, f"not-{user}"]


async def test_a_socket_acts_on_its_own_session_only(gateway, token):
    mine, theirs = await gateway.create(token=token), await gateway.create(owner="somebody")
    async with gateway.socket(mine["id"], token=token) as socket:
        error = await socket.refused("turn/start", sessionId=theirs["id"], input="hello")
    assert error.kind == "invalid_request"
    assert await gateway.events(theirs["id"]) == []


@pytest.mark.parametrize(
    "path",
    ["/metrics/", "//metrics", "/METRICS", "/metrics%0A", "/console/..%2Fmetrics", "/healthz/%2E%2E/metrics"],
)
async def test_no_other_spelling_of_a_path_gets_past(gateway, path):
    refused(await gateway.request("GET", gateway.url + path, token=None), 404, "not_found")


async def test_a_route_that_was_added_without_a_rule_cannot_be_reached():
    app = application.create_app(Settings())
    for method, path in (("GET", "/v1/new"), ("POST", "/healthz")):
        app.add_route(path, lambda request: PlainTextResponse("reached"), methods=[method])
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
        assert (await client.get("/healthz")).status_code == 200
        refused(await client.get("/v1/new"), 404, "not_found")
        refused(await client.post("/healthz"), 405, "invalid_request")


async def test_an_address_that_ends_in_v1_is_named_as_the_mistake(gateway):
    refused(await gateway.request("POST", "/v1/v1/sessions"), 404, "not_found", "without /v1")
