"""Where a turn had got to when it lost its runtime, as far as only the log can tell."""

from turngate.protocol import events
from turngate.protocol.conversation.chat_form import from_chat
from turngate.protocol.conversation.messages import unanswered_calls
from turngate.protocol.conversation.reducer import TurnReducer
from turngate.protocol.log_events import Item
from turngate.protocol.turn_options import CutPoint
from turngate.sessions.log.archive import Archive, is_text
from turngate.sessions.machine import records
from turngate.sessions.machine.records import OpenTurn
from turngate.sessions.machine.turn_records import HistoryEdit


async def cut_point(archive: Archive, turn: OpenTurn, history_edits: int, seq: int) -> CutPoint:
    """The log must be stored up to `seq`."""
    reducer, announced = TurnReducer(turn.id), set()
    async for event in archive.events(turn.history_seq, seq):
        if isinstance(event, Item) and isinstance(event.event, events.ToolCall):
            announced.add(event.event.id)
        elif turn.answering and is_text(event):
            reducer.apply(event)
    # A runtime reports an answer and then its calls, and may have been lost in between.
    edit = await archive.record(records.numbered(records.HISTORY, history_edits - 1), HistoryEdit)
    last = edit.messages[-1:] if edit else []
    calls = unanswered_calls([from_chat(message) for message in last if message.get("tool_calls")])
    return CutPoint(
        text=reducer.text() if turn.answering else None,
        unannounced=[call.id for call in calls if call.id not in announced],
        subagents=list(turn.subagent_runs),
    )
