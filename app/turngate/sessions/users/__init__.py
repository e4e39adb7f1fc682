"""Exporting and erasing all that is kept of one user."""
