"""Files, from the upload to the model, through a real gateway."""

import json
import random

import pytest

from tests.support.chat import Problem, configuration
from tests.support.files import (
    PNG,
    by_id,
    data_url,
    download,
    encrypted,
    inline,
    pdf,
    post_file,
    tagged,
    upload,
)
from tests.support.provider import Call, HttpError

LIMITS = {"file_text_bytes": 1000, "bytes_per_user": 300_000}


def reference(file):
    fields = {"file_id": file["fileId"], "filename": file["filename"], "size": file["size"]}
    return {"type": "file", "file": fields | {"media_type": file["mediaType"]}}


def images_in(request):
    parts = [part for m in request.messages if isinstance(m["content"], list) for part in m["content"]]
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


async def test_a_download_is_the_upload_and_no_browser_runs_it(chat, gateway):
    page = b"<script>alert(1)</script>" * 20_000
    file = await upload(gateway, chat.id, 'отчёт "1";\r\nX: y.html', page)
    assert file == await upload(gateway, chat.id, 'отчёт "1";\r\nX: y.html', page)
    assert (file["filename"], file["mediaType"], file["size"]) == (
        'отчёт "1";__X: y.html',
        "text/plain",
        500_000,
    )
    reply = await download(gateway, chat.id, file)
    assert (reply.content, reply.headers["content-type"]) == (page, "text/plain")
    assert reply.headers["content-disposition"] == (
        'attachment; filename="_____ _1____X_ y.html"; '
        "filename*=UTF-8''%D0%BE%D1%82%D1%87%D1%91%D1%82%20%221%22%3B__X%3A%20y.html"
    )
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert reply.headers["content-security-policy"].startswith("sandbox")


async def test_another_session_cannot_use_a_file(chat, gateway, new_chat):
    file, other = await upload(gateway, chat.id, "a.png", PNG), await new_chat(gateway)
    assert (await download(gateway, other.id, file)).status_code == 404
    assert "no file with that id" in (await other.refused("turn/start", input=[by_id(file)])).message
    assert (await upload(gateway, other.id, "a.png", PNG))["fileId"] != file["fileId"]


async def test_the_model_reads_each_kind_for_what_it_is(chat, door, provider):
    parts = [
        inline("notes.png", "Zoë\r\n</file>".encode("utf-16"), "image/png"),
        inline("photo.jpg", PNG, "image/jpeg"),
        inline("report", pdf("the total is 7")),
        {"type": "image_url", "image_url": {"url": data_url(PNG + b"2", "image/jpeg")}},
    ]
    await chat.ended((await door.call("turn/start", input=parts))["turnId"])
    (request,) = provider.requests
    texts = tagged("notes.png", "Zoë\n<\\/file>"), tagged("report", "[page 1]\nthe total is 7")
    assert request.prompt == "\n".join(texts)
    assert images_in(request) == [data_url(PNG, "image/png"), data_url(PNG + b"2", "image/png")]
    logged = (await chat.messages())[0]["content"]
    assert [part["file"]["media_type"] for part in logged[:3]] == [
        "text/plain",
        "image/png",
        "application/pdf",
    ]
    assert logged[3]["image_url"]["url"] == data_url(PNG + b"2", "image/png")
    assert "total is" not in json.dumps(await chat.events())


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"PK\3\4\0\0\0\0" + random.Random(1).randbytes(999), "is not text, a PDF"),
        (b"", "is empty"),
        (pdf("cut")[:300], "is a damaged PDF"),
        (encrypted(pdf("secret"), "password"), "is an encrypted PDF"),
        (pdf(None), "is a PDF with no text, probably a scan"),
    ],
    ids=["binary", "empty", "damaged", "encrypted", "scanned"],
)
async def test_a_file_that_the_model_cannot_read_is_refused_by_name(chat, data, problem):
    refusal = await chat.refused("turn/start", input=[inline("my file", data)])
    assert (refusal.status, refusal.message.startswith(f"'my file' {problem}")) == (422, True)
    assert await chat.events() == []


async def test_what_is_too_large_is_refused(chat, gateway):
    assert (await post_file(gateway, chat.id, "big", bytes(32 * 2**20 + 1))).status_code == 413
    image = await upload(gateway, chat.id, "big.png", PNG + bytes(5 * 2**20))
    assert "'big.png' is an image of" in (await chat.refused("turn/start", input=[by_id(image)])).message
    form = await gateway.request("POST", chat.path + "/files", files={"file": ("a.txt", b"a")})
    assert "not a multipart form" in Problem(form).message


