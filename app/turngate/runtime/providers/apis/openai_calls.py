"""Puts the tool calls of a chat completion together from their deltas."""

import msgspec

from turngate.protocol.jsonio import JsonObject, encode
from turngate.runtime.providers.response import DraftCall, ResponseBuilder, storable


class _Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: str | JsonObject | None = None


class CallDelta(msgspec.Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: JsonObject | None = None


class CallAssembler:
    """Tells calls apart although servers leave out or repeat their `index` and `id`."""

    def __init__(self, response: ResponseBuilder) -> None:
        self._response = response
        self._seen: list[tuple[int | None, str | None, DraftCall]] = []
        self._named_again: DraftCall | None = None
        self._half_named: tuple[DraftCall, str] | None = None
        """A call whose name so far is only the beginning of an offered tool's."""

    def add(self, delta: CallDelta) -> None:
        function = delta.function or _Function()
        name, given = function.name, function.arguments
        fragment = encode(given).decode() if isinstance(given, dict) else given or ""
        call = self._continued(delta, name)
        if call and fragment:
            if _opens_second_object(call, fragment):
                repeats_name = name or self._named_again is call
                if "".join(call.arguments.split()) == "{}" and (delta.id or not repeats_name):
                    call.fragments.clear()  # The empty object only stood in for the arguments.
                elif repeats_name:
                    name, call = call.name, None
                elif fragment in ("{}", call.arguments):
                    return
            self._named_again = None
        elif call and name and call.name:
            self._named_again = call
        if call is None:
            if not (name or fragment or delta.id):
                return
            self.flush()
            call = self._response.add_call(delta.id)
            self._seen.append((delta.index, delta.id, call))
        if name and not call.name:
            self._add_to_name(call, name)
        if fragment == "{}" and not call.fragments:
            call.fragments.append(fragment)  # It is not shown, since the real arguments may follow.
        elif fragment:
            self.flush()
            self._response.add_arguments(call, fragment)
        if delta.extra_content:
            call.provider_data = {"extra_content": storable(delta.extra_content)}

    def flush(self) -> None:
        if self._half_named:
            self._response.name_call(*self._half_named)
            self._half_named = None

    def _add_to_name(self, call: DraftCall, piece: str) -> None:
        if self._half_named and self._half_named[0] is not call:
            self.flush()
        before = self._half_named[1] if self._half_named else ""
        offered = self._response.tool_names
        name = piece if piece == before else before + piece
        self._half_named = call, name
        if name in offered or not any(each.startswith(name) for each in offered):
            self.flush()

    def _continued(self, delta: CallDelta, name: str | None) -> DraftCall | None:
        candidates = [(id_, call) for index, id_, call in self._seen if delta.index in (None, index)]
        if not candidates:
            return None
        same_id = [entry for entry in candidates if delta.id and entry[0] == delta.id]
        given_id, call = (same_id or candidates)[-1]
        other_id = bool(delta.id and given_id and not same_id)
        if name and call.name and (other_id or self._response.offered_name(name) != call.name):
            return None
        return call


def _opens_second_object(call: DraftCall, fragment: str) -> bool:
    if not (fragment.lstrip().startswith("{") and "}" in "".join(call.fragments[-2:])):
        return False
    try:
        msgspec.json.decode(call.arguments, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
