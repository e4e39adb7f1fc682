"""Uploading and downloading a session's files."""

import re
from typing import Annotated
from urllib.parse import quote

from fastapi import Path, Query, Response

from turngate.access.policy import Action
from turngate.api.responses import DownloadResponse
from turngate.api.rest.common import SESSION, InSession
from turngate.api.routing import Retry, Router
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.protocol.uploads import MAX_FILE_BYTES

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
    retry=Retry.ALWAYS,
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
    plain_name = re.sub(r"[^\w .()-]", "_", file.filename, flags=re.ASCII)
    disposition = f"attachment; filename=\"{plain_name}\"; filename*=UTF-8''{quote(file.filename, safe='')}"
    headers = {"Content-Type": file.media_type, "Content-Length": str(file.size)}
    return DownloadResponse(chunks, headers=headers | {"Content-Disposition": disposition} | _NEVER_RUN)
