"""One gateway that runs every runtime. A test that takes `subject` runs on each.

The runtimes are slow to start, so several files share it. `ONE_WORKER` in `tests/conftest.py` lists them.
"""

import pytest

from tests.drivers.end_to_end import table
from tests.drivers.end_to_end.subject import Subject, every_runtime
from tests.support import shared_provider
from tests.support.gateway import Gateway

DATE_FROM_FILE = """
import pathlib, turngate.sessions.presets as presets
presets.utc_date = lambda now: pathlib.Path("date").read_text()
"""

model_server, provider = shared_provider.model_server_fixture("session"), shared_provider.provider


@pytest.fixture(scope="session")
def gateway(tmp_path_factory, model_server, oda_cache):
    folder, config = tmp_path_factory.mktemp("gateway"), every_runtime(model_server)
    config["agents"]["dated"] = {"prompt_template": "Today is {{date}}."}
    (folder / "date").write_text("2031-01-01")
    with Gateway(folder, config, env=oda_cache, prelude=DATE_FROM_FILE) as gateway:
        yield gateway


@pytest.fixture(params=table.COLUMNS)
def runtime_name(request):
    return request.param


@pytest.fixture
async def subject(runtime_name, gateway, provider):
    subject = Subject(gateway, runtime_name)
    yield subject
    await subject.clear()
