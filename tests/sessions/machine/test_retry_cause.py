import pytest

from turngate.sessions.machine.retry_cause import retry_cause


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("provider 'main': HTTP 503: my diary, HTTP 400", "HTTP 503, server error"),
        ('529 {"type": "overloaded_error"}', "HTTP 529, overloaded"),
        ("provider 'main': timed out: the stream was silent for 500 s", "timeout"),
        ("provider 'main': could not connect: Connection refused", "no connection"),
        ("provider 'main': the connection ended without an HTTP answer", "broken connection"),
        ("provider 'main': my diary", "an error from the provider"),
    ],
)
def test_only_the_status_and_the_kind_are_taken(reason, cause):
    assert retry_cause(reason) == cause
