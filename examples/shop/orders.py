"""The shop's own data, in SQLite, and its payment provider."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

DATABASE = Path("shop.db")
_SETUP = """
CREATE TABLE IF NOT EXISTS logins (cookie TEXT PRIMARY KEY, customer TEXT);
CREATE TABLE IF NOT EXISTS orders
    (id INTEGER PRIMARY KEY, customer TEXT, item TEXT, price INTEGER, status TEXT);
INSERT OR IGNORE INTO orders VALUES
    (101, 'ann', 'Desk', 240, 'paid'), (102, 'ann', 'Lamp', 130, 'paid'), (103, 'ann', 'Mug', 12, 'paid'),
    (201, 'bob', 'Pen', 4, 'paid');
"""


def query(statement: str, *values: object) -> list[dict[str, Any]]:
    with closing(sqlite3.connect(DATABASE)) as database, database:
        database.executescript(_SETUP)
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(statement, values)]


def of(customer: str | None) -> dict[int, dict[str, Any]]:
    return {row["id"]: row for row in query("SELECT * FROM orders WHERE customer = ?", customer)}


def change_status(order: int, old: str, new: str) -> bool:
    """False if the order's status is no longer `old`."""
    return bool(
        query("UPDATE orders SET status = ? WHERE id = ? AND status = ? RETURNING id", new, order, old)
    )


async def pay_back(order: int) -> None:
    """Stands in for a payment provider, which takes a moment."""
    await asyncio.sleep(1)
