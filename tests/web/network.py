"""What stands between the browser and the gateway: a TCP relay to cut or mute, or an editor of frames."""

import asyncio
import json
import re
from contextlib import asynccontextmanager, contextmanager, suppress

PREFIX = "/behind/a/prefix"
REQUEST_LINE = re.compile(rb"([A-Z]+) (/\S*) HTTP/1\.1\r\n")


class Network:
    """Like a reverse proxy, it serves the gateway under a path prefix and nowhere else."""

    def __init__(self, gateway_port):
        self.url = None
        self.down = False
        """Refuse new connections."""
        self.deaf = False
        """Lose what the gateway sends."""
        self.paths = []
        self._gateway_port = gateway_port
        self._to_browser = set()
        self._gateway_notices = asyncio.Event()
        self._gateway_notices.set()

    @property
    def sockets_opened(self):
        return sum("/ws?" in path for path in self.paths)

    def cut(self, *, stay_down=False):
        self.down, self.deaf = stay_down, False
        for writer in self._to_browser:
            writer.transport.abort()

    @contextmanager
    def cut_unnoticed(self):
        """The gateway learns of the cut only when the block ends, so none of its deadlines starts before."""
        self._gateway_notices.clear()
        self.cut()
        try:
            yield
        finally:
            self._gateway_notices.set()

    async def _serve(self, from_browser, to_browser):
        async def outward():
            await _copy(from_browser, to_gateway, self._strip_prefix)
            await self._gateway_notices.wait()
            to_gateway.close()

        async def inward():
            await _copy(from_gateway, to_browser, lambda data: b"" if self.deaf else data)
            to_browser.close()

        self._to_browser.add(to_browser)
        try:
            if self.down:
                return
            with suppress(OSError):
                from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", self._gateway_port)
                await asyncio.gather(outward(), inward())
        finally:
            self._to_browser.discard(to_browser)
            to_browser.close()

    def _strip_prefix(self, data):
        if not (line := REQUEST_LINE.match(data)):
            return data
        path = line[2].decode()
        self.paths.append(path)
        inner = path.removeprefix(PREFIX) if path.startswith(PREFIX) else "/outside-the-prefix"
        return data[: line.start(2)] + inner.encode() + data[line.end(2) :]


async def _copy(reader, writer, change):
    with suppress(OSError):
        while (data := await reader.read(2**16)) and not writer.is_closing():
            writer.write(change(data))
            await writer.drain()


@asynccontextmanager
async def network_to(gateway_port):
    network = Network(gateway_port)
    async with await asyncio.start_server(network._serve, "127.0.0.1", 0) as server:
        network.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{PREFIX}"
        try:
            yield network
        finally:
            network.cut(stay_down=True)


async def edit_frames(context, edit):
    """Pages get `edit(frame)` for each frame that the gateway sends them, or nothing if that is false."""

    def edited(text):
        frames = json.loads(text)
        return json.dumps(list(filter(None, map(edit, frames if isinstance(frames, list) else [frames]))))

    def relay(page_side):
        page_side.connect_to_server().on_message(lambda text: page_side.send(edited(text)))

    await context.route_web_socket("**/ws?*", relay)
