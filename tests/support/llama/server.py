"""llama.cpp's server on loopback, with the small model that `scripts/install-test-model` builds."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.needs import need
from tests.support.ports import free_port

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turngate" / "test-model"
CONTEXT_WINDOW = 2048
START_TIMEOUT = 60


@contextmanager
def llama_server(log):
    """Gives its `base_url`. It does not sample, and uses one thread so that other tests can run beside it."""
    program, model = FOLDER / "llama" / "bin" / "llama-server", FOLDER / "model.gguf"
    need(
        program.exists() and model.exists(), "the test model is not installed; run scripts/install-test-model"
    )
    port, template = free_port(), Path(__file__).with_name("tool_calls.jinja")
    options = (
        f"--host 127.0.0.1 --port {port} -c {CONTEXT_WINDOW} -n 48 -np 1 -t 1 --temp 0 --no-warmup --fit off"
    )
    command = [program, "-m", model, *options.split(), "--offline", "--no-webui", "--jinja"]
    env = os.environ | {"MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # `-t` does not reach BLAS.
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*command, "--chat-template-file", template], stdout=output, stderr=output, env=env
        ) as server,
    ):
        try:
            deadline = time.monotonic() + START_TIMEOUT
            while not _is_ready(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-4000:]
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_ready(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False, verify=False).is_success
    return False
