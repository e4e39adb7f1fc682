"""`requirements.lock` agrees with `pyproject.toml`; `scripts/lock` mends it."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.packaging.installed import ROOT


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    manifest = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups = [
        manifest["build-system"]["requires"],
        manifest["project"]["dependencies"],
        *manifest["project"]["optional-dependencies"].values(),
        *manifest["dependency-groups"].values(),
    ]
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = dict(line.split()[0].split("==") for line in lines if not line.startswith("#"))
    for wanted in (Requirement(text) for group in groups for text in group):
        assert wanted.specifier.contains(pins[canonicalize_name(wanted.name)], prereleases=True), wanted


def test_lock_files_hold_no_download_address():
    assert "://" not in (ROOT / "requirements.lock").read_text()
    assert '"resolved"' not in (ROOT / "tests/node/package-lock.json").read_text()
