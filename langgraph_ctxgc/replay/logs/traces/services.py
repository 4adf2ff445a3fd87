"""Read the records that LangSmith, Langfuse, MLflow and OpenTelemetry export into one `Span` type."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from langgraph_ctxgc.formats.json_records import JsonNode, parse_if_json
from langgraph_ctxgc.replay.logs.traces.payloads import Payloads, TracedCall, first_text, traced_call

_THREAD = ("thread_id", "session_id", "conversation_id", "gen_ai.conversation.id", "session.id", "langfuse.session.id")
_OBSERVATIONS = {"generation", "span", "event", "agent", "tool", "chain", "retriever", "evaluator", "embedding"}
_METADATA_PREFIXES = re.compile(r"^(langfuse\.observation|langsmith)\.metadata\.")
# Langfuse's API returns this much of a metadata value, unless it is asked for more.
_LANGFUSE_VALUE = 200
_READ_METADATA = re.compile(r"tools|langgraph_checkpoint_ns|attributes(\.(gen_ai|llm|ai|model_request_parameters).*)?")
_KINDS = {
    **dict.fromkeys(("llm", "generation", "chat", "chat_model", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
}


@dataclass(frozen=True)
class Span:
    service: str
    file: str
    trace: str
    id: str
    parent: str = ""
    kind: str = ""
    """One of model, tool and agent, or nothing."""
    name: str = ""
    start: float | None = None
    thread: str = ""
    namespace: str = ""
    """LangGraph's path to the node that ran."""
    failed: bool = False
    traced: TracedCall | None = None
    """The prompt and the reply, if the span is a model call."""
    cut_metadata: tuple[str, ...] = ()
    """The keys whose values the service cut short."""


class _Record:
    """The records of one span, read as one. A span may be logged at its start and its end, or in brief and in full."""

    def __init__(self, nodes: Sequence[JsonNode]) -> None:
        self._nodes = nodes

    def get(self, *keys: str) -> JsonNode:
        found = [node.get(*keys).decoded() for node in reversed(self._nodes)]
        return next((node for node in found if node.value not in (None, "", {}, [])), found[0])


def service_of(record: JsonNode) -> str:
    """The service that writes records like this one, or nothing."""
    if not isinstance(record.value, dict) or "role" in record:
        return ""
    if record.get("id", "run_id") and ("run_type" in record or "dotted_order" in record or "parent_run_id" in record):
        return "LangSmith"
    if record.get("operation").keyword() == "patch" and "id" in record:
        return "LangSmith"
    is_observation = record.get("type").keyword() in _OBSERVATIONS
    if is_observation and record.get("id") and record.get("traceId", "trace_id", "startTime"):
        return "Langfuse"
    if record.get("id") and "observations" in record and ("sessionId" in record or "session_id" in record):
        return "Langfuse"  # the trace itself
    if "spans" in record.get("data") and record.get("info").get("trace_id", "request_id"):
        return "MLflow"  # the trace itself
    has_id = record.get("spanId", "span_id") or record.get("context").get("span_id")
    if not (has_id and "attributes" in record):
        return ""
    return "MLflow" if "mlflow.spanType" in _attributes(record.get("attributes")) else "OpenTelemetry"


def spans_of(records: Iterable[JsonNode]) -> Iterator[Span]:
    """Each span once, from records that `service_of` knows."""
    copies: dict[tuple[str, str], list[JsonNode]] = {}
    for record in records:
        id = record.get("id", "run_id", "spanId", "span_id") or record.get("context").get("span_id")
        service = service_of(record)
        id = id or record.get("info").get("trace_id", "request_id")
        trace = record.get("traceId", "trace_id").text() if service != "LangSmith" else ""
        copies.setdefault((service, f"{trace}\n{id.text()}"), []).append(record)
    for (service, key), nodes in copies.items():
        yield _READERS[service](_Record(nodes), Span(service, nodes[0].file, "", key.partition("\n")[2]))


