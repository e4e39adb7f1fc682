import pytest


@pytest.fixture(scope="session")
def oda_cache(tmp_path_factory, worker_id):
    """Variables with which the Odas of this run, in every worker, share their compiled code."""
    folder = tmp_path_factory.getbasetemp()
    return {"NODE_COMPILE_CACHE": str((folder if worker_id == "master" else folder.parent) / "oda-cache")}


@pytest.fixture(scope="module")
def shared_oda_cache(oda_cache):
    """For drivers that run in the test's own process."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in oda_cache.items():
            patch.setenv(name, value)
        yield
