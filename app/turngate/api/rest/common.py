"""The parameters that the routes share."""

from collections.abc import Iterable
from typing import Annotated

from fastapi import Depends, Header, Path, Request
from pydantic import AfterValidator

from turngate.api.context import CONTEXT, RequestContext
from turngate.api.request_models import MAX_KEY_LENGTH
from turngate.protocol.errors import TurngateError

SESSION = "/v1/sessions/{id}"


async def _context(request: Request) -> RequestContext:
    context: RequestContext = request.scope[CONTEXT]
    return context


async def _session_context(
    request: Request, id: Annotated[str, Path(description="The session.")]
) -> RequestContext:
    """`id` is declared here so that OpenAPI documents it."""
    return await _context(request)


Authorized = Annotated[RequestContext, Depends(_context)]
InSession = Annotated[RequestContext, Depends(_session_context)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key", max_length=MAX_KEY_LENGTH, description="A repeat gives the first result."
    ),
    AfterValidator(lambda key: key or None),  # A blank header must not become one key that everyone shares.
]


def unknown_parameter(name: str, known: Iterable[str]) -> TurngateError:
    return TurngateError("invalid_request", f"{name[:64]}: unknown parameter ({', '.join(known)})")
