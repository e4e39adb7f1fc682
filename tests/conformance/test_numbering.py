import re
from pathlib import Path


def test_each_behaviour_that_jan_pins_has_a_test():
    source = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    numbers = re.findall(r"^async def test_(\d\d)_", source, re.MULTILINE)
    assert sorted({int(number) for number in numbers}) == list(range(1, 58))