def _langsmith(run: _Record, span: Span) -> Span:
    extra, outputs = run.get("extra"), run.get("outputs")
    metadata = extra.get("metadata") or run.get("metadata", "custom_metadata")
    span = replace(
        _with_thread(span, metadata),
        trace=run.get("trace_id").text(),
        parent=(run.get("parent_run_id") or _last(run.get("parent_run_ids"))).text(),
        kind=_KINDS.get(run.get("run_type").keyword(), ""),
        name=run.get("name").text(),
        start=run.get("start_time").time(),
        failed=bool(run.get("error").value),
    )
    message = _first(_first(outputs.get("generations"))).get("message")
    usages = [
        (message.get("kwargs") or message).get("usage_metadata"),
        outputs.get("usage_metadata"),
        metadata.get("usage_metadata"),
        outputs.get("llm_output", "llmOutput").get("token_usage", "tokenUsage"),
        run.get("token_usage"),
        replace(extra, value={key: run.get(key).value for key in ("prompt_tokens", "prompt_token_details")}),
    ]
    parameters = extra.get("invocation_params") or metadata.get("ls_invocation_params")
    tools = [extra.get("options").get("tools")]
    return _with_call(span, Payloads(run.get("inputs"), outputs, parameters, metadata, tools, usages))


def _langfuse(observation: _Record, span: Span) -> Span:
    metadata = observation.get("metadata")
    values = {key: node.value for key, node in metadata.fields().items()}
    flat = {key.removeprefix("attributes."): value for key, value in values.items() if key.startswith("attributes.")}
    attributes = metadata.get("attributes").decoded() or replace(metadata, value=flat)
    cut = [key for key, value in values.items() if isinstance(value, str) and len(value) == _LANGFUSE_VALUE]
    span = _with_thread(span, metadata, attributes)
    span = replace(
        span,
        trace=observation.get("traceId", "trace_id").text() or span.id,
        parent=observation.get("parentObservationId", "parent_observation_id").text(),
        kind=_KINDS.get(observation.get("type").keyword(), ""),
        name=observation.get("name").text(),
        start=observation.get("startTime", "start_time", "timestamp").time(),
        thread=span.thread or observation.get("sessionId", "session_id").text(),
        failed=observation.get("level").keyword() == "error",
        cut_metadata=tuple(filter(_READ_METADATA.fullmatch, cut)),
    )
    usage = _langfuse_usage(observation.get("usageDetails", "usage_details", "usage"))
    found = Payloads(
        observation.get("input"),
        observation.get("output"),
        observation.get("modelParameters", "model_parameters"),
        attributes,
        [metadata.get("tools")],
        [usage],
    )
    return _with_call(span, found)


def _langfuse_usage(details: JsonNode) -> JsonNode:
    """The input tokens in Langfuse's usage details, which split them into parts that add up."""
    parts = {key: each.count() or 0 for key, each in details.decoded().fields().items()}
    tokens = sum(count for key, count in parts.items() if "input" in key)
    cached = sum(count for key, count in parts.items() if "cache_read" in key or "cached" in key)
    return replace(details, value={"prompt_tokens": tokens, "prompt_token_details": {"cache_read": cached}})


def _opentelemetry(record: _Record, span: Span) -> Span:
    attributes = _attributes(record.get("attributes"))
    # The exporters of Langfuse and LangSmith send each key of the metadata as an attribute.
    metadata = {_METADATA_PREFIXES.sub("", key): node.value for key, node in attributes.fields().items()}
    operation = attributes.get(
        "gen_ai.operation.name", "openinference.span.kind", "langfuse.observation.type", "llm.request.type"
    )
    kind = _KINDS.get(operation.keyword(), "tool" if "ai.toolCall.name" in attributes else "")
    if not operation and attributes.get("gen_ai.input.messages", "gen_ai.prompt.0.role", "ai.prompt.messages"):
        kind = "model"
    span = replace(_with_thread(_with_otel_fields(record, span), replace(attributes, value=metadata)), kind=kind)
    inputs = attributes.get("langfuse.observation.input", "input.value").decoded()
    outputs = attributes.get("langfuse.observation.output", "output.value").decoded()
    parameters, usage = (
        attributes.get("llm.invocation_parameters"),
        attributes.get("langfuse.observation.usage_details"),
    )
    return _with_call(span, Payloads(inputs, outputs, parameters, attributes, usages=[_langfuse_usage(usage)]))


