"""`turngate.server.uvicorn_internals` overrides private parts of these classes."""

import hashlib
import inspect

import pytest
from uvicorn import Server
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

REVIEWED = {
    Server: "3e01b862c593af26",
    H11Protocol: "4e50b3e2c37a326f",
    WebSocketsSansIOProtocol: "cfe82876266b3473",
}


@pytest.mark.parametrize("overridden", REVIEWED)
def test_the_overridden_code_is_the_code_that_was_reviewed(overridden):
    digest = hashlib.sha256(inspect.getsource(overridden).encode()).hexdigest()[:16]
    advice = "uvicorn changed: check uvicorn_internals.py against it, run tests/server, and update the digest"
    assert digest == REVIEWED[overridden], advice
