"""Finding sessions by their words."""
