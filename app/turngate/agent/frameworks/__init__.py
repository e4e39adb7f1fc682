"""One adapter for each kind of agent. `agent/loading.py` chooses among them."""
