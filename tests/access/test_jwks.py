"""The application's own JWTs, against a key server on loopback."""

import asyncio
import json
import os
import ssl
import threading
import time
import warnings
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.support.gateway import KEY, Gateway
from tests.support.refusals import refused
from turngate.access import jwks
from turngate.protocol.errors import TurngateError
from turngate.settings import Auth

ISSUER, AUDIENCE = "https://login.example/", "agents"
SECRET = "a shared secret that was published by mistake"
FETCH_SOONER = "from turngate.access import jwks; jwks.MIN_INTERVAL = 0.05"
PRIVATE = {
    "rsa": (rsa.generate_private_key(65537, 2048), "RS256"),
    "next": (rsa.generate_private_key(65537, 2048), "RS256"),
    "short": (rsa.generate_private_key(65537, 1024), "RS256"),
    "ec": (ec.generate_private_key(ec.SECP256R1()), "ES256"),
    "ed": (ed25519.Ed25519PrivateKey.generate(), "EdDSA"),
    "secret": (SECRET, "HS256"),
}


def published(name, *, public=True, **fields):
    key, algorithm = PRIVATE[name]
    entry = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key() if public else key, as_dict=True)
    return entry | {"kid": name} | fields


def signed(name="rsa", *, kid=..., algorithm=None, **claims):
    key, usual = PRIVATE[name]
    claims = {"sub": "ann", "iss": ISSUER, "aud": AUDIENCE, "exp": time.time() + 600} | claims
    claims = {claim: value for claim, value in claims.items() if value is not None}
    headers = None if kid is None else {"kid": name if kid is ... else kid}
    with warnings.catch_warnings(action="ignore"):  # about the short key
        return jwt.encode(claims, key, algorithm or usual, headers)


class KeyServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.url = f"http://127.0.0.1:{self.server_port}/keys"
        self.fetches = 0
        self.moved = {}
        self.publish()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def publish(self, *keys):
        self.answer = 200, json.dumps({"keys": keys}).encode()

    def server_close(self):
        self.shutdown()
        super().server_close()


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        if self.path in self.server.moved:
            self.send_response(308)
            self.send_header("Location", self.server.moved[self.path])
            self.end_headers()
        elif self.server.answer:  # or else it hangs up
            self.send_response(self.server.answer[0])
            self.end_headers()
            self.wfile.write(self.server.answer[1])

    def log_message(self, *arguments):
        pass


def config(keys):
    return {"auth": {"api_keys": [KEY], "jwks_url": keys.url, "issuer": ISSUER, "audience": AUDIENCE}}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    with KeyServer() as keys, Gateway(folder, config(keys), prelude=FETCH_SOONER) as gateway:
        keys.publish(
            *("not a key", {"kty": "RSA"}, {"kty": "new", "kid": "new"}),
            *map(published, ("rsa", "short", "ec", "ed")),
            published("rsa", kid="pinned", alg="PS256"),
            *(published(name, kid="shared") for name in ("short", "ec", "rsa", "ed", "next")),
            published("rsa", kid="encrypts", use="enc"),
            published("next", kid="leaked", public=False),
            published("secret", public=False),
        )
        yield gateway


@pytest.fixture
def keys():
    with KeyServer() as keys:
        yield keys


async def ask(gateway, token):
    return await gateway.request("GET", "/v1/runtimes", token=token)


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"name": "ec"},
        {"name": "ed"},
        {"kid": "pinned", "algorithm": "PS256"},
        *({"name": name, "kid": "shared"} for name in ("ec", "rsa", "ed", "next")),
        {"name": "ec", "kid": None},
        {"aud": ["billing", AUDIENCE]},
        {"exp": 10**30},
        {"role": "operator", "sid": "ses_x", "gen": 0},
    ],
    ids=str,
)
async def test_the_subject_is_a_user(gateway, user, how):
    token = signed(sub=user, **how)
    session = await gateway.create(token=token)
    assert session["owner"] == user
    refused(await gateway.request("GET", "/metrics", token=token), 403, "forbidden")
    async with gateway.socket(session["id"], token=await gateway.token(user)) as socket:
        assert "expiresAt" in await socket.call("auth/refresh", token=token)


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"iss": "https://other.example/"}, "issuer"),
        ({"iss": ISSUER[:-1]}, "issuer"),
        ({"iss": None}, "iss"),
        ({"aud": "billing"}, "Audience"),
        ({"aud": None}, "aud"),
        ({"exp": None}, "exp"),
        ({"exp": 1}, "expired"),
        ({"exp": "soon"}, "not valid"),
        ({"exp": float("inf")}, "not valid"),
        ({"nbf": 2**40}, "not valid"),
        ({"sub": None}, "sub"),
        ({"sub": ""}, "not valid"),
        ({"sub": 7}, "not valid"),
        ({"sub": "ann\x00"}, "not valid"),
        ({"name": "next", "kid": "rsa"}, "not valid"),
        ({"name": "next"}, "not valid"),
        ({"name": "ec", "kid": "rsa"}, "not valid"),
        ({"name": "rsa", "kid": "ed"}, "not valid"),
        ({"name": "short"}, "not valid"),
        ({"kid": "shared", "exp": 1}, "expired"),
        ({"name": "short", "kid": "shared"}, "not valid"),
        ({"kid": "pinned"}, "not valid"),
        ({"kid": "encrypts"}, "not valid"),
        ({"name": "next", "kid": "leaked"}, "not valid"),
        ({"name": "secret"}, "not valid"),
        ({"name": "secret", "kid": "rsa"}, "not valid"),
    ],
    ids=str,
)
async def test_a_token_that_is_wrong_in_one_way_is_refused(gateway, how, cause):
    refused(await ask(gateway, signed(**how)), 401, "unauthenticated", cause)


