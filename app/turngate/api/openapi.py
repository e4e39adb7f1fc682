"""The OpenAPI document: FastAPI's, with the errors and credentials that the gate adds."""

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from turngate.access.policy import Action
from turngate.api.doors import DOORS
from turngate.api.problems import PROBLEM_TYPE
from turngate.api.replies import Problem
from turngate.protocol.jsonio import JsonObject

_EXAMPLE = {
    "title": "Conflict",
    "status": 409,
    "detail": "this session has an active turn; retry after turn/completed",
    "kind": "turn_active",
    "retryable": True,
}


def build_document(app: FastAPI) -> JsonObject:
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    schemas = document["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    schemas["Problem"] = Problem.model_json_schema() | {"examples": [_EXAMPLE]}
    document["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    content = {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {"description": "Refused; `kind` says why.", "content": content}
            operation["responses"]["5XX"] = {
                "description": "`unsupported` or `unavailable`.",
                "content": content,
            }
            if DOORS.get(path, {}).get(method.upper()) is not Action.OPEN:
                operation["security"] = [{"bearer": []}]
    return document
