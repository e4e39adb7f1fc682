"""Damaging one session in a gateway's SQLite store."""

import sqlite3
from contextlib import closing

OF_SESSION = "session = (SELECT number FROM sessions WHERE id = ?)"


def change_store(gateway, statement, session_id):
    gateway.stop()
    with closing(sqlite3.connect(gateway.data_dir / "store.db")) as store, store:
        assert store.execute(f"{statement} AND {OF_SESSION}", [session_id]).rowcount
    gateway.start()
