"""Oda's SDK protocol, served by the same agent loop as Jan's."""
