"""What every request passes through before it reaches a route. `turngate.api.app` gives the order."""
