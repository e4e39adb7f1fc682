"""The store of a single node: one SQLite file in the data folder."""
