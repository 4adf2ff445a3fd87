"""Find the conversations in a file, whatever its format and wrapping."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.formats.files import read_text
from langgraph_ctxgc.formats.json_records import JsonNode, parse_records, require_shallow
from langgraph_ctxgc.replay.logs import chat, coding_agents, openhands
from langgraph_ctxgc.replay.logs.content_blocks import text_of
from langgraph_ctxgc.replay.logs.conversation import Conversation, ConversationBuilder
from langgraph_ctxgc.replay.logs.overlaps import FoundConversation, without_copies
from langgraph_ctxgc.replay.logs.traces.gaps import gaps_in, has_next_page, why_nothing_replays
from langgraph_ctxgc.replay.logs.traces.services import service_of, spans_of
from langgraph_ctxgc.replay.logs.traces.threads import Traces, is_replayable


@dataclass(frozen=True)
class _Format:
    name: str
    recognises: Callable[[JsonNode], bool]
    read: Callable[[list[JsonNode], ConversationBuilder], None]


# From the most particular to the most general: one record that matches decides for its whole list.
_FORMATS = (
    _Format("Claude Code", coding_agents.is_claude_code, coding_agents.read_claude_code),
    _Format("ATIF", coding_agents.is_atif, coding_agents.read_atif),
    _Format("OpenHands V1", openhands.is_sdk_event, openhands.read_sdk_events),
    _Format("OpenHands", openhands.is_event, openhands.read),
    _Format("SWE-agent", coding_agents.is_swe_agent, coding_agents.read_swe_agent),
    _Format("LangChain", chat.is_langchain, chat.read),
    _Format("mini-swe-agent", coding_agents.is_mini_swe_agent, coding_agents.read_swe_agent),
    _Format("Anthropic", chat.is_anthropic, chat.read),
    _Format("OpenTelemetry", chat.is_opentelemetry, chat.read),
    _Format("Gemini", chat.is_gemini, chat.read),
    _Format("OpenAI", chat.is_message, chat.read),
)
_SAMPLE = 1_000
# Where an object holds several candidates, these are the conversation and the others are copies or settings.
_USUAL_FIELDS = ("messages", "history", "steps", "events", "traj", "values", "outputs")
_CHILD_SPANS = ("observations", "child_runs", "children", "runs", "data")
_IDENTITY = ("thread_id", "conversation_id", "session_id", "instance_id", "task_id", "trial")


class LogReader:
    """Reads logs into conversations, and counts what it leaves out."""

    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()
        self.caveats: list[str] = []
        """What makes the figures doubtful, once `traced` has run."""
        self._traces = Traces(self.skipped)
        self._pages: list[bool] = []

    def read(self, *paths: str | os.PathLike[str]) -> list[Conversation]:
        """The conversations in one log, which may be spread over files. Those of traces wait for `traced`."""
        records = [record for path in paths for record in parse_records(read_text(path), str(path))]
        name = str(paths[0]) if len(paths) == 1 else os.path.commonpath(paths)
        return self._conversations(records, name)

    def read_messages(
        self, messages: Sequence[object], name: str = "messages", times: Sequence[float | None] = ()
    ) -> list[Conversation]:
        """The conversations in a list of LangChain messages, or of parsed records in any format."""
        if not isinstance(messages, Sequence):
            raise InputError(f"{messages!r:.60} is no log. Give a path, or a list of messages.")
        values = [dict(message) if isinstance(message, BaseMessage) else message for message in messages]
        for value, time in zip(values, times, strict=False):
            if isinstance(value, dict):
                value["ts"] = time
        return self._conversations(require_shallow(JsonNode(values, name)).items(), name)

    def traced(self) -> list[Conversation]:
        """The conversations in all the traces that were read."""
        conversations = self._traces.conversations()
        self.caveats = list(gaps_in(self._traces.spans, conversations, self._pages))
        return conversations

    def _conversations(self, records: list[JsonNode], name: str) -> list[Conversation]:
        spans = list(spans_of(_span_records(records)))
        pages = [more for more in map(has_next_page, records) if more is not None]
        if spans or pages == [False]:  # The last page may be empty.
            self._pages += pages
        if any(map(is_replayable, spans)):
            self._traces.add(spans)
            return []
        found = without_copies(list(self._in_list(records, None, name, ())), self.skipped)
        if spans and not found:
            self._traces.add(spans)  # They may be the parents of model calls in other files.
            raise InputError(f"{name}: this {spans[0].service} export {why_nothing_replays(spans)}.")
        if not found and (stranger := next(_with_unknown_role(records), None)):
            raise stranger.error(
                f"the role {stranger.get('role').value!r:.60} is unknown. Rename it to system, user, assistant or tool"
            )
        if not found:
            formats = ", ".join(format.name for format in _FORMATS)
            cause = "no conversation with a model's reply was found" if records else "it is empty"
            raise InputError(f"{name}: {cause}. These are read: LangSmith, Langfuse, MLflow, LangGraph, {formats}.")
        if len(found) == 1:
            return found
        return [replace(conversation, name=f"{name}#{number}") for number, conversation in enumerate(found, 1)]

    def _in_list(
        self, records: list[JsonNode], holder: JsonNode | None, name: str, identity: tuple[str, ...]
    ) -> Iterator[FoundConversation]:
        if (format := _format_of(records)) is None:
            for record in _without_earlier_states(records):
                yield from self._inside(record, None, name, identity)
            return
        builder = ConversationBuilder(self.skipped)
        if holder and not any(chat.role_of(record) == "system" for record in records[:1]):
            builder.system(text_of(holder.get("system", "instructions", "system_prompt")))
        format.read(records, builder)
        conversation = builder.finish(name, format.name)
        if any(isinstance(message, AIMessage) for message in conversation.messages):
            yield FoundConversation(conversation, records[0], identity)

    def _inside(
        self, node: JsonNode, holder: JsonNode | None, name: str, identity: tuple[str, ...]
    ) -> Iterator[FoundConversation]:
        if isinstance(node.value, list):
            yield from self._in_list(node.items(), holder, name, identity)
            return
        holders = (node, node.get("checkpoint"), node.get("config").get("configurable"))
        identity += tuple(repr(each.value[key]) for each in holders for key in _IDENTITY if key in each)
        for key in _USUAL_FIELDS:
            if key in node and (found := list(self._inside(node.get(key), node, name, identity))):
                yield from found
                return
        for key, field in node.fields().items():
            if key not in _USUAL_FIELDS:
                yield from self._inside(field, node, name, identity)


def _format_of(records: list[JsonNode]) -> _Format | None:
    sample = [record for record in records[:_SAMPLE] if isinstance(record.value, dict)]
    return next((format for format in _FORMATS if any(map(format.recognises, sample))), None)


def _span_records(records: list[JsonNode]) -> Iterator[JsonNode]:
    """The records of a tracing service. Messages are not searched: a tool's result may quote a trace."""
    if _format_of([record for record in records[:20] if not service_of(record)]):
        return
    for record in records:
        if service_of(record):
            yield record
            inner = [record.get(key) for key in _CHILD_SPANS]
        else:
            inner = record.children()
        if nested := [node for node in inner if isinstance(node.value, dict | list)]:
            yield from _span_records(nested)


def _with_unknown_role(records: list[JsonNode]) -> Iterator[JsonNode]:
    for record in records:
        if isinstance(record.get("role").value, str) and "content" in record:
            yield from [] if chat.role_of(record) else [record]
        else:
            yield from _with_unknown_role(record.children())


def _without_earlier_states(records: list[JsonNode]) -> list[JsonNode]:
    """Keep only each thread's latest state, since a state history repeats the conversation at every step."""
    latest: dict[object, tuple[str, JsonNode]] = {}
    for index, record in enumerate(records):
        if not isinstance(record.value, dict | list):
            continue
        checkpoint = record.get("checkpoint") or record.get("config").get("configurable")
        id = checkpoint.get("checkpoint_id").keyword() if "values" in record else ""
        thread = checkpoint.get("thread_id").text() if id else index
        if thread not in latest or id > latest[thread][0]:
            latest[thread] = id, record
    return [record for _, record in latest.values()]
