"""The OpenAPI document: FastAPI's, with the errors and credentials that the gate adds."""

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from turngate.access.policy import Action
from turngate.api import response_models
from turngate.api.middleware.route_policy import DOORS
from turngate.api.problems import PROBLEM_TYPE
from turngate.api.streaming import sse
from turngate.protocol.jsonio import JsonObject

_PROBLEM = {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
_RETRY_AFTER = {"description": "Seconds to wait.", "schema": {"type": "integer", "minimum": 1}}
_REFUSALS = {
    "429": {
        "description": "Over a quota.",
        "content": _PROBLEM,
        "headers": {"Retry-After": _RETRY_AFTER | {"required": True}},
    },
    "4XX": {"description": "Refused; `kind` says why.", "content": _PROBLEM},
    "5XX": {"description": "`unsupported` or `unavailable`.", "content": _PROBLEM},
}
_BEARER = {
    "type": "http",
    "scheme": "bearer",
    "description": "An operator key, a minted token or your application's JWT.",
}
_STREAMED = {"list_events": "Frame", "stream_server_requests": "ServerRequest"}


def build_document(app: FastAPI) -> JsonObject:
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    schemas = document["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for extra in (response_models.Problem, response_models.ServerRequest):
        schemas[extra.__name__] = extra.model_json_schema()
    for name, model in vars(response_models).items():
        if name in schemas and "examples" in schemas[name]:  # FastAPI drops their nulls
            schemas[name]["examples"] = model.model_json_schema()["examples"]
    document["components"]["securitySchemes"] = {"bearer": _BEARER}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            operation["responses"].pop("422", None)
            operation["responses"] |= _REFUSALS
            if stream := operation["responses"].get("200", {}).get("content", {}).get(sse.MEDIA_TYPE):
                stream["schema"] = _event(_STREAMED.get(operation["operationId"]))
            if DOORS.get(path, {}).get(method.upper()) is Action.OPEN:
                del operation["responses"]["429"]
            else:
                operation["security"] = [{"bearer": []}]
    return document


def _event(name: str | None) -> JsonObject:
    """One event of a stream. Its data is JSON of the schema of that name, or else an adapter's own format."""
    text: JsonObject = {"type": "string"}
    inside = {
        "contentMediaType": "application/json",
        "contentSchema": {"$ref": f"#/components/schemas/{name}"},
    }
    fields = {"id": text, "event": text, "data": text | inside if name else text}
    return {"type": "object", "description": "Each event.", "properties": fields, "required": ["data"]}
