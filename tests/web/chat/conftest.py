import json

import pytest

from tests.web.chat_page import ChatPage, write_page


@pytest.fixture
def chat_address(gateway, origin, pages_folder, mint, request, no_leftovers):
    """Writes a page whose element gets a new user's token from a route, and gives its address."""

    async def write(script="", *, via=gateway, **attributes):
        (pages_folder / "token").write_text(json.dumps(await mint(request.node.name[:200])))
        attributes = {"token_url": "/token", "remember": "help"} | attributes
        given = {name: value for name, value in attributes.items() if value is not None}
        return f"{origin}/{write_page(pages_folder, via.url, given, script)}"

    return write


@pytest.fixture
def open_chat(context, chat_address):
    async def open_page(script="", *, wait=True, **attributes):
        chat = ChatPage(await context.new_page())
        await chat.page.goto(await chat_address(script, **attributes))
        return await chat.connected() if wait else chat

    return open_page
