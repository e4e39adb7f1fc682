from hypothesis import given, settings
from hypothesis import strategies as st

from turngate.agent.checkpoints import HistoryCheckpoints
from turngate.protocol.conversation.messages import AssistantMessage, UserMessage
from turngate.protocol.jsonio import encode


def history_of(states):
    writer = HistoryCheckpoints("test", [])
    return [AssistantMessage([], writer.write(state)) for state in states]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from("ab"), st.lists(st.sampled_from([0, 1, True, [0, 1], {}])))))
def test_the_last_state_and_the_later_messages_are_read_back(states):
    read = HistoryCheckpoints("test", [*history_of(states), UserMessage("next")])
    assert encode(read.state) == encode(states[-1] if states else {})
    assert read.later == [UserMessage("next")]


def test_each_value_is_stored_once_even_if_old_ones_are_trimmed():
    values = [f"{number:01000}" for number in range(100)]
    states = [{"messages": values[max(0, end - 30) : end]} for end in range(1, 101)]
    assert len(encode(history_of(states))) < 1.2 * len(encode(values))


def test_another_frameworks_history_is_converted_whole():
    history = history_of([{"messages": [1]}])
    assert HistoryCheckpoints("other", history).later == history
