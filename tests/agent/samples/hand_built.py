"""A graph with no model and no middleware, a state of its own, and an interrupt."""

import operator
from typing import Annotated

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


class State(MessagesState):
    turns: Annotated[int, operator.add]


def count(state):
    return {"turns": 1}


def answer(state):
    said = state["messages"][-1].text
    sure = interrupt({"question": "Sure?"}) if said == "ask" else None
    return {"messages": [("assistant", f"turn {state['turns']}, {len(state['messages'])} messages, {sure}")]}


agent = StateGraph(State).add_sequence([count, answer]).add_edge(START, "count").compile()
