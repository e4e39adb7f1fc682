"""What needs no credentials: health, the console, the API reference and the browser client."""

from fastapi import APIRouter, Request, Response

from turngate.api import response_models
from turngate.api.middleware.authorization import running_gateway
from turngate.api.response_models import reply
from turngate.api.rest.static_files import web_files
from turngate.protocol.errors import TurngateError

router = APIRouter(tags=["Health"])

PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_READ = ["GET", "HEAD"]


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", response_model=response_models.Health)
async def check_health() -> Response:
    """The process is serving."""
    return reply({"status": "ok"})


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", response_model=response_models.Health)
async def check_readiness(request: Request) -> Response:
    """The store answers, the default runtime has shaken hands, and the gateway is not draining."""
    await running_gateway(request.app.state).check_ready()
    return reply({"status": "ok"})


@router.api_route("/", methods=_READ, include_in_schema=False)
async def console(request: Request) -> Response:
    return _serve(request, "console/index.html")


@router.api_route("/docs", methods=_READ, include_in_schema=False)
async def api_reference(request: Request) -> Response:
    return _serve(request, "console/reference.html")


@router.api_route("/console/{file:path}", methods=_READ, include_in_schema=False)
async def console_file(request: Request, file: str) -> Response:
    return _serve(request, f"console/{file}")


@router.api_route("/client.js", methods=_READ, include_in_schema=False)
async def client(request: Request) -> Response:
    response = _serve(request, "client.js")
    response.headers["Access-Control-Allow-Origin"] = "*"  # importing a module is a CORS request
    return response


def _serve(request: Request, name: str) -> Response:
    file = web_files().get(name)
    if file is None:
        raise TurngateError("not_found", "no such file")
    headers = PAGE_HEADERS | {"ETag": file.etag}
    if file.etag in request.headers.get("if-none-match", ""):  # a proxy that compresses adds "W/"
        return Response(status_code=304, headers=headers)
    return Response(file.text, headers=headers, media_type=file.media_type)
