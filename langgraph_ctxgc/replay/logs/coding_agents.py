"""Read the logs of SWE-agent, mini-swe-agent and Claude Code, and the interchange format ATIF."""

import re
from dataclasses import replace

from langgraph_ctxgc.formats.json_records import JsonNode
from langgraph_ctxgc.replay.logs import chat
from langgraph_ctxgc.replay.logs.content_blocks import text_of
from langgraph_ctxgc.replay.logs.conversation import ConversationBuilder

_COMMAND_MARKS = (
    (re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n"), "\n```"),
    (re.compile("<mswea_bash_command>"), "</mswea_bash_command>"),
)
_JSON_EXIT_CODE = re.compile(r'\s*\{\s*"returncode": *(-?\d+)')
_EXIT_CODE = re.compile(r"\s*<returncode>(-?\d+)</returncode>")


def is_swe_agent(record: JsonNode) -> bool:
    return chat.is_message(record) and "agent" in record and ("message_type" in record or "thought" in record)


def is_mini_swe_agent(record: JsonNode) -> bool:
    closing = record.get("role").keyword() == "exit" and "extra" in record
    from_outside = chat.role_of(record) in ("user", "tool") or "call_id" in record
    tagged = from_outside and _EXIT_CODE.match(text_of(record.get("content", "output")))
    return closing or bool(tagged) or (from_outside and "returncode" in record.get("extra"))


def read_swe_agent(records: list[JsonNode], builder: ConversationBuilder) -> None:
    """Read chat messages in which a command may be written as text, with its output as the next user message."""
    pending = ""
    for index, record in enumerate(records):
        if record.get("role").keyword() == "exit":  # mini-swe-agent's closing note, which no model saw
            continue
        is_response = record.get("object").keyword() == "response"  # a whole response of the Responses API
        for message in chat.messages_in(record.get("output").items() if is_response else [record]):
            time, failed = chat.time_of(record), _has_failed(record, message.text)
            if message.role == "assistant" and not message.calls and (action := _action(record, message.text)):
                pending = f"call_{index}"
                builder.reply(action[0], time)
                builder.call(pending, "bash", {"command": action[1]})
                continue
            if pending and message.role in ("user", "tool"):
                builder.result(pending, message.text, record, failed=failed, time=time)
            else:
                builder.add(replace(message, time=time, failed=message.failed or failed), key=str(index))
            pending = ""


def _has_failed(record: JsonNode, output: str) -> bool:
    stated = _EXIT_CODE.match(output) or _JSON_EXIT_CODE.match(output)
    code = record.get("extra").get("returncode").text() or (stated[1] if stated else "0")
    return code.removesuffix(".0") != "0"


def _action(record: JsonNode, text: str) -> tuple[str, str] | None:
    """Split a reply into its prose and its command. None if it has no command or several: then nothing ran."""
    if command := record.get("action").text().strip():
        return record.get("thought").text().strip(), command
    for opening, closing in _COMMAND_MARKS:
        before, *blocks = opening.split(text)
        if len(blocks) == 1 and closing in blocks[0]:
            command, _, after = blocks[0].partition(closing)
            return (before + after).strip(), command.strip()
    return None


def is_claude_code(record: JsonNode) -> bool:
    return record.get("type").keyword() in ("user", "assistant") and "role" in record.get("message")


def read_claude_code(records: list[JsonNode], builder: ConversationBuilder) -> None:
    """Read a session file, which has a record for each content block among many bookkeeping records."""
    # A sub-agent's entries are another conversation, unless the file holds nothing else.
    if any("role" in record.get("message") and not _of_subagent(record) for record in records):
        if theirs := sum("role" in record.get("message") for record in filter(_of_subagent, records)):
            builder.skipped["messages of sub-agents"] += theirs
        records = [record for record in records if not _of_subagent(record)]
    queued, seen = _queued_messages(records), set()
    for index, entry in enumerate(records):
        message, uuid = entry.get("message"), entry.get("uuid").text()
        if (index not in queued and "role" not in message) or uuid in seen:
            continue
        if uuid:
            seen.add(uuid)
        if index in queued:
            builder.user(queued[index], entry.get("timestamp").time())
        elif entry.get("isCompactSummary").is_true():  # The history that it replaced is replayed whole.
            builder.skipped["summaries of the history"] += 1
        elif message.get("model").value != "<synthetic>":
            for parsed in chat.parse_message(message, entry.get("timestamp").time()):
                builder.add(parsed, message.get("id").text())


def _queued_messages(records: list[JsonNode]) -> dict[int, str]:
    """Messages that the user queued and the model received in mid-turn, by the index of the record that sent them.

    One that waited until the turn ended is logged as an ordinary message, and one that was taken back is not sent.
    """
    attachments = {index: record.get("attachment") for index, record in enumerate(records)}
    attached = {
        index: text_of(attachment.get("prompt"))
        for index, attachment in attachments.items()
        if attachment.get("type").keyword() == "queued_command"
    }
    if attached:
        return attached
    # Versions that write no such attachment show only that the message was removed from the queue.
    removed: dict[int, str] = {}
    queue: list[str] = []
    for index, record in enumerate(records):
        operation = record.get("operation").keyword() if record.get("type").keyword() == "queue-operation" else ""
        text = text_of(record.get("content")) if operation else ""
        if operation == "enqueue":
            queue.append(text)
        elif operation == "popall":
            queue.clear()
        elif operation in ("dequeue", "remove") and queue:
            text = queue.pop(queue.index(text) if text in queue else 0)
            if operation == "remove":
                removed[index] = text
        elif removed and record.get("type").keyword() == "user":  # It was logged as a message after all.
            said = text_of(record.get("message").get("content"))
            removed = {at: text for at, text in removed.items() if text != said}
        elif record.get("type").keyword() == "assistant":
            attached |= removed
            removed = {}
    return attached | removed


def _of_subagent(entry: JsonNode) -> bool:
    return entry.get("isSidechain").is_true() or bool(entry.get("parent_tool_use_id"))


def is_atif(record: JsonNode) -> bool:
    return "step_id" in record and "source" in record


def read_atif(records: list[JsonNode], builder: ConversationBuilder) -> None:
    for step in records:
        source, text, time = step.get("source").keyword(), text_of(step.get("message")), step.get("timestamp").time()
        if source == "system":
            builder.system(text, time)
        elif source == "user":
            builder.user(text, time)
        elif source == "agent":
            builder.reply(text, time)
        else:
            raise step.error("expected an ATIF step whose source is system, user or agent. Mend or remove it")
        calls = step.get("tool_calls").items() if source == "agent" else []
        for call in calls:
            builder.call(call.get("tool_call_id").text(), call.get("function_name").text(), call.get("arguments").value)
        for index, result in enumerate(step.get("observation").get("results").items()):
            id, output = result.get("source_call_id").text(), text_of(result.get("content"))
            if id or index < len(calls):
                builder.result(id, output, result)
            else:  # An observation that no call caused reaches the model as the user's turn.
                builder.user(output)
