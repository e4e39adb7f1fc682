"""`[[webhooks]]`, from the file and from variables."""

import json

import pytest

SECRET = "whsec_" + "QUJD" * 8
URL = "https://app.example/hooks"
TABLE = f'[[webhooks]]\nurl = "{URL}"\nsecret = "{SECRET}"\n'


@pytest.mark.parametrize(
    ("toml", "env"),
    [
        (TABLE, {}),
        (TABLE.replace("[[webhooks]]", "[webhooks]"), {}),
        (f'[[webhooks]]\nurl = " {URL} "\n', {"TURNGATE_WEBHOOKS__SECRET": SECRET + "\n"}),
        (None, {"TURNGATE_WEBHOOKS__URL": URL, "TURNGATE_WEBHOOKS__SECRET": SECRET}),
        (None, {"TURNGATE_WEBHOOKS": json.dumps([{"url": URL, "secret": SECRET}])}),
    ],
)
def test_each_form_gives_the_same_receiver(load, toml, env):
    (webhook,) = load(toml, env).webhooks
    assert (webhook.url.get_secret_value(), webhook.secret.get_secret_value()) == (URL, SECRET)
    assert "approval.requested" in webhook.events


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        (TABLE.replace(SECRET, "whsec_QUJD"), "webhooks[0].secret: must be whsec_ and at least 24 bytes"),
        (TABLE.replace(SECRET, SECRET + "-_"), "openssl rand"),
        (TABLE.replace("https://", ""), "webhooks[0].url: must be an address"),
        (TABLE + 'events = ["turn/completed"]', "'turn.completed'"),
        (TABLE + "events = []", "webhooks[0].events"),
        (TABLE + "event = []", "the nearest known one is 'webhooks.events'"),
        (TABLE + TABLE, "two have the same url"),
        (f'webhooks = ["{URL}"]', "write [[webhooks]]"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(refusal, toml, said):
    message = refusal(toml)
    assert said in message
    assert "QUJD" not in message
