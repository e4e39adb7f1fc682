"""The ledger, and its sums."""

import re
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from fastapi import Query, Request

from turngate.access.policy import Action
from turngate.api import request_models
from turngate.api.rest.common import Authorized, unknown_parameter
from turngate.api.routing import Router
from turngate.protocol import attributes, views
from turngate.protocol.errors import TurngateError
from turngate.protocol.utils.clock import utc_date
from turngate.sessions.commands.queries import whole_number
from turngate.sessions.views import usage_entry
from turngate.store.usage_summary import DAY, END_OF_TIME

router = Router("Operation")

_SUMMARY_PARAMETERS = ("groupBy", "since", "until")
_GROUPINGS = re.compile(rf"owner|model|day|attributes\.{attributes.KEY.pattern}")
_LOST_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)")
"""In a query, the `+` of an offset that was not escaped arrives as a space."""


@router.route("GET", "/v1/usage", Action.OPERATE)
async def list_usage(
    context: Authorized,
    owner: Annotated[str | None, Query(**request_models.USER_RULES)] = None,
    cursor: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> views.UsagePage:
    """An entry for each model of each turn, oldest first. Entries never change, and outlive sessions."""
    rows = await context.gateway.store.usage.ledger(owner, whole_number(cursor or "0", "cursor"), limit + 1)
    entries = [usage_entry(position, row) for position, row in rows[:limit]]
    return views.UsagePage(entries, entries[-1].cursor if len(rows) > limit else None)


@router.route("GET", "/v1/usage/summary", Action.OPERATE)
async def summarize_usage(
    context: Authorized,
    request: Request,
    group_by: Annotated[
        str, Query(alias="groupBy", description="`owner`, `model`, `day` (in UTC) or `attributes.KEY`.")
    ] = "day",
    since: Annotated[str, Query(description="A date or a time. Without a time zone, it is in UTC.")] = "",
    until: Annotated[str, Query(description="Likewise. This moment itself is left out.")] = "",
) -> views.UsageSummary:
    """The ledger's turns, tokens and cost for each group, in the order of their keys."""
    for name in request.query_params:
        if name not in _SUMMARY_PARAMETERS:  # Ignoring a misspelt one would bill for the wrong time.
            raise unknown_parameter(name, _SUMMARY_PARAMETERS)
    if not _GROUPINGS.fullmatch(group_by):
        raise TurngateError("invalid_request", "groupBy: must be owner, model, day or attributes.KEY")
    start, end = _moment("since", since, 0), _moment("until", until, END_OF_TIME)
    if since and start > end:
        raise TurngateError("invalid_request", "since: it is later than until")
    sums = await context.gateway.store.usage.summary(group_by, start, end)
    groups = [
        views.UsageGroup(
            key=utc_date(int(key) * DAY) if key and group_by == "day" else key,
            turns=each.turns,
            cost=each.cost,
            **msgspec.structs.asdict(each.usage),
        )
        for key, each in sums.items()
    ]
    return views.UsageSummary(groups)


def _moment(name: str, text: str, default: float) -> float:
    if not text.strip():
        return default
    try:
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+", text.strip().upper()))
    except ValueError:
        detail = f"{name}: must be an ISO 8601 date or time, such as 2030-01-31 or 2030-01-31T09:00:00+01:00"
        raise TurngateError("invalid_request", detail) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
