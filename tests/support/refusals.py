"""What a refusal must look like."""

from websockets.exceptions import InvalidStatus


def refused(response, status, kind, naming=""):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert (problem["status"], problem["kind"]) == (status, kind)
    assert naming in problem["detail"]
    return problem


def over_quota(response, naming):
    """Returns the seconds of `Retry-After`."""
    assert refused(response, 429, "quota", naming)["retryable"]
    seconds = int(response.headers["retry-after"])
    assert seconds >= 1
    return seconds


async def upgrade(gateway, session_id, **options):
    """`"open"`, the close code that followed the upgrade, or the HTTP status that refused it."""
    try:
        async with gateway.socket(session_id, **options) as socket:
            return "open" if socket.session else socket.close_code
    except InvalidStatus as refusal:
        return refusal.response.status_code
