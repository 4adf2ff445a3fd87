"""Which results guide the task rather than inform it: loaded instructions, and what a person answered."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from langgraph_ctxgc.formats.exact_json import parse_exact
from langgraph_ctxgc.formats.unicode import byte_size
from langgraph_ctxgc.formats.values import strings_in
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.history.objects import RECALL_TOOL, Exchange, HeapObject
from langgraph_ctxgc.history.turns import asks, is_reply

_REQUESTS_UNTIL_A_SKILL_LAPSES, _SHORTEST_REQUEST = 3, 25
_MOST_OBJECTS = 2_000
_LONGEST_ANSWER, _SHORTEST_PROSE = 400, 80

_SKILL_TOOLS = frozenset(["skill", "playbook", "runbook", "sop", "microagent"])
_GUIDE_TOOLS = frozenset(
    ["skills", "procedure", "protocol", "policy", "policies", "handbook", "guide", "guidance", "checklist", "prompt"]
)
_RULES_TOOLS = frozenset(["instructions", "instruction", "rules", "guidelines", "conventions", "styleguide"])
_SKILL_FILE = re.compile(
    r"(?i)\bSKILL\.md\b|\bskills?://|\b(?:skills|microagents|playbooks|runbooks|sops)[/\\][\w./\\-]*\.(?:md|txt)\b"
    r"|\.prompt\.md\b|\.claude/commands/"
)
_FRONT_MATTER = re.compile(r"---\s+(?:\d+\W+)?name: .{1,200}?\sdescription: ", re.DOTALL)
_RULES_FILE = re.compile(
    r"(?i)(?<![a-z])(?:(?<!docs/)(?:AGENTS?|CLAUDE|GEMINI|QWEN)|CONVENTIONS|CONTRIBUTING|GUIDELINES|INSTRUCTIONS"
    r"|RULES|STANDARDS|STYLE(?:[_-]?GUIDE)?)(?:\.\w+)?\.(?:md|txt|rst)\b"
    r"|(?<!\w)\.(?:(?:cursor|windsurf|cline|roo)?rules|goosehints)\b|\.mdc\b|\b(?:rules|steering)[/\\][\w./\\-]*\.md\b"
)
_PHRASE = re.compile(r'(?<=\s)"[^"\s]* [^"]*(?:"|$)')
_DOCUMENT = (".md", ".txt", ".rst")
_FOLLOW = re.compile(
    r"(?i)follow|according to|stick to|as described|instructions|rules|guidelines|befolge|halte dich|suis|sigue|siga"
    r"|следуй|按照|遵循|従|따라"
)
_ORDER = re.compile(
    r"(?i)\b(?:always|never|must|do not|don't|make sure|avoid|immer|niemals|nie|toujours|jamais|siempre|nunca|sempre"
    r"|всегда|никогда)\b|必须|不要|不得|禁止|务必|必ず|ないで|반드시"
)

_ASKS = frozenset(["ask", "request", "prompt", "wait", "await", "consult", "escalate"])
_PERSON = frozenset(["user", "human", "operator", "customer", "owner", "manager", "supervisor", "reviewer"])
_SPEECH = frozenset(
    ["input", "approval", "confirmation", "permission", "consent", "choice", "decision", "reply", "assistance"]
)
_ASKING_TOOLS = frozenset(["clarify", "clarification", "elicit", "interrupt", "askuser", "askuserquestion", "hitl"])
_LOOKUPS = frozenset(["search", "query", "lookup", "find", "kb", "faq", "docs", "wiki", "web", "sql", "translate"])
_PERSON_SPOKE = re.compile(
    r"(?i)\W*(?:the )?(?:user|human)(?: has|'s)? (?:answer|approved|rejected|declined|denied|confirmed|selected"
    r"|said|chose|replied|respon[ds]|doesn't want(?s:.{0,400}) said)"
)


def is_a_persons_answer(exchange: Exchange) -> bool:
    """By the tool's name, or by how the result opens. `get_user` looks up a record; `get_user_input` does not."""
    words = exchange.action.verbs
    return bool(
        (words & _ASKS and words & (_PERSON | _SPEECH | {"followup", "feedback"}) and not words & {"data", "status"})
        or (words & {"user", "human"} and words & _SPEECH)
        or ("human" in words and words & {"review", "feedback", "help"})
        or words & _ASKING_TOOLS
        or words in ({"ask"}, {"human"}, {"question"}, {"confirm"})
        or ((not exchange.action.paths or not exchange.succeeded) and _PERSON_SPOKE.match(exchange.result.text))
    )


