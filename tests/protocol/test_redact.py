import pytest

from turngate.protocol.utils.redact import MAX_ERROR_LENGTH, Redactor

redact = Redactor(["our-own-key", "x"], ["llm"])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Incorrect API key: our-own-key.", "Incorrect API key: [key]."),
        ("Incorrect API key: sk-proj-ab***yz", "Incorrect API key: [key]"),
        ("sent Bearer abcdefgh.ijkl", "sent [key]"),
        ("POST https://ann:pw@models.example/v1?key=1 failed", "POST [address] failed"),
        ("connect to 10.0.0.7:8080 or [fd00::7]:80", "connect to [address] or [address]"),
        ("cannot reach models.example:443 or llm:8000", "cannot reach [address] or [address]"),
        ("cannot open /srv/data/store.db", "cannot open [path]"),
    ],
)
def test_keys_addresses_and_paths_are_taken_out(text, shown):
    assert redact(text) == shown


def test_the_providers_other_words_stay():
    text = "model llm/small: the context is 4096 tokens at most and/or 3.5 MB; retry at 12:30"
    assert redact(text) == text


def test_no_part_of_a_key_is_left_where_a_long_text_is_cut():
    assert redact("a" * (MAX_ERROR_LENGTH - 8) + "our-own-key and more").lstrip("a") == "[key] an"
