from tests.support import shared_provider

model_server, provider = shared_provider.model_server, shared_provider.provider
