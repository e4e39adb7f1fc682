"""The pages that have a session open: which of them may run a call, and what happens if none can. No I/O.

Pages are not stored. After a restart they reconnect and declare their tools again, and until then the
stored `Config.pages` stands for the last page.

The tab that sent a turn, or approved its call, has first pick: for a moment, no other tab may claim the call.
"""

from collections.abc import Hashable

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, decode
from turngate.protocol.limits import MAX_TOOLS
from turngate.protocol.log_events import ToolReleased
from turngate.protocol.tools import Answer, Tool
from turngate.sessions.machine.config import Config, PageTools
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import Call, OpenTurn, RequestKind
from turngate.sessions.machine.tools.page_offers import Page, choose_offers, fields_of, same_fields
from turngate.sessions.machine.tools.requests import Requests
from turngate.settings import Limits

MAX_PAGES = 64
"""Pages with tools, in one session."""
MAX_FIRST_PICK = 5.0
"""How long a call is kept for one tab, in seconds, unless half of `claim_grace` is less."""
MAX_TURN_TABS = 4
_NO_PAGE = "could not be run: it belongs to a page that the user no longer has open"


class Pages(Requests):
    def __init__(self, log: Outbox, limits: Limits) -> None:
        super().__init__(log, limits)
        self._pages: dict[Hashable, Page] = {}
        """By socket, the newest last."""
        self._last = Page("", {tool.name: tool for tool in log.config.pages.tools})
        self._loaded_at = log.now()
        self._left_at: dict[str, float] = {}
        """When each tab closed its page, for as long as it may still come back for its first pick."""
        self._shown: dict[str, Tool] = {}
        """The pages' tools as the model last saw each in this turn."""
        self._shown_before: dict[str, Tool] = {}
        """For those that have changed, the declaration that the model saw before."""
        self._held: list[Call] = []
        self._held_until: float | None = None
        """While a page loads, `_held` results wait until this time, so that the next round has its tools."""

    # From pages

    def page_declared(self, socket: Hashable, page: Page) -> None:
        """`SessionMachine.pages_changed` must follow, as it must after `page_left`."""
        others = sum(bool(each.tools) for key, each in self._pages.items() if key is not socket)
        if page.tools and others >= MAX_PAGES:
            raise TurngateError("quota", f"{MAX_PAGES} pages with tools already have this session open")
        if self._held_until is not None and socket not in self._pages:
            self._held_until = self._log.now()
        self._pages[socket] = page

    def page_left(self, socket: Hashable) -> bool:
        """Returns whether that socket was a page."""
        if (page := self._pages.pop(socket, None)) is None:
            return False
        now = self._log.now()
        self._left_at = {tab: at for tab, at in self._left_at.items() if at + self._pick_time > now}
        self._left_at[page.tab], self._last = now, page
        return True

    def page_acted(self, socket: Hashable | None, turn: OpenTurn) -> bool:
        """That socket has sent the turn, or decided on one of its calls. Returns whether it is a page."""
        if page := self._pages.get(socket):
            turn.tabs = list(dict.fromkeys([page.tab, *turn.tabs]))[:MAX_TURN_TABS]
        return page is not None

    def expect_page(self) -> None:
        """A tool is loading another page, so hold back results until that page declares its tools."""
        if self.open():
            self._held_until = self._log.now() + self._limits.claim_grace
            self._log.save_state()

    def check_page(self, request_id: str, socket: Hashable | None) -> None:
        """Refuse a page's claim if the call is not for it. A program that is not a page may always claim."""
        call, page = self._pending(request_id, "tool"), self._pages.get(socket)
        if page is None or call.claim is not None:
            return
        if not self._can_run(page, call):
            raise TurngateError("invalid_request", f"this page has no '{call.tool_name}' with that schema")
        if (pick := self._first_pick(call)) and pick[0] != page.tab:
            call.kept_for = pick
            self._log.save_state()
            raise TurngateError("claimed", "another tab has first pick of this call; wait for tool/released")

    # From the session

    def page_tools(self, config: Config) -> PageTools:
        """What the pages add to that configuration now."""
        tabs = self._state.turns[0].tabs if self._state.turns else []
        pages = list(reversed(self._pages.values())) or [self._last]
        pages.sort(key=lambda page: tabs.index(page.tab) if page.tab in tabs else len(tabs))
        return choose_offers(config, pages)

    def tools_to_load(self) -> list[Tool]:
        """A resumed turn asks for its calls again, so its runtime must know the closed pages' tools too."""
        offered = self._log.config.offered
        called = {call.tool_name: call.page_tool for call in self._state.calls if call.page_tool}
        if called.keys() <= {tool.name for tool in offered}:
            return offered
        return [*called.values(), *(tool for tool in offered if tool.name not in called)][:MAX_TOOLS]

    def tools_shown(self, *, first: bool = False) -> None:
        """The model is being given the tools that are offered now."""
        config = self._log.config
        if first:
            self._shown, self._shown_before = {}, {}
        for tool in config.tools if self._shown else ():
            self._shown.pop(tool.name, None)
        for tool in config.pages.tools:
            if (earlier := self._shown.get(tool.name, tool)) is not tool:
                self._shown_before[tool.name] = earlier
            self._shown[tool.name] = tool

    def review_pages(self) -> None:
        """Bring the open calls' deadlines in line with the pages, and act on those that have passed."""
        now = self._log.now()
        if self._held_until is not None and self._held_until <= now:
            self._send_held()
        for call in self.open():
            if call.kept_for and call.kept_for != self._first_pick(call):
                call.kept_for = None
                if call.claim is None:
                    self._log.event(ToolReleased(turn_id=self._turn_id, request_id=call.request_id or ""))
            if not self._lacks_a_page(call):
                call.fails_at = None
            elif call.fails_at is None:
                call.fails_at = call.lapses_at or now + self._limits.claim_grace
                self._log.save_state()
            elif call.fails_at <= now and call.claim is None:
                self._resolve(call, "timeout")
                self._finish(call, Answer(f"tool '{call.tool_name}' {_NO_PAGE}", True))

    def shift_page_deadlines(self, seconds: float) -> None:
        self._loaded_at += seconds
        self._left_at = {tab: at + seconds for tab, at in self._left_at.items()}
        self._held_until = self._held_until and self._held_until + seconds
        for call in self.open():
            call.opened_at += seconds
            call.fails_at = call.fails_at and call.fails_at + seconds
        self.review_pages()

    def _page_deadlines(self) -> list[float | None]:
        calls = self.open()
        return [
            self._held_until,
            *(call.fails_at for call in calls if call.claim is None),
            *(call.kept_for[1] for call in calls if call.kept_for),
        ]

    def _page_tool(self, call: Call) -> Tool | None:
        """The page's declaration for which the model wrote a call, or a newer form of it."""
        name = call.tool_name
        shown, before = self._shown.get(name), self._shown_before.get(name)
        # A round may begin just before its tools change, and then only the arguments tell which it saw.
        args = decode(call.args) if before else None
        if shown and before and isinstance(args, dict) and args.keys() & fields_of(before) - fields_of(shown):
            return before
        current = next((tool for tool in self._log.config.pages.tools if tool.name == name), None)
        return current if shown is None or (current and same_fields(current, shown)) else shown

    def _open(
        self, call: Call, kind: RequestKind, fields: JsonObject, wrapper: JsonObject | None = None
    ) -> None:
        call.fails_at = call.kept_for = None
        super()._open(call, kind, fields, wrapper)
        if self._lacks_a_page(call):
            call.fails_at = call.opened_at + self._limits.claim_grace

    def _send_result(self, call: Call) -> None:
        if self._held_until is None:
            super()._send_result(call)
        else:
            self._held.append(call)

    def _send_held(self) -> None:
        held, self._held, self._held_until = self._held, [], None
        for call in held:
            self._send_result(call)

    @property
    def _pick_time(self) -> float:
        return min(self._limits.claim_grace / 2, MAX_FIRST_PICK)

    def _can_run(self, page: Page, call: Call) -> bool:
        tool = self._tool(call)
        return tool is not None and page.can_run(tool, call.args)

    def _lacks_a_page(self, call: Call) -> bool:
        """Whether it is a call for pages, and none of those that are open can run it."""
        for_pages = call.page_tool is not None or call.tool_name in self._log.config.pages.handled
        if not (for_pages and call.kind == "tool" and self._pages):
            return False
        return not any(self._can_run(page, call) for page in self._pages.values())

    def _first_pick(self, call: Call) -> tuple[str, float] | None:
        """The tab for which the call is kept, and until when. One that has just left may be reloading."""
        for tab in self._state.turns[0].tabs:
            pages = [page for page in self._pages.values() if page.tab == tab]
            since = max(call.opened_at, self._loaded_at)
            if not pages:
                since = min(since, self._left_at.get(tab, self._loaded_at))
            until = since + self._pick_time
            if until > self._log.now() and (not pages or any(self._can_run(page, call) for page in pages)):
                return tab, until
        return None
