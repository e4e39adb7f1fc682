"""What a model and a page get of an MCP tool's result."""

import pytest
from mcp.types import CallToolResult

from turngate.protocol.conversation.content import check_caller_content
from turngate.protocol.conversation.parts import ImagePart, TextPart, files_of, images_of, text_of
from turngate.tools.mcp.limits import MAX_RESULT_CHARACTERS
from turngate.tools.mcp.results import to_answer

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "mimeType": "image/png", "data": PNG}


def text(text):
    return {"type": "text", "text": text}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


def answer(*content, **fields):
    found = to_answer(CallToolResult.model_validate({"content": content, **fields}))
    assert check_caller_content(found.content, "content", allow_empty=True) == found.content
    return found


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([], ""),
        ([text("a"), text("b")], "a\nb"),
        ([resource(text="hello")], "[resource file:///a]\nhello"),
        (
            [{"type": "resource_link", "uri": "a://b", "name": "b"}],
            '[resource link] {"name":"b","uri":"a://b"}',
        ),
        ([{"type": "audio", "mimeType": "audio/wav", "data": PNG}], "[audio content was left out]"),
        ([IMAGE | {"data": "?"}], "[an image was left out: image data is not valid base64]"),
    ],
)
def test_text(content, expected):
    assert answer(*content).content == expected


def test_images_keep_their_place():
    image = ImagePart.from_url(f"data:image/png;base64,{PNG}")
    found = answer(text("a"), IMAGE, text(""), resource(blob=PNG, mimeType="image/png"))
    assert found.content == [TextPart("a"), image, image]


def test_images_beyond_the_limit_cost_only_themselves():
    found = answer(*[IMAGE] * 9, text("end")).content
    assert len(images_of(found)) == 8
    assert text_of(found) == "[an image was left out: message carries more than 8 images]\nend"


def test_structured_content_is_the_text_only_where_there_is_none():
    assert answer(structuredContent={"n": 1}).content == '{"n":1}'
    found = answer(text("one"), structuredContent={"n": 1})
    assert (found.content, found.details) == ("one", {"structuredContent": {"n": 1}})


def test_long_text_is_cut_with_a_note():
    found = answer(text("x" * (MAX_RESULT_CHARACTERS + 5)), text("more"), isError=True)
    assert found.content == "x" * MAX_RESULT_CHARACTERS + "\n[9 more characters were left out]"
    assert found.is_error


def test_files_beyond_the_limit_or_in_an_error_become_notes():
    file, note = resource(blob="aMOp", uri="https://a/b%20c.csv?key=k/1"), "[the file 'b c.csv' was left out]"
    found = answer(*[file] * 21).content
    assert (len(files_of(found)), found[0].file.filename, found[-1]) == (20, "b c.csv", TextPart(note))
    assert answer(file, isError=True).content == note
