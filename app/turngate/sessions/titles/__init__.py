"""Titles that a model writes for untitled sessions."""
