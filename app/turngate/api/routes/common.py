"""What the routes share."""

from typing import Annotated

from fastapi import Depends, Header, Path, Request
from pydantic import AfterValidator

from turngate.api.bodies import MAX_KEY_LENGTH
from turngate.api.gate import VISIT, Visit

SESSION = "/v1/sessions/{id}"


async def _visit(request: Request) -> Visit:
    visit: Visit = request.scope[VISIT]
    return visit


async def _session_visit(request: Request, id: Annotated[str, Path(description="The session.")]) -> Visit:
    return await _visit(request)


Admitted = Annotated[Visit, Depends(_visit)]
InSession = Annotated[Visit, Depends(_session_visit)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key", max_length=MAX_KEY_LENGTH, description="A repeat gives the first result."
    ),
    AfterValidator(lambda key: key or None),  # a blank header must not be one key that everyone shares
]
