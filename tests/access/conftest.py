from tests.support.keyed_gateway import gateway, model, token, user

__all__ = ["gateway", "model", "token", "user"]
