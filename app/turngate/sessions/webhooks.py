"""Turns a session's events into webhooks, which join the same commit. `turngate.webhooks` sends them."""

import asyncio
from collections.abc import Iterable, Sequence

from turngate.protocol import log_events
from turngate.protocol.ids import digest, new_id
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.utils.clock import iso
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import Call, State
from turngate.settings.tables.webhooks import Webhook, WebhookType
from turngate.store.base import WebhookRow


def receiver_key(receiver: Webhook) -> str:
    """What the store knows a receiver by. Its address may hold a secret."""
    return digest(receiver.url.get_secret_value())[:16]


class WebhookWriter:
    def __init__(self, receivers: Sequence[Webhook]) -> None:
        self._types = {receiver_key(receiver): receiver.events for receiver in receivers}
        self.queued = {key: asyncio.Event() for key in self._types}
        """Set for a receiver when this node has stored a webhook for it."""

    def add(self, log: Outbox, event: log_events.LogEvent) -> None:
        if (described := _describe(event, log.state)) is None:
            return
        (kind, details), config = described, log.config
        data = {
            "sessionId": event.session_id,
            "turnId": getattr(event, "turn_id", None),
            "seq": event.seq,
            "owner": config.owner,
            "agent": config.agent,
            "attributes": config.attributes,
        }
        body = encode({"type": kind, "timestamp": event.at, "data": data | details}).decode()
        log.save_state().webhooks += tuple(
            WebhookRow(new_id("msg"), receiver, config.owner, body)
            for receiver, types in self._types.items()
            if kind in types
        )

    def stored(self, webhooks: Iterable[WebhookRow]) -> None:
        for webhook in webhooks:
            self.queued[webhook.receiver].set()


def _describe(event: log_events.LogEvent, state: State) -> tuple[WebhookType, JsonObject] | None:
    """The event's webhook, if it has one. Every field that could quote the conversation is left out."""
    match event:
        case log_events.TurnCompleted():
            return "turn.completed", {
                "stopReason": event.stop_reason,
                "finishReason": event.finish_reason or None,
                "retryable": event.retryable,
                "model": event.model or None,
                "usage": event.usage,
            }
        case log_events.TurnRated():
            return "turn.rated", {"rating": event.rating}
        case log_events.SessionDeleted():
            return "session.deleted", {}
        case log_events.Item(event=item) if event.executor:
            if call := _approval(state, item.get("event", item)["request_id"]):
                return "approval.requested", _about(call) | {"expiresAt": iso(call.expires_at)}
        case log_events.RequestResolved(answer=answer) if call := _approval(state, event.request_id):
            ending = {"outcome": event.outcome, "decision": answer and answer.decision}
            return "approval.resolved", _about(call) | ending
    return None


def _approval(state: State, request_id: str) -> Call | None:
    call = state.open_call(request_id)
    return call if call and call.kind == "permission" else None


def _about(call: Call) -> JsonObject:
    return {"requestId": call.request_id, "toolName": call.reported_name}
