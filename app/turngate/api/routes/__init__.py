"""The HTTP routes. `turngate.api.doors` says who may use each."""
