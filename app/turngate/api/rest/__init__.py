"""The HTTP routes. `turngate.api.middleware.route_policy` says who may use each."""
