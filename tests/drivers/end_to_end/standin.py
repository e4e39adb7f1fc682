"""The Jan stand-in behind a gateway."""

from tests.support import jan_standin
from tests.support.gateway import KEY
from tests.support.waiting import PATIENCE


def standin(*flags, **options):
    """A runtime's settings."""
    return {"kind": "jan", "command": jan_standin.command(*flags), **options}


def standin_config(runtimes, **limits):
    """A gateway's settings. The stand-in never calls its provider."""
    return {
        "model": "main/scripted",
        "providers": {"main": {"base_url": "http://127.0.0.1:9/v1", "models": ["scripted"]}},
        "runtimes": runtimes,
        "agents": {name: {"runtime": name} for name in runtimes},
        "auth": {"api_keys": [KEY]},
        "limits": {"rpc_timeout": PATIENCE, "drain_timeout": 0, **limits},
    }


def launches(log):
    return [record for record in jan_standin.read_log(log) if "env" in record]


def received(log, method):
    """The pid and the params of each such request that the stand-ins got, in order."""
    frames = [(record["pid"], record["frame"]) for record in jan_standin.read_log(log) if "frame" in record]
    return [(pid, frame.get("params")) for pid, frame in frames if frame["method"] == method]
