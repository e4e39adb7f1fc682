"""Requests to models. Each provider API is one module, named in `protocol/provider_apis.py`."""
