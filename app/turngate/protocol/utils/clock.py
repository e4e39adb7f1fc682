"""Times as the contract writes them."""

from datetime import UTC, datetime


def iso(epoch_seconds: float) -> str:
    """ISO 8601 in UTC, to the millisecond."""
    moment = datetime.fromtimestamp(epoch_seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def utc_date(epoch_seconds: float) -> str:
    """Such as `2031-04-09`."""
    return iso(epoch_seconds).partition("T")[0]
