"""Asking a self-hosted server how much its model can read."""

import asyncio

import pytest


def listing(**fields):
    return {"/v1/models": {"data": [{"id": "m", **fields}]}}


PROPS = {"/props": {"default_generation_settings": {"n_ctx": 2048}}}


@pytest.mark.parametrize(
    ("pages", "window"),
    [
        (listing(max_model_len=4096), 4096),
        (listing(id="file.gguf", owned_by="llamacpp", meta={"n_ctx_train": 8192}) | PROPS, 2048),
        (listing(max_model_len="lots"), None),
        ({"/v1/models": ["odd"]}, None),
    ],
    ids=["vllm", "llama.cpp", "not a number", "not a listing"],
)
async def test_the_window_is_read_from_where_the_server_says_it(direct, pages, window):
    direct.server.pages = pages
    assert await direct.client.context_window(direct.endpoint()) == window


async def test_ollama_is_made_to_load_the_model_first(direct):
    loaded = []
    direct.server.pages = {
        "/api/ps": lambda: {"models": loaded},
        "/api/generate": lambda: loaded.append({"name": "m:latest", "context_length": 4096}) or {},
    }
    assert await direct.client.context_window(direct.endpoint("ollama/m")) == 4096


async def test_a_server_is_asked_once_and_never_when_the_window_is_set(direct):
    assert await direct.client.context_window(direct.endpoint(context_window=7)) == 7
    assert direct.server.listings == []
    await asyncio.gather(*(direct.client.context_window(direct.endpoint()) for _ in range(5)))
    assert len(direct.server.listings) == 1
