"""What needs no credentials: health, the console and the browser client."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

from turngate.api import replies
from turngate.api.gate import running_gateway
from turngate.api.replies import reply
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest

router = APIRouter(tags=["Health"])

_WEB = Path(__file__).parents[2] / "web"
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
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
@router.get("/healthz", response_model=replies.Health)
async def check_health() -> Response:
    """The process is serving."""
    return reply({"status": "ok"})


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", response_model=replies.Health)
async def check_readiness(request: Request) -> Response:
    """The store answers, the default runtime has shaken hands, and the gateway is not draining."""
    await running_gateway(request.app.state).check_ready()
    return reply({"status": "ok"})


@router.api_route("/", methods=_READ, include_in_schema=False)
async def console(request: Request) -> Response:
    return _serve(request, "console/index.html")


@router.api_route("/console/{file:path}", methods=_READ, include_in_schema=False)
async def console_file(request: Request, file: str) -> Response:
    return _serve(request, f"console/{file}")


@router.api_route("/client.js", methods=_READ, include_in_schema=False)
async def client(request: Request) -> Response:
    response = _serve(request, "client/client.js")
    response.headers["Access-Control-Allow-Origin"] = "*"  # importing a module is a CORS request
    return response


def _serve(request: Request, name: str) -> Response:
    if name not in _files():
        raise TurngateError("not_found", "no such file")
    text, tag = _files()[name]
    headers = PAGE_HEADERS | {"ETag": tag}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    return Response(text, headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])


@cache
def _files() -> dict[str, tuple[str, str]]:
    """Every file that may be served, with its ETag. A request's path never reaches the file system."""
    found = (path for path in _WEB.rglob("*") if path.suffix in _MEDIA_TYPES)
    texts = {path.relative_to(_WEB).as_posix(): path.read_text("utf-8") for path in found}
    return {name: (text, f'"{digest(text)}"') for name, text in texts.items()}
