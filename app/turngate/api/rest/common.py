"""What the routes share."""

from typing import Annotated

from fastapi import Depends, Header, Path, Request
from pydantic import AfterValidator

from turngate.api.middleware.authorization import VISIT, RequestContext
from turngate.api.request_models import MAX_KEY_LENGTH

SESSION = "/v1/sessions/{id}"


async def _visit(request: Request) -> RequestContext:
    visit: RequestContext = request.scope[VISIT]
    return visit


async def _session_visit(
    request: Request, id: Annotated[str, Path(description="The session.")]
) -> RequestContext:
    return await _visit(request)


Admitted = Annotated[RequestContext, Depends(_visit)]
InSession = Annotated[RequestContext, Depends(_session_visit)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key", max_length=MAX_KEY_LENGTH, description="A repeat gives the first result."
    ),
    AfterValidator(lambda key: key or None),  # a blank header must not be one key that everyone shares
]
