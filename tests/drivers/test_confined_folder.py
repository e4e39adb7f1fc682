"""Folders as an agent may leave them."""

import os

import pytest

from turngate.drivers import confined_folder
from turngate.drivers.confined_folder import MIN_ENTRY_BYTES, ConfinedFolder, TooDeepError
from turngate.drivers.environment import Folders, move_runtime_files


def test_a_tree_too_deep_to_measure_is_still_erased(tmp_path):
    (root := tmp_path / "root").mkdir()
    descriptor = os.open(root, os.O_RDONLY)
    for _ in range(1500):
        os.mkdir("deep", dir_fd=descriptor)
        parent, descriptor = descriptor, os.open("deep", os.O_RDONLY, dir_fd=descriptor)
        os.close(parent)
    os.fchmod(descriptor, 0)
    os.close(descriptor)
    with pytest.raises(TooDeepError):
        ConfinedFolder(root).size()
    ConfinedFolder(root).remove()
    assert os.listdir(tmp_path) == []


def test_holes_and_empty_files_count_and_a_long_listing_says_that_it_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(confined_folder, "MAX_ENTRIES", 2)
    folder = ConfinedFolder(tmp_path)
    for name in ("holes", "empty", os.fsdecode(b"\xff")):
        folder.write(name, b"")
    os.truncate(tmp_path / "holes", 2**20)
    assert folder.size() == 2**20 + 2 * MIN_ENTRY_BYTES
    assert (len(folder.open("").entries), folder.open("").truncated) == (2, True)


def test_moving_a_runtimes_files_follows_no_link(tmp_path):
    old, new = (Folders(tmp_path, name).workspace for name in ("old", "new"))
    for folder in (outside := tmp_path / "outside", old / "linked", new):
        folder.mkdir(parents=True)
    (new / "linked").symlink_to(outside)
    for name in ("linked/planted", ".kept"):
        (old / name).touch()
    move_runtime_files(tmp_path, "old", "new")
    assert (list(outside.iterdir()), (new / ".kept").exists()) == ([], True)
