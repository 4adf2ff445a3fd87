"""Asks the helper model for a summary under fixed headings, and checks it."""

import re
from collections.abc import Sequence

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from langgraph_ctxgc.formats.unicode import encodable
from langgraph_ctxgc.helper.quoted_steps import QUOTING, Step, UnusableAnswerError, quoted_steps
from langgraph_ctxgc.tokens import count_tokens

SECTIONS = ("Goal", "Decisions", "Progress", "Failures", "Next steps")
_HEADING = re.compile(rf"^[#* ]{{0,8}}({'|'.join(SECTIONS)})\*{{0,2}}(?::\*{{0,2}}|$)", re.IGNORECASE | re.MULTILINE)
_INSTRUCTIONS = (
    "Summarise the steps so that the agent can go on without them. Use these five headings, each at the start of a "
    f"line and followed by a colon: {', '.join(SECTIONS)}. Keep names, paths, numbers and error messages exact, and "
    f"put the address of a step beside what comes from it. Say what is finished as finished. {QUOTING}"
)


def summarise(
    model: BaseChatModel, config: RunnableConfig, steps: Sequence[Step], keep: Sequence[str], max_tokens: int
) -> str:
    """A summary that is smaller than the steps, fits `max_tokens` and holds every string of `keep`."""
    limit = min(max_tokens, sum(count_tokens(text) for _, text in steps) - 1)
    request = f"{quoted_steps(steps)}\n\nWrite at most {limit // 2} words."
    if keep:
        request += " These must appear unchanged:\n" + encodable("\n".join(keep))
    answer = model.invoke([SystemMessage(_INSTRUCTIONS), HumanMessage(request)], config)
    endings = {str(answer.response_metadata.get(key)).lower() for key in ("finish_reason", "stop_reason")}
    if endings & {"length", "max_tokens"}:
        raise UnusableAnswerError("the summary was cut off")
    text = _structured(answer.text)
    lost = [item for item in keep if item not in text]
    if 2 * len(lost) > len(keep):
        raise UnusableAnswerError(f"the summary lost {len(lost)} of the {len(keep)} things it had to keep")
    if lost:  # Adding a few is cheaper than asking again.
        text += "\nAlso in use: " + ", ".join(lost)
    if count_tokens(text) > limit:
        raise UnusableAnswerError("the summary is too long")
    return text


def _structured(answer: str) -> str:
    _, *parts = _HEADING.split(answer)
    found = dict.fromkeys(SECTIONS, "")
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        found[heading.capitalize()] = f"{found[heading.capitalize()]}\n{body.strip()}".strip()
    if not found["Goal"] or not found["Progress"]:
        raise UnusableAnswerError("the summary states no goal or no progress")
    return "\n".join(f"{heading}: {body}" for heading, body in found.items() if body)
