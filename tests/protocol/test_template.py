import pytest

from turngate.protocol.attributes import check_attributes
from turngate.protocol.errors import TurngateError
from turngate.protocol.template import check_template, fill_template
from turngate.protocol.utils.clock import utc_date


def test_placeholders_are_filled_in_once():
    template = '{{user}} of {{ attributes.custom:tenant }} on {{date}}, as {"a": {"b": 1}}'
    filled = fill_template(
        check_template(template), "{{date}}", {"custom:tenant": r"{{user}}\1"}, utc_date(0)
    )
    assert filled == r'{{date}} of {{user}}\1 on 1970-01-01, as {"a": {"b": 1}}'


@pytest.mark.parametrize("typo", ["{{tenant}}", "{{User}}", "{{attributes.}}", "{{user}", "{{}}", "{{user"])
def test_an_unknown_placeholder_is_refused_by_name(typo):
    with pytest.raises(ValueError, match="unknown placeholder") as refusal:
        check_template("Hello {{user}}, " + typo)
    assert f"placeholder {typo} " in str(refusal.value)


@pytest.mark.parametrize(
    ("user", "attributes", "cause"),
    [
        ("ann", {}, "no attribute 'tenant'"),
        ("ann", {"tenant": ""}, "no attribute 'tenant'"),
        (None, {"tenant": "acme"}, "no owner"),
        ("ann\r\nX-Admin: 1", {"tenant": "acme"}, "control character"),
    ],
)
def test_a_missing_or_multiline_value_is_an_error(user, attributes, cause):
    with pytest.raises(TurngateError, match=cause):
        fill_template("{{user}} {{attributes.tenant}}", user, attributes, "")


@pytest.mark.parametrize(
    "given",
    [
        {f"k{number}": "v" for number in range(33)},
        *({"tenant": value} for value in (7, None, " ", "x" * 257, "a\nb", "a\x00", "\ud800")),
        *({key: "v"} for key in ("", "a b", "a\n", "k" * 129)),
    ],
)
def test_attributes_are_few_short_single_lines(given):
    with pytest.raises(TurngateError, match="attributes"):
        check_attributes(given)
