from turngate.protocol.utils.backoff import backoff


def test_waits_double_up_to_the_longest_and_are_spread():
    for failures, full in [(1, 1), (2, 2), (3, 4), (4, 6), (10**6, 6)]:
        waits = {backoff(failures, first=1, longest=6) for _ in range(20)}
        assert len(waits) > 1
        assert all(0.75 * full <= wait <= full for wait in waits)