def _mlflow(record: _Record, span: Span) -> Span:
    if info := record.get("info"):
        session = info.get("trace_metadata", "request_metadata").get("mlflow.trace.session")
        return replace(span, trace=span.id, thread=first_text([session]))
    encoded = _attributes(record.get("attributes"))
    # MLflow writes every attribute as JSON, even a word.
    attributes = replace(encoded, value={key: parse_if_json(node.value) for key, node in encoded.fields().items()})
    span = replace(
        _with_thread(_with_otel_fields(record, span), attributes, attributes.get("metadata")),
        trace=first_text([attributes.get("mlflow.traceRequestId"), record.get("traceId", "trace_id")]),
        kind=_KINDS.get(attributes.get("mlflow.spanType").keyword(), ""),
    )
    found = Payloads(
        attributes.get("mlflow.spanInputs"),
        attributes.get("mlflow.spanOutputs"),
        attributes.get("invocation_params"),
        attributes,
        [attributes.get("mlflow.chat.tools")],
        [attributes.get("mlflow.chat.tokenUsage")],
    )
    return _with_call(span, found)


_READERS: dict[str, Callable[[_Record, Span], Span]] = {
    "LangSmith": _langsmith,
    "Langfuse": _langfuse,
    "MLflow": _mlflow,
    "OpenTelemetry": _opentelemetry,
}


def _with_otel_fields(record: _Record, span: Span) -> Span:
    """The span with the fields that OpenTelemetry gives every one."""
    status = record.get("status").get("code", "status_code") or record.get("status_code")
    return replace(
        span,
        trace=(record.get("traceId", "trace_id") or record.get("context").get("trace_id")).text(),
        parent=record.get("parentSpanId", "parent_span_id", "parent_id").text(),
        name=record.get("name").text(),
        start=record.get("startTimeUnixNano", "start_time_unix_nano", "start_time").time(),
        failed=status.count() == 2 or status.keyword().endswith("error"),
    )


def _attributes(node: JsonNode) -> JsonNode:
    is_otlp = isinstance(node.value, list)
    return replace(node, value=_from_otlp({"kvlistValue": {"values": node.value}})) if is_otlp else node


def _with_thread(span: Span, *metadata: JsonNode) -> Span:
    """The span with the thread and the node that its metadata names."""
    threads = (each.get(key) for each in metadata for key in _THREAD)
    namespaces = (each.get("langgraph_checkpoint_ns", "checkpoint_ns") for each in metadata)
    return replace(span, thread=first_text(threads), namespace=first_text(namespaces))


def _with_call(span: Span, found: Payloads) -> Span:
    return replace(span, traced=traced_call(found)) if span.kind == "model" else span


def _from_otlp(value: Any) -> Any:
    """Unwrap an OTLP value from the object that names its type."""
    with suppress(AttributeError, KeyError, TypeError):
        if "kvlistValue" in value:
            return {str(item["key"]): _from_otlp(item.get("value")) for item in value["kvlistValue"].get("values", [])}
        if "arrayValue" in value:
            return [_from_otlp(item) for item in value["arrayValue"].get("values", [])]
        return next(iter(value.values()), None)
    return None


def _first(node: JsonNode) -> JsonNode:
    return node.items()[0] if isinstance(node.value, list) and node.value else node


def _last(node: JsonNode) -> JsonNode:
    return node.items()[-1] if node.value else replace(node, value=None)
