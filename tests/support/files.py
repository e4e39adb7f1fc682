"""Small files of each kind, and the parts that carry them."""

import base64
import io
import zlib

from pypdf import PdfReader, PdfWriter

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def pdf(*pages):
    """Each page is a line of text, None for a page that is only a picture, or the bytes of its content."""
    font = b"<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    kids = b" ".join(b"%d 0 R" % (3 + 2 * index) for index in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [%b] /Count %d /MediaBox [0 0 612 792] >>" % (kids, len(pages)),
    ]
    for page in pages:
        if isinstance(page, str):
            page = b"BT /F 12 Tf 72 720 Td (%b) Tj ET" % page.encode()
        content = zlib.compress(page or b"BI /W 1 /H 1 /BPC 8 /CS /G ID x EI")
        objects += [
            b"<< /Type /Page /Parent 2 0 R /Resources %b /Contents %d 0 R >>" % (font, len(objects) + 2),
            b"<< /Filter /FlateDecode /Length %d >>\nstream\n%b\nendstream" % (len(content), content),
        ]
    file, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    size = len(objects) + 1
    ending = b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (size, len(file))
    return file + b"xref\n0 %d\n" % size + table + ending


def encrypted(data, password):
    writer = PdfWriter(clone_from=PdfReader(io.BytesIO(data)))
    writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(file := io.BytesIO())
    return file.getvalue()


def data_url(data, media_type="application/octet-stream"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def inline(filename, data, media_type="application/octet-stream"):
    return {"type": "file", "file": {"filename": filename, "file_data": data_url(data, media_type)}}


def by_id(file):
    return {"type": "file", "file": {"file_id": file["fileId"]}}


def tagged(filename, text):
    """A file's text as the model reads it."""
    return f'<file name="{filename}">\n{text}\n</file>'


def post_file(gateway, session_id, filename, data, **options):
    path = f"/v1/sessions/{session_id}/files"
    return gateway.request("POST", path, content=data, params={"filename": filename}, **options)


async def upload(gateway, session_id, filename, data, **options):
    response = await post_file(gateway, session_id, filename, data, **options)
    assert response.status_code == 201, response.text
    return response.json()


def download(gateway, session_id, file, **options):
    return gateway.request("GET", f"/v1/sessions/{session_id}/files/{file['fileId']}", **options)
