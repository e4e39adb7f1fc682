"""Programs that some tests need and a machine may lack."""

import os

import pytest


def need(found, reason):
    """Return `found`, or skip the test with `reason`. CI sets TURNGATE_TEST_NO_SKIPS, and then it fails."""
    if found:
        return found
    if os.environ.get("TURNGATE_TEST_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)
