"""Tell the user what an export of traces lacks. Services cut their exports short without saying so."""

from collections import Counter
from collections.abc import Iterator, Sequence

from langchain_core.messages import AIMessage

from langgraph_ctxgc.formats.json_records import JsonNode
from langgraph_ctxgc.replay.logs.conversation import NO_RESULT, Conversation
from langgraph_ctxgc.replay.logs.traces.services import Span

_LANGSMITH_RUNS = 1_000
"""`langsmith trace export` writes no more of one trace."""


def has_next_page(record: JsonNode) -> bool | None:
    """Whether a page of a service's API points to another. None if the record is no such page."""
    meta = record.get("meta", "cursors")
    if "totalPages" in meta:
        return (meta.get("page").count() or 0) < (meta.get("totalPages").count() or 0)
    if not any(isinstance(record.get(key).value, list) for key in ("data", "runs", "items", "traces")):
        return None
    return bool((meta.get("cursor", "next") or record.get("next_cursor", "next_page_token")).value)


def gaps_in(spans: Sequence[Span], conversations: Sequence[Conversation], pages: Sequence[bool]) -> Iterator[str]:
    """A sentence for each thing that makes the figures doubtful. `pages` says of each whether another follows."""
    if pages and all(pages):
        yield "The export is cut short: its last page points to another. Fetch pages until no cursor is left."
    runs = Counter(span.trace for span in spans if span.service == "LangSmith" and span.trace)
    if full := [trace for trace, count in runs.items() if count == _LANGSMITH_RUNS]:
        yield (
            f"Traces that are probably cut short: {len(full):,}, such as {full[0]}. They have exactly "
            f"{_LANGSMITH_RUNS:,} runs, where `langsmith trace export` stops. Export them with LangSmith's SDK."
        )
    if keys := sorted({key for span in spans for key in span.cut_metadata}):
        yield f"Langfuse has cut metadata short that replay reads. Export again with expandMetadata={','.join(keys)}."
    calls = [span.traced for span in spans if span.traced]
    for (name, role), count in sorted(Counter(pair for each in calls for pair in each.guessed_roles).items()):
        yield f"The role {name!r:.60} is unknown, and was read as {role!r} (model calls: {count:,}). Check that."
    if earlier := sum(len(conversation.inherited) for conversation in conversations):
        yield (
            f"Replies that are in a prompt but have no model call in the export: {earlier:,}. Unless they are examples "
            "or another agent's, export a longer period."
        )
    if unfinished := [each.name for each in conversations if _ends_in_mid_work(each)]:
        yield (
            f"Conversations that end at a tool call: {len(unfinished):,}, such as {unfinished[0]}. Unless the agent "
            "stopped there, the export is cut short."
        )
    if bare := sum(not each.schema_tokens and any(m.type == "tool" for m in each.messages) for each in conversations):
        yield f"Conversations whose tool schemas are not in the export: {bare:,}. Their prompts count too low."


def why_nothing_replays(spans: Sequence[Span]) -> str:
    """The cause and the cure, for spans among which no model call has both its prompt and its reply."""
    calls = [(span, span.traced) for span in spans if span.traced]
    if not calls:
        names = ", ".join(f"{name!r:.40}" for name, _ in Counter(span.name for span in spans).most_common(3))
        return (
            f"has no span that is marked as a model call in a way that replay knows (it has {len(spans):,}, such as "
            f"{names}). Export the model calls too, traced by LangSmith, Langfuse, MLflow, OpenInference, the AI SDK "
            "or OpenTelemetry's GenAI conventions"
        )
    if all(span.failed for span, _ in calls):
        return "holds only model calls that failed. Export a trace in which the model answered"
    if any(traced.cut_off for _, traced in calls):
        return (
            "holds model calls whose JSON is cut off. Raise the limit on the length of attributes, such as "
            "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, and trace again"
        )
    missing = "reply" if any(traced.prompt for _, traced in calls) else "prompt"
    return (
        f"holds no model call with a {missing} that replay can read as messages or text. Record the content of "
        "messages, and export the calls with their inputs and outputs"
    )


def _ends_in_mid_work(conversation: Conversation) -> bool:
    """Whether it ends at an unanswered tool call. A lone call does not count: it is usually structured output."""
    replies = sum(isinstance(message, AIMessage) for message in conversation.messages)
    return replies > 1 and conversation.messages[-1].text == NO_RESULT
