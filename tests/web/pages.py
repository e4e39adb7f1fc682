"""What the tests do in an application's page and in the console."""

import base64
import json

import pytest
from playwright.async_api import expect

from tests.support.waiting import until
from tests.web.chat_page import ChatPage, check_accessibility

KEY = "an/operator+key=="
"""Base64's own characters, some of which a WebSocket subprotocol cannot hold."""

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
PNG_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
DESKTOP = {"viewport": {"width": 1360, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
NARROW = PHONE | {"viewport": {"width": 320, "height": 640}}

own_profile = pytest.mark.parametrize("context", [DESKTOP], indirect=True, ids=["own profile"])
"""For a test that gives its `context` routes, a clock, scripts or permissions."""


class Tab:
    """A page of an application on its own origin. Scripts see `client`, `session`, `state` and `ran`.

    `ran(value)` records a run in `runs`, which outlives a reload.
    """

    def __init__(self, page, gateway_url):
        self.page = page
        self.gateway_url = gateway_url
        self.runs = []

    async def connect(self, options="", **data):
        """`options` is JavaScript, and `data` plain values. A reload connects with the same again."""
        defaults = json.dumps({"url": self.gateway_url, "token": KEY, **data})
        self._script = f"""
            window.client = await import("{self.gateway_url}/client.js");
            window.session = await client.connect({{...{defaults}, {options}}});
            session.subscribe((state) => (window.state = state));
            return session.id;"""
        self.id = await self.run(self._script)
        return self

    async def reload(self):
        await self.page.reload()
        assert await self.run(self._script) == self.id

    async def run(self, statements, argument=None):
        return await self.page.evaluate(f"async (argument) => {{ {statements} }}", argument)

    async def value(self, expression):
        return await self.run(f"return {expression}")

    async def until(self, expression):
        return await until(lambda: self.value(expression))

    async def refusal(self, expression):
        """The error with which a promise rejects."""
        fields = "({name: error.name, kind: error.kind, message: error.message})"
        return await self.value(f"({expression}).then(() => null, (error) => {fields})")

    async def send(self, text):
        return await self.run("return session.send(argument)", text)

    async def start(self, text):
        """Send without waiting; `ending()` waits."""
        await self.run("window.ending = session.send(argument).catch((error) => error.kind)", text)

    async def ending(self):
        return await self.value("ending")

    async def texts(self):
        return await self.value("state.messages.map((message) => message.text)")

    async def transcript(self):
        """The messages without their ids, which a reload may change."""
        return await self.value("state.messages.map(({id, ...message}) => message)")


class Console(ChatPage):
    def __init__(self, page):
        super().__init__(page)
        self.title = page.get_by_role("heading", level=1)
        self.connection = page.locator("#connection")
        self.problem = page.locator("#problem")
        self.rows = page.locator("#sessions a")

    @property
    def session_id(self):
        return self.page.url.rpartition("/sessions/")[2].partition("/")[0]

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def submit_key(self, key):
        await self.page.get_by_label("Key", exact=True).fill(key)
        await self.button("Sign in").click()

    async def sign_in(self, key=KEY):
        """The form goes once the gateway has accepted the key and the page has stored it."""
        await self.submit_key(key)
        await expect(self.page.locator("#sign-in")).to_be_hidden()

    async def open_signed_in(self, url):
        """Load the console in a tab that has signed in before, and so holds the key."""
        await self.page.add_init_script(f"""if (location.href === "{url}" && !sessionStorage.length)
            sessionStorage[`turngate.console.key ${{location.pathname}}`] = "{KEY}";""")
        await self.page.goto(url)

    async def refresh_list(self):
        """Spares the wait of up to five seconds for a session that was made elsewhere."""
        await self.page.locator("#search").dispatch_event("input")

    async def open(self, title):
        await self.page.get_by_role("navigation").get_by_role("link", name=title).click()
        await expect(self.title).to_have_text(title)
        await expect(self.box).to_be_visible()

    async def check(self, name):
        """axe-core finds nothing serious in the whole page, and nothing is wider than its place."""
        await check_accessibility(self.page, self.page.locator("html"), f"console-{name}")
        too_wide = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).map(({id}) => id)"
        assert await self.page.locator("html, .bar, .scroll, .scroller").evaluate_all(too_wide) == []

    async def check_both_looks(self, name):
        """Light on a desktop, and dark at 320 px."""
        size = self.page.viewport_size
        await self.check(name)
        await self.page.emulate_media(color_scheme="dark")
        await self.page.set_viewport_size(NARROW["viewport"])
        await self.check(f"{name}-narrow")
        await self.page.emulate_media(color_scheme="light")
        await self.page.set_viewport_size(size)

    async def pixel(self, x, y):
        read = "(canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
        return await self.page.locator("canvas").evaluate(read, [x, y])

    async def choose(self, action):
        await self.button("Session actions").click()
        await self.page.locator("#menu").get_by_role("button", name=action).click()
