"""Read OpenHands' event logs: those of its SDK (V1), and the actions and observations of V0."""

from langgraph_ctxgc.formats.json_records import JsonNode
from langgraph_ctxgc.replay.logs import chat
from langgraph_ctxgc.replay.logs.content_blocks import text_of
from langgraph_ctxgc.replay.logs.conversation import ConversationBuilder

# Actions of the framework, not of the model.
_BOOKKEEPING = {"recall", "change_agent_state", "condensation", "null"}


def is_sdk_event(record: JsonNode) -> bool:
    return "source" in record and record.get("kind").keyword() in ("messageevent", "actionevent", "systempromptevent")


def read_sdk_events(records: list[JsonNode], builder: ConversationBuilder) -> None:
    """Read V1 events, and skip the kinds that the model never sees."""
    for event in records:
        kind, time = event.get("kind").keyword(), event.get("timestamp").time()
        extension = text_of(event.get("extended_content"))
        if kind == "systempromptevent":
            builder.system(_joined(text_of(event.get("system_prompt")), text_of(event.get("dynamic_context"))), time)
        elif kind == "messageevent":
            text = _joined(text_of(event.get("llm_message").get("content")), extension)
            (builder.reply if chat.role_of(event.get("llm_message")) == "assistant" else builder.user)(text, time)
        elif kind == "actionevent":  # Parallel calls are separate events that name one response.
            builder.reply(text_of(event.get("thought")), time, event.get("llm_response_id").text())
            call = chat.tool_call(event.get("tool_call"))
            builder.call(event.get("tool_call_id").text() or call.id, call.name, call.arguments)
        elif kind in ("observationevent", "agenterrorevent", "userrejectobservation"):
            seen = event.get("observation")
            text = text_of(seen.get("content", "output") or event.get("error", "rejection_reason") or seen)
            code = seen.get("exit_code") or seen.get("metadata").get("exit_code")
            failed = not seen or seen.get("is_error").is_true() or _is_failure(code)
            # A terminal frames its output, as with the exit code.
            prefix, suffix = (seen.get("metadata").get(key).text() for key in ("prefix", "suffix"))
            text = _joined(prefix + text + suffix, extension)
            builder.result(event.get("tool_call_id").text(), text, event, failed=failed, time=time)
        elif kind in ("condensation", "condensationsummaryevent"):  # The history is replayed whole.
            builder.skipped["summaries of the history"] += 1


def _joined(*texts: str) -> str:
    return "\n".join(filter(None, texts))


def _is_failure(exit_code: JsonNode) -> bool:
    return exit_code.text().removesuffix(".0") not in ("", "0", "-1")  # -1: still running


def is_event(record: JsonNode) -> bool:
    return "source" in record and bool(record.get("action", "observation").keyword())


def read(records: list[JsonNode], builder: ConversationBuilder) -> None:
    calls: dict[str, str] = {}  # an action's event id: its call id
    for event in records:
        if event.get("action"):
            _add_action(event, builder, calls)
        elif event.get("observation"):
            _add_observation(event, builder, calls)
        else:
            raise event.error("expected an OpenHands action or observation. Mend or remove it")


def _add_action(event: JsonNode, builder: ConversationBuilder, calls: dict[str, str]) -> None:
    action, args, time = event.get("action").keyword(), event.get("args"), event.get("timestamp").time()
    said = text_of(args.get("content") or event.get("message"))
    if action == "system":
        builder.system(said, time)
    elif event.get("source").keyword() != "agent":
        builder.user(said if action == "message" else "", time)
    elif action == "message":
        builder.reply(said, time)
    elif action == "finish":
        builder.reply(text_of(args.get("final_thought")) or text_of(args.get("thought")) or said, time)
    elif action not in _BOOKKEEPING:
        metadata = event.get("tool_call_metadata")
        response = metadata.get("model_response")
        id = calls[event.get("id").text()] = metadata.get("tool_call_id").text() or f"call_{len(calls)}"
        # Parallel calls are separate events that quote one response.
        parallel = metadata.get("total_calls_in_response").value not in (None, 1)
        builder.reply(text_of(args.get("thought")), time, response.get("id").text() if parallel else "")
        builder.call(id, metadata.get("function_name").text() or action, _arguments(response, id, args))


def _arguments(response: JsonNode, id: str, args: JsonNode) -> object:
    """A call's arguments as the model wrote them if the log has that, and else the action's."""
    for choice in response.get("choices").items():
        for call in choice.get("message").get("tool_calls").items():
            if call.get("id").value == id:
                return call.get("function").get("arguments").value
    return {key: field.value for key, field in args.fields().items() if field and key != "thought"}


def _add_observation(event: JsonNode, builder: ConversationBuilder, calls: dict[str, str]) -> None:
    id = event.get("tool_call_metadata").get("tool_call_id").text() or calls.get(event.get("cause").text(), "")
    text, time, extras = text_of(event.get("content")), event.get("timestamp").time(), event.get("extras")
    is_error = event.get("observation").keyword() == "error"
    if builder.awaits(id):
        code = extras.get("metadata").get("exit_code") or extras.get("exit_code")
        failed = is_error or _is_failure(code)
        builder.result(id, text, event, failed=failed, time=time)
    elif is_error:
        builder.user(text, time)
