"""Gateways that serve `guarded.py`."""

import shutil
from pathlib import Path

from tests.support.gateway import Gateway


class Guarded(Gateway):
    def __init__(self, folder, config, **options):
        super().__init__(folder, config, args=["guarded:gateway"], **options)
        self.folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).with_name("guarded.py"), self.folder)
        (self.folder / "notes").touch()

    def notes(self):
        return (self.folder / "notes").read_text().splitlines()

    def hold(self, what):
        """Keep the `turn` hook, the `tool` hook or the `refund` from returning, until the file is removed."""
        (file := self.folder / f"hold-{what}").touch()
        return file