async def test_an_unsigned_token_is_refused(gateway):
    claims = jwt.decode(signed(), options={"verify_signature": False})
    refused(await ask(gateway, jwt.encode(claims, None, "none", {"kid": "rsa"})), 401, "unauthenticated")


async def test_the_issuers_clock_may_be_a_little_ahead_but_expiry_is_exact(gateway):
    assert (await ask(gateway, signed(iat=time.time() + 10, nbf=time.time() + 10))).status_code == 200
    refused(await ask(gateway, signed(exp=time.time() - 1)), 401, "unauthenticated", "expired")


async def test_a_new_key_works_at_once_and_its_fetch_withdraws_the_old(start_gateway, keys):
    keys.publish(published("rsa"))
    gateway = start_gateway(config(keys))
    for token in (signed(), signed(), signed(kid=None)):
        assert (await ask(gateway, token)).status_code == 200
    assert keys.fetches == 1
    keys.publish(published("next"))
    assert (await ask(gateway, signed("next"))).status_code == 200
    refused(await ask(gateway, signed()), 401, "unauthenticated")


async def test_without_the_keys_no_such_token_gets_in_but_other_callers_do(start_gateway, keys):
    gateway = start_gateway(config(keys), prelude=FETCH_SOONER)
    for keys.answer in (None, (500, b""), (302, b""), (200, b"<html>"), (200, b"[]"), (200, b" " * 2**21)):
        response = await ask(gateway, signed())
        assert refused(response, 503, "unavailable", "signing keys")["retryable"]
        assert "retry-after" in response.headers
    assert "HTTP 302" in gateway.log
    assert (await ask(gateway, await gateway.token("ann"))).status_code == 200
    keys.publish(published("rsa"))
    assert (await ask(gateway, signed())).status_code == 200


async def test_keys_are_not_trusted_past_their_age_while_the_server_is_away(keys, monkeypatch):
    keys.publish(published("rsa"))
    checker = jwks.Jwks(keys.url, Auth(issuer=ISSUER, audience=AUDIENCE))
    await checker.verify(signed(), "rsa", "RS256")
    keys.answer = None
    assert (await checker.verify(signed(), "rsa", "RS256")).user == "ann"
    monkeypatch.setattr(jwks, "MAX_AGE", 0)
    with pytest.raises(TurngateError, match="could not be fetched"):
        await checker.verify(signed(), "rsa", "RS256")


async def test_many_unknown_key_ids_share_one_fetch(keys):
    checker, token = jwks.Jwks(keys.url, Auth(issuer=ISSUER, audience=AUDIENCE)), signed()
    outcomes = await asyncio.gather(
        *(checker.verify(token, f"key-{number}", "RS256") for number in range(50)), return_exceptions=True
    )
    assert {type(outcome) for outcome in outcomes} == {jwt.InvalidTokenError}
    assert keys.fetches == 1


async def test_a_redirect_is_followed_and_loopback_needs_no_proxy(keys, monkeypatch):
    monkeypatch.setattr(
        os, "environ", {"ALL_PROXY": "socks5://127.0.0.1:1", "NO_PROXY": "localhost,fd00::/8"}
    )
    keys.publish(published("rsa"))
    keys.moved["/keys"] = "/new"
    assert (
        await jwks.Jwks(keys.url, Auth(issuer=ISSUER, audience=AUDIENCE)).verify(signed(), "rsa", "RS256")
    ).user == "ann"


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("/keys", "more than 5 times"),
        ("http://login.invalid/", "without https"),
        ("https://login.invalid/", "SOCKS"),
    ],
)
async def test_a_redirect_that_cannot_be_followed_is_explained(keys, monkeypatch, target, cause):
    monkeypatch.setattr(os, "environ", {"ALL_PROXY": "socks5://127.0.0.1:1"})
    keys.moved["/keys"] = target
    with pytest.raises(jwks.JwksError, match=cause):
        await jwks.fetch_keys(keys.url, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


@pytest.mark.parametrize("claim", ["azp", "client_id"])
async def test_another_claim_may_name_the_audience(keys, claim):
    keys.publish(published("rsa"))
    checker = jwks.Jwks(keys.url, Auth(**config(keys)["auth"], audience_claim=claim))
    for aud in (None, "an api"):
        assert (await checker.verify(signed(aud=aud, **{claim: AUDIENCE}), "rsa", "RS256")).user == "ann"
    for claims in ({}, {claim: "another application"}):
        with pytest.raises(jwt.InvalidTokenError, match=claim):
            await checker.verify(signed(**claims), "rsa", "RS256")


async def test_named_claims_become_the_attributes_of_a_new_session(keys, start_gateway):
    keys.publish(published("rsa"))
    names = ["tenant", "org.id", "https://app.example/plan", "absent"]
    gateway = start_gateway({"auth": config(keys)["auth"] | {"attribute_claims": names}})
    token = signed(tenant="acme", org={"id": 42}, role="admin", **{names[2]: "gold"})
    assert (await gateway.create(token=token))["attributes"] == {
        "tenant": "acme",
        "org.id": "42",
        names[2]: "gold",
    }
    refused(
        await ask(gateway, signed(tenant=["acme", "globex"])), 401, "unauthenticated", "attributes.tenant"
    )
