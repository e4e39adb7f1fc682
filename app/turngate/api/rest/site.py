"""What needs no credentials: health, the console, the API reference, and the scripts for pages."""

from fastapi import Request, Response

from turngate.access.policy import Action
from turngate.api.context import running_gateway
from turngate.api.responses import JsonResponse
from turngate.api.rest.static_files import web_files
from turngate.api.routing import Router
from turngate.protocol import views
from turngate.protocol.errors import TurngateError

router = Router("Health")

PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@router.route("GET", "/healthz", Action.OPEN)
async def check_health() -> views.Health:
    """The process is serving."""
    return views.Health("ok")


@router.route("GET", "/readyz", Action.OPEN)
async def check_readiness(request: Request) -> views.Health:
    """The store answers, the default runtime has started, and the gateway is not draining."""
    await running_gateway(request.scope).check_ready()
    return views.Health("ok")


@router.route("GET", "/", Action.OPEN, include_in_schema=False)
async def console(request: Request) -> Response:
    return _serve(request, "console/index.html")


@router.route("GET", "/docs", Action.OPEN, include_in_schema=False)
async def api_reference(request: Request) -> Response:
    return _serve(request, "console/reference.html")


@router.route("GET", "/console/{file:path}", Action.OPEN, include_in_schema=False)
async def console_file(request: Request, file: str) -> Response:
    return _serve(request, f"console/{file}")


@router.route("GET", "/client.js", Action.OPEN, include_in_schema=False)
async def client(request: Request) -> Response:
    return _serve_module(request, "client.js")


@router.route("GET", "/chat.js", Action.OPEN, include_in_schema=False)
async def chat_element(request: Request) -> Response:
    return _serve_module(request, "chat.js")


@router.route("GET", "/openapi.json", Action.OPEN, include_in_schema=False)
async def openapi_document(request: Request) -> Response:
    prefix = request.scope.get("root_path", "").rstrip("/")
    return JsonResponse(request.app.openapi() | ({"servers": [{"url": prefix}]} if prefix else {}))


def _serve_module(request: Request, name: str) -> Response:
    response = _serve(request, name)
    response.headers["Access-Control-Allow-Origin"] = "*"  # Importing a module is a CORS request.
    return response


def _serve(request: Request, name: str) -> Response:
    file = web_files().get(name)
    if file is None:
        raise TurngateError("not_found", "no such file")
    headers = PAGE_HEADERS | {"ETag": file.etag, "Vary": "Accept-Encoding"}
    if file.etag.removeprefix("W/") in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", "").replace(" ", "").split(","):
        return Response(
            file.gzipped, headers=headers | {"Content-Encoding": "gzip"}, media_type=file.media_type
        )
    return Response(file.text, headers=headers, media_type=file.media_type)
