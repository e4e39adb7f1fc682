"""The store that many nodes share."""
