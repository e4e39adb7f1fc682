from tests.drivers.acp.rig import PROVIDER_KEY
from tests.support import shared_provider

model_server, provider = shared_provider.model_server_fixture(key=PROVIDER_KEY), shared_provider.provider
