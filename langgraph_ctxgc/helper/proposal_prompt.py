"""Asks the helper model which steps to prune, mask or fold, and parses its answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from langgraph_ctxgc.helper.quoted_steps import QUOTING, Step, UnusableAnswerError, quoted_steps

Action = Literal["prune", "mask", "fold"]

_LINE = re.compile(r"^[-*` ]{0,8}(prune|mask|fold) +([a-z]\w++)`?(?!\.\d)[: -]{0,4}(.{0,200})", re.I | re.MULTILINE)
_INSTRUCTIONS = (
    "Say which steps the agent no longer needs in full for its goal. Write one line for each, as `ACTION ADDRESS: "
    "reason`. The actions are prune (the results are worthless), mask (the results can be fetched again if needed) and "
    f"fold (a line about the step is enough). Leave out steps that are still in use. If all are, write NONE. {QUOTING}"
)


@dataclass(frozen=True)
class Proposal:
    action: Action
    address: str
    reason: str


def propose(model: BaseChatModel, config: RunnableConfig, steps: Sequence[Step], goal: str) -> list[Proposal]:
    """At most one proposal for each of these steps, and none for any other address."""
    answer = model.invoke([SystemMessage(_INSTRUCTIONS), HumanMessage(quoted_steps([("goal", goal), *steps]))], config)
    lines = _LINE.findall(answer.text)
    if not lines and "NONE" not in answer.text.upper():
        raise UnusableAnswerError("the answer proposes no edit in the form asked for")
    found = {address: Proposal(cast(Action, action.lower()), address, why.strip()) for action, address, why in lines}
    return [found[address] for address, _ in steps if address in found]