def may_be_a_persons_answer(exchange: Exchange) -> bool:
    """A question and a short answer, through a tool of any name."""
    action = exchange.action
    if action.kind != "other" or action.verbs & _LOOKUPS or exchange.tool == RECALL_TOOL or exchange.refused:
        return False
    return len(exchange.result.text) <= _LONGEST_ANSWER and any(map(asks, strings_in(exchange.args)))


def loaded_instructions(heap: Heap, objects: Sequence[HeapObject]) -> Iterator[Exchange]:
    """The latest loading of each, newest first. A project's rules stay; a skill lapses when the user has moved on."""
    recent = heap.objects[-_MOST_OBJECTS:]
    # To answer the agent's question, or to put in a word while it works, is not to move on.
    requests = [
        item
        for before, item in pairwise(recent)
        if item.kind == "user" and byte_size(item.text) >= _SHORTEST_REQUEST and _closes_a_task(before)
    ][-_REQUESTS_UNTIL_A_SKILL_LAPSES:]
    lapsed_before = requests[0].index if len(requests) == _REQUESTS_UNTIL_A_SKILL_LAPSES else -1
    said = (item.text for item in recent if item.kind == "user" and item.index >= lapsed_before)
    orders = "\n".join(line for text in said for line in text[:4_000].splitlines() if _FOLLOW.search(line))
    loaded: set[str] = set()
    for item in reversed(objects):
        for exchange in reversed(item.exchanges):
            kind, marks = _kind_of_instructions(exchange, orders), [exchange.action.key, exchange.result.text]
            if (kind == "rules" or (kind and item.index > lapsed_before)) and loaded.isdisjoint(marks):
                loaded.update(marks)
                yield exchange


def _closes_a_task(item: HeapObject) -> bool:
    return is_reply(item) and not asks(item.text)


def _kind_of_instructions(exchange: Exchange, orders: str) -> Literal["rules", "skill", ""]:
    """`orders` are the lines in which the user tells the agent to follow something."""
    action, text = exchange.action, exchange.result.text
    if action.changed or action.kind in ("search", "plan", "write", "edit") or not exchange.succeeded:
        return ""
    if action.verbs & {"list", "create", "add", "update", "delete", "set"} or text.startswith("diff --git"):
        return ""
    # A sub-agent's brief or a commit message may name a file, but the result is not that file.
    named = " ".join([*action.paths, _PHRASE.sub("", action.summary) if action.kind == "run" else ""])
    named += " " + " ".join(value for value in strings_in(exchange.args) if len(value) < 300 and " " not in value)
    if _RULES_FILE.search(named) or (action.verbs & _RULES_TOOLS and _is_writing(text)):
        return "rules"
    documents = [posixpath.basename(path) for path in action.paths if path.endswith(_DOCUMENT)]
    is_local = (
        documents or (action.only_looks and action.kind == "other" and "://" not in named) or "load" in action.verbs
    )
    is_skill = (
        action.verbs & _SKILL_TOOLS
        or _SKILL_FILE.search(named)
        or (action.verbs & _GUIDE_TOOLS and _is_writing(text))
        or _FRONT_MATTER.search(text[:400])
        or any(name in orders for name in documents)
        or (is_local and _gives_orders(text))
    )
    return "skill" if is_skill else ""


def _is_writing(text: str) -> bool:
    """As against records, such as a firewall's rules or an insurance policy's fields."""
    value = parse_exact(text)
    if value is None:
        return True
    sentences = [part for part in strings_in(value) if part.count(" ") >= 4]
    return sum(map(len, sentences)) >= max(len(text) // 2, _SHORTEST_PROSE)


def _gives_orders(text: str) -> bool:
    lines = [line for line in text[:6_000].splitlines() if byte_size(line) > 20]
    return sum(bool(_ORDER.search(line)) for line in lines) >= max(3, len(lines) * 0.3)
