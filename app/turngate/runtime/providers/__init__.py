"""Requests to models. Each provider API is one module, named in `protocol/models/provider_apis.py`."""
