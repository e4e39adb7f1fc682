"""Uploading and downloading a session's files, and reading its workspace."""

import re
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import Path, Query, Response

from turngate.access.policy import Action
from turngate.api.responses import DownloadResponse, JsonResponse
from turngate.api.rest.common import SESSION, InSession
from turngate.api.routing import RetryPolicy, Router
from turngate.protocol import views
from turngate.protocol.conversation.uploads import MAX_FILE_BYTES, clean_filename
from turngate.protocol.errors import TurngateError

router = Router("Files")

_BYTES = {"schema": {"type": "string", "format": "binary"}}
_FORM = re.compile(rb"--[^\r\n]{1,70}\r\ncontent-disposition: form-data", re.IGNORECASE)
_NEVER_RUN = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
}


@router.route(
    "POST",
    SESSION + "/files",
    Action.TAKE_PART,
    status=201,
    retry=RetryPolicy.ALWAYS,
    max_body=MAX_FILE_BYTES,
    openapi_extra={"requestBody": {"required": True, "content": {"application/octet-stream": _BYTES}}},
)
async def upload_file(
    context: InSession, filename: Annotated[str | None, Query(description="The model sees it.")] = None
) -> views.File:
    """The body is the file: an image, a PDF or text, up to 32 MiB. A repeat gives the same `fileId`."""
    if _FORM.match(context.body):
        raise TurngateError("invalid_request", "body: send the file's own bytes, not a multipart form")
    return await context.session.upload(context.caller, filename, context.body)


@router.route(
    "GET",
    SESSION + "/files/{fileId}",
    Action.READ,
    responses={200: {"description": "The file.", "content": {"*/*": _BYTES}}},
)
async def download_file(context: InSession, file_id: Annotated[str, Path(alias="fileId")]) -> Response:
    """The bytes as they were uploaded, as an attachment that no browser runs."""
    file, chunks = await context.session.download(file_id)
    headers = {"Content-Type": file.media_type, "Content-Length": str(file.size)}
    return DownloadResponse(chunks, headers=headers | _attachment(file.filename))


@router.route("GET", SESSION + "/workspace", Action.READ)
async def list_workspace(context: InSession) -> views.WorkspaceFolder:
    """The top folder of the session's workspace, on a runtime with the capability `workspace`."""
    found = await context.session.workspace.read("")
    assert isinstance(found, views.WorkspaceFolder)
    return found


@router.route(
    "GET",
    SESSION + "/workspace/{path:path}",
    Action.READ,
    responses={
        200: {"description": "A folder, as `/workspace` lists one, or a file.", "content": {"*/*": _BYTES}}
    },
)
async def read_workspace(
    context: InSession,
    path: str,
    expected: Annotated[
        Literal["file", "directory"] | None, Query(alias="type", description="Anything else is not found.")
    ] = None,
) -> Response:
    """Lists a folder, or downloads a file as an attachment that no browser runs. No link is followed."""
    found = await context.session.workspace.read(path, expected)
    if isinstance(found, views.WorkspaceFolder):
        return JsonResponse(found)
    return DownloadResponse(
        found, media_type="application/octet-stream", headers=_attachment(clean_filename(path))
    )


def _attachment(filename: str) -> dict[str, str]:
    plain_name = re.sub(r"[^\w .()-]", "_", filename, flags=re.ASCII)
    disposition = f"attachment; filename=\"{plain_name}\"; filename*=UTF-8''{quote(filename, safe='')}"
    return {"Content-Disposition": disposition} | _NEVER_RUN
