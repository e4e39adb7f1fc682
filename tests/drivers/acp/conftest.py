from tests.drivers.acp.rig import PROVIDER_KEY
from tests.support import forked, shared_provider

forked.preload("turngate.drivers.acp.runtime")

model_server, provider = shared_provider.model_server_fixture(key=PROVIDER_KEY), shared_provider.provider
