"""The tables of `turngate.toml`, as Pydantic models."""
