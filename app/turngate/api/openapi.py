"""The OpenAPI document. FastAPI describes the requests, and `turngate.protocol.views` the replies."""

from collections.abc import Sequence
from typing import get_args, get_type_hints

import msgspec
from fastapi.openapi.utils import get_openapi

from turngate.access.policy import Action
from turngate.api.openapi_examples import EXAMPLES
from turngate.api.responses import PROBLEM_TYPE
from turngate.api.routing import Route
from turngate.protocol import views
from turngate.protocol.jsonio import JsonObject
from turngate.version import __version__

_DESCRIPTION = (
    "Agent sessions over HTTP. Each session also has a WebSocket, `/v1/sessions/{id}/ws?after=SEQ&batch=1`, "
    "which speaks JSON-RPC 2.0 with these bodies as params and relays the session's events."
)
_REFERENCE = "#/components/schemas/{name}"
_PROBLEM = {PROBLEM_TYPE: {"schema": {"$ref": _REFERENCE.format(name="Problem")}}}
_RETRY_AFTER = {
    "description": "Seconds to wait.",
    "schema": {"type": "integer", "minimum": 1},
    "required": True,
}
_OVER_QUOTA = {"description": "Over a quota.", "content": _PROBLEM, "headers": {"Retry-After": _RETRY_AFTER}}
_FAILURES = {
    "4XX": {"description": "Refused; `kind` says why.", "content": _PROBLEM},
    "5XX": {"description": "`internal`, `unsupported` or `unavailable`.", "content": _PROBLEM},
}
_BEARER = {
    "type": "http",
    "scheme": "bearer",
    "description": "An operator key, a minted token or your application's JWT.",
}


def build_document(routes: Sequence[Route]) -> JsonObject:
    api_routes = [route.api_route for route in routes if route.api_route]
    document = get_openapi(title="Turngate", version=__version__, description=_DESCRIPTION, routes=api_routes)
    replies: list[type] = [views.Problem, views.ServerRequest, views.Message]
    for route in routes:
        if operation := document["paths"].get(route.documented_path, {}).get(route.method.lower()):
            replies += _complete(operation, route)

    _, reply_schemas = msgspec.json.schema_components(replies, ref_template=_REFERENCE)
    schemas = document["components"]["schemas"] | reply_schemas
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    # Their counts have defaults in Python, but are always sent.
    for name in ("Usage", "UsageEntry", "UsageGroup"):
        schemas[name]["required"] = list(schemas[name]["properties"])
    for name, example in EXAMPLES.items():
        schemas[name]["examples"] = [example]
    document["components"] = {
        "schemas": dict(sorted(schemas.items())),
        "securitySchemes": {"bearer": _BEARER},
    }
    return document


def _complete(operation: JsonObject, route: Route) -> list[type]:
    """Add what FastAPI cannot know: the reply, the errors and the credentials. Returns the reply's types."""
    responses = operation["responses"]
    responses.pop("422", None)
    returned = get_type_hints(route.endpoint)["return"]
    replies = [each for each in get_args(returned) or [returned] if issubclass(each, views.View)]
    for reply in replies:
        schema = {"$ref": _REFERENCE.format(name=reply.__name__)}
        for response in responses.values():
            response["content"] = {"application/json": {"schema": schema}, **response.get("content", {})}
    if route.action is not Action.OPEN:
        operation["security"] = [{"bearer": []}]
        responses["429"] = _OVER_QUOTA
    responses |= _FAILURES
    return replies