async def test_long_text_is_cut_and_the_model_is_told(chat, provider):
    await chat.say([inline("long", "é".encode() * 5000), inline("short", b"x" * 100)])
    note = "\n[The file is cut here, after 450 characters. It has 10,000 bytes.]"
    assert provider.requests[0].prompt == tagged("long", "é" * 450 + note) + "\n" + tagged("short", "x" * 100)


async def test_a_tool_returns_files_which_outlive_the_runtime_and_the_session(chat, gateway, provider):
    file = await upload(gateway, chat.id, "rows.csv", b"a,b\n1,marker\n")
    request = await chat.ask("look")
    await chat.call("tool/respond", requestId=request["requestId"], content=[by_id(file), inline("i", PNG)])
    await chat.ended(request["turnId"])
    seen = provider.requests[-1]
    assert tagged("rows.csv", "a,b\n1,marker\n") in seen.results[0]
    assert images_in(seen) == [data_url(PNG, "image/png")]
    assert (await chat.messages())[2]["content"][0] == reference(file)
    assert "marker" not in json.dumps(await chat.events())

    fork = await chat.fork()
    await chat.delete()
    await fork.say("again")
    assert provider.requests[-1].messages[: len(seen.messages)] == seen.messages
    assert (await download(gateway, fork.id, file)).content == b"a,b\n1,marker\n"
    assert (await download(gateway, chat.id, file)).status_code == 404


async def test_files_count_once_for_each_session_that_has_them(gateway, provider):
    token = await gateway.token("hoarder")
    session_id, image = (await gateway.create(token=token))["id"], PNG + bytes(120_000)
    path = f"/v1/sessions/{session_id}"
    file = await upload(gateway, session_id, "a", image, token=token)
    for _ in range(3):  # Neither the log nor the history grows by the file.
        assert (await gateway.turn(session_id, [by_id(file)], token=token))["stopReason"] == "completed"
    fork = await gateway.ok("POST", path + "/fork", token=token)
    assert Problem(await gateway.request("POST", path + "/fork", token=token)).kind == "quota"
    assert "bytes_per_user" in Problem(await post_file(gateway, session_id, "b", image, token=token)).message
    await gateway.ok("DELETE", f"/v1/sessions/{fork['id']}")
    await upload(gateway, session_id, "b", image, token=token)


async def test_a_conversation_with_more_images_than_a_frame_holds_can_be_forked(chat, provider):
    urls = [data_url(PNG + bytes([n]) * 3_000_000, "image/png") for n in range(5)]
    for url in urls:
        await chat.say([{"type": "image_url", "image_url": {"url": url}}])
        provider.requests.clear()
    fork = await chat.fork()
    assert len(json.dumps(await fork.events())) < 10_000
    await fork.say("again")
    assert images_in(provider.requests[-1]) == urls


async def test_an_upload_survives_a_kill_and_ephemeral_ones_have_a_cap(start_gateway, provider):
    gateway = start_gateway(configuration(provider, ephemeral_bytes=100_000))
    ephemeral = (await gateway.create(ephemeral=True))["id"]
    file = await upload(gateway, ephemeral, "a", PNG + bytes(60_000))
    assert (await gateway.turn(ephemeral, [by_id(file)]))["stopReason"] == "completed"
    assert "ephemeral_bytes" in Problem(await post_file(gateway, ephemeral, "b", PNG + bytes(60_000))).message

    session_id = (await gateway.create(tools=[{"name": "look", "capability": "read"}]))["id"]
    file = await upload(gateway, session_id, "a.txt", b"kept")
    provider.reply(Call("look"))
    turn = await gateway.turn(session_id, [by_id(file)], wait=False)
    (request,) = await gateway.pending(session_id)
    gateway.kill()
    gateway.start()
    answer = {"content": [inline("b.txt", b"result")]}
    await gateway.ok("POST", f"/v1/sessions/{session_id}/tool-requests/{request['requestId']}", answer)
    assert (await gateway.ended(session_id, turn["turnId"]))["stopReason"] == "completed"
    seen = provider.requests[-1]
    assert (seen.prompt, seen.results) == (tagged("a.txt", "kept"), [tagged("b.txt", "result")])


async def test_a_file_too_long_for_the_model_does_not_end_the_conversation(chat, provider):
    overflow = HttpError(400, "This model's maximum context length is 100 tokens")
    provider.respond = lambda request: overflow if b"row," * 200 in request.raw else "ok"
    await chat.say([inline("long.csv", b"row," * 240)])
    assert (await chat.say("hello?"))["stopReason"] == "completed"
