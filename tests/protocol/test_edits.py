import pytest
from msgspec import Raw

from turngate.protocol.edits import edited_arguments
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import encode

ID, NEXT_ID, ROUNDED = 7301948265510034177, 7301948265510034178, 7301948265510034000


@pytest.mark.parametrize(
    ("original", "posted", "edited"),
    [
        ({"id": ID, "n": 1}, {"n": 1.0, "id": ROUNDED}, None),
        ({"id": -(10**25) - 1}, {"id": -1e25}, None),
        ({"id": ID, "n": 1}, {"id": ROUNDED, "n": 2}, {"id": ID, "n": 2}),
        ({"ids": [1, ID]}, {"ids": [ROUNDED]}, {"ids": [ID]}),
        ({"ids": [ID, NEXT_ID]}, {"ids": [ROUNDED] * 2, "n": 2}, {"ids": [ID, NEXT_ID], "n": 2}),
        ({"id": ID}, {"id": NEXT_ID}, {"id": NEXT_ID}),
        ({"id": 10**400}, {"id": 1}, {"id": 1}),
        ({"n": 1}, {"n": True}, {"n": True}),
        ({"n": 1}, {}, {}),
    ],
)
def test_an_edit_changes_only_what_the_person_changed(original, posted, edited):
    assert edited_arguments(Raw(encode(original)), posted) == edited


def test_a_rounded_integer_that_could_be_either_of_two_is_refused():
    with pytest.raises(TurngateError, match="send the exact integer"):
        edited_arguments(Raw(encode({"ids": [ID, NEXT_ID]})), {"ids": [ROUNDED]})
