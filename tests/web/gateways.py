"""The gateway that the browser tests talk to."""

import pytest

from tests.support.gateway import Gateway, provider_config
from tests.web.pages import KEY

HELPDESK = {"tools": [{"name": "lookup", "description": "Find an order."}]}


def gateway_fixture(scope="module", claim_grace=30):
    """A `gateway` for a module that restarts it, sums its usage, or waits for `claim_grace` to run out.

    No slow page outlasts the default.
    """

    @pytest.fixture(scope=scope)
    def gateway(tmp_path_factory, model_server, origin):
        config = provider_config(model_server) | {
            "auth": {"api_keys": [KEY], "allowed_origins": [origin], "custom_sessions": True},
            "agents": {"helpdesk": HELPDESK},
            "limits": {"claim_grace": claim_grace, "drain_timeout": 1},
        }
        config["providers"]["main"]["models"].append("other")
        config["providers"]["main"]["prices"] = {"other": {"input": 1, "output": 10}}
        with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
            yield gateway

    return gateway
