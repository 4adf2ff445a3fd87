"""What the scripted conversations share. Each has one snapshot."""

from langgraph_ctxgc import (
    Guards,
    Layers,
)
from tests.support.agents import call

CONVERSATIONS = {}
ALL_AGENT_TOOLS = ["recall", "query_results", "pin", "remember", "milestone", "tried", "allow_repeat"]
REFUNDS = Guards(side_effects=["refund"])
# A commit then folds all that it may, however short the conversation.
KEEP_NO_STEPS = Layers(recent=0, masked=0)
# The last three results outlive a commit, so these let the steps before them go.
LAST_THREE = [call("get_order", order=order) for order in "XYZ"]


def conversation(play):
    CONVERSATIONS[play.__name__] = play
    return play


def refund(order):
    return call("refund", order=order)
