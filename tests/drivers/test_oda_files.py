"""Erasing a conversation's files while a stock Oda, which cannot be stopped, still writes them."""

import asyncio
import os

import pytest

from turngate.drivers.oda.files import OdaFiles


@pytest.fixture
def files(tmp_path):
    return OdaFiles(tmp_path)


@pytest.fixture
def folder(tmp_path, files):
    folder = tmp_path / "sessions" / "root" / files.create()
    folder.mkdir(parents=True)
    for name in ("draft", "log"):
        (folder / name).write_text("secret")
    return folder


def meddle(monkeypatch, function, name, action):
    """Run `action` just before the first call of `os.<function>` on a path called `name`."""
    real, waiting = getattr(os, function), [action]

    def call(path, **options):
        if waiting and name in str(path):
            waiting.pop()()
        real(path, **options)

    monkeypatch.setattr(os, function, call)
    return waiting


async def test_a_file_that_appears_meanwhile_goes_too(files, folder, monkeypatch):
    waiting = meddle(monkeypatch, "rmdir", str(folder), (folder / "late").touch)
    await files.erase(folder.name)
    assert (waiting, folder.exists()) == ([], False)


async def test_a_file_that_is_renamed_meanwhile_goes_too(files, folder, monkeypatch):
    waiting = meddle(monkeypatch, "unlink", "draft", lambda: (folder / "draft").rename(folder / "saved"))
    await files.erase(folder.name)
    assert (waiting, folder.exists()) == ([], False)


async def test_a_turn_that_writes_and_ends_meanwhile_leaves_nothing(files, folder, tmp_path, monkeypatch):
    def write_and_end():
        folder.mkdir(exist_ok=True)
        (folder / "log").write_text("secret")
        files.sweep(folder.name)

    waiting = meddle(monkeypatch, "rmdir", str(tmp_path / "turngate-holds"), write_and_end)
    await files.erase(folder.name)
    assert (waiting, folder.exists()) == ([], False)


async def test_a_conversation_can_be_erased_by_several_callers_at_once(tmp_path):
    files = OdaFiles(tmp_path)
    for _ in range(100):
        token = files.create()
        await asyncio.gather(*(files.erase(token) for _ in range(4)))
        assert not files.exists(token)
