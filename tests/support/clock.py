"""A gateway whose wall clock the test sets, so that nothing falls due before the test is ready for it."""

from tests.support.gateway import Gateway

_OFFSET_FROM_A_FILE = """
import pathlib, time
time.time = lambda real=time.time: real() + float(pathlib.Path("offset").read_text())
"""


class ClockedGateway(Gateway):
    def __init__(self, folder, config=None, *, offset=0, prelude=None, **options):
        super().__init__(folder, config, prelude=_OFFSET_FROM_A_FILE + (prelude or ""), **options)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.set_clock(offset)

    def set_clock(self, offset):
        """From now on, its clock is that many seconds ahead of the real one."""
        (self.folder / "draft").write_text(str(offset))
        (self.folder / "draft").replace(self.folder / "offset")
