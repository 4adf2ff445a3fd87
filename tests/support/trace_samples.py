"""One exchange of two model calls, as each framework traces it and each service exports it."""

import json

RULES, QUESTION, STOCK, ANSWER = "Be exact.", "How many écrous are left?", "41 in stock", "There are 41."
ARGUMENTS, START = {"item": "écrou"}, "2026-02-03T08:00:00Z"
SCHEMA = {"name": "stock", "parameters": {"type": "object", "properties": {"item": {"type": "string"}}}}
TOOLS = [{"type": "function", "function": SCHEMA}]
FUNCTION = {"name": "stock", "arguments": json.dumps(ARGUMENTS)}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def parts(role, *blocks):
    return {"role": role, "parts": list(blocks)}


def at(n):
    return f"2026-02-03T08:00:{n:02}Z"


def generation(n, input, output, metadata=None, **more):
    ids = {"id": f"g{n}", "traceId": "t1", "type": "GENERATION", "startTime": at(n)}
    return ids | {"input": input, "output": output, "metadata": metadata} | more


def both(head, ask, result, answer, request=lambda messages: messages, response=lambda reply: reply, metadata=None):
    """The input, output and metadata of the two calls."""
    return [(request(head), response(ask), metadata), (request([*head, ask, result]), response(answer), metadata)]


HEAD = [say("system", RULES), say("user", QUESTION)]
ASK = say("assistant", None, tool_calls=[{"id": "c1", "type": "function", "function": FUNCTION}])
RESULT, DONE = say("tool", STOCK, tool_call_id="c1"), say("assistant", ANSWER)
GENAI = (
    [parts("user", {"type": "text", "content": QUESTION})],
    parts("assistant", {"type": "tool_call", "id": "c1", "name": "stock", "arguments": ARGUMENTS}),
    parts("tool", {"type": "tool_call_response", "id": "c1", "response": STOCK}),
    parts("assistant", {"type": "reasoning", "content": "Hm."}, {"type": "text", "content": ANSWER}),
)
SDK_CALL = {"toolCallId": "c1", "toolName": "stock"}
SDK_RESULT = say("tool", [{"type": "tool-result", **SDK_CALL, "output": {"type": "text", "value": STOCK}}])


def flat(prefix, value):
    if not isinstance(value, dict | list):
        return {} if value is None else {prefix: value}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in pairs for name, leaf in flat(f"{prefix}.{key}", item).items()}


def openinference(prompt, reply):
    def wrapped(messages):
        return [{"message": m | {"tool_calls": [{"tool_call": c} for c in m.get("tool_calls", [])]}} for m in messages]

    attributes = flat("llm.input_messages", wrapped(prompt)) | flat("llm.output_messages", wrapped([reply]))
    attributes["llm.tools.0.tool.json_schema"] = json.dumps(SCHEMA)
    return "Request(...)", "Response(...)", {"attributes": attributes}


FRAMEWORKS = {
    "OpenAI": both(
        HEAD, ASK, RESULT, DONE, lambda m: {"messages": m, "tools": TOOLS}, lambda r: {"choices": [{"message": r}]}
    ),
    "OpenAI Agents": both(
        HEAD[1:],
        {"type": "function_call", "call_id": "c1", **FUNCTION},
        {"type": "function_call_output", "call_id": "c1", "output": STOCK},
        say("assistant", [{"type": "output_text", "text": ANSWER}], type="message"),
        response=lambda r: {"instructions": RULES, "tools": [SCHEMA], "output": [{"type": "reasoning"}, r]},
    ),
    "Anthropic": both(
        HEAD[1:],
        say("assistant", [{"type": "tool_use", "id": "c1", "name": "stock", "input": ARGUMENTS}]),
        say("user", [{"type": "tool_result", "tool_use_id": "c1", "content": STOCK}]),
        DONE,
        lambda m: {"system": RULES, "messages": m, "tools": [SCHEMA]},
        lambda r: r["content"],
    ),
    "Google ADK": both(
        [parts("user", {"text": QUESTION})],
        parts("model", {"function_call": {"name": "stock", "args": ARGUMENTS}}),
        parts("user", {"function_response": {"name": "stock", "response": {"result": STOCK}}}),
        parts("model", {"text": "Hm.", "thought": True}, {"text": ANSWER}),
        lambda m: {
            "config": {"system_instruction": RULES, "tools": [{"function_declarations": [SCHEMA]}]},
            "contents": m,
        },
        lambda r: {"content": r},
    ),
    "Bedrock": both(
        [say("user", [{"text": QUESTION}])],
        say("assistant", [{"toolUse": {"toolUseId": "c1", "name": "stock", "input": ARGUMENTS}}]),
        say("user", [{"toolResult": {"toolUseId": "c1", "content": [{"text": STOCK}]}}]),
        say("assistant", [{"text": ANSWER}]),
        lambda m: {"system": [{"text": RULES}], "messages": m, "tools": [SCHEMA]},
        lambda r: {"output": {"message": r}},
    ),
    "LangChain.js": both(HEAD, ASK, say("stock", STOCK), DONE, lambda m: [*m, say("tool", TOOLS[0])]),
    "AI SDK": [
        (HEAD, [SDK_CALL | {"input": json.dumps(ARGUMENTS)}], {"tools": [json.dumps(SCHEMA)]}),
        (
            [*HEAD, say("assistant", [{"type": "tool-call", **SDK_CALL, "input": ARGUMENTS}]), SDK_RESULT],
            ANSWER,
            {"tools": [json.dumps(SCHEMA)]},
        ),
    ],
    "OpenInference": [openinference(HEAD, ASK), openinference([*HEAD, ASK, RESULT], DONE)],
}
CALLS = list(enumerate(FRAMEWORKS["OpenAI"]))
USAGE = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 40}}
DETAILS = {"input": 60, "input_cache_read": 40, "output": 9, "total": 109}
OBSERVATIONS = [generation(n, json.dumps(i), json.dumps(o), usageDetails=DETAILS) for n, (i, o, _) in CALLS]
RUNS = [
    {
        "id": f"r{n}",
        "trace_id": "t1",
        "run_type": "llm",
        "start_time": at(n),
        "inputs": i,
        "outputs": o | {"usage": USAGE},
    }
    for n, (i, o, _) in CALLS
]
SPANS = [
    {
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": RULES}]),
        "gen_ai.input.messages": json.dumps(prompt),
        "gen_ai.output.messages": json.dumps([reply]),
        "gen_ai.tool.definitions": json.dumps([SCHEMA]),
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 40,
    }
    for prompt, reply, _ in both(*GENAI)
]


def otlp_span(n, attributes):
    typed = [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in attributes.items()
    ]
    start = str((1_770_105_600 + n) * 10**9)
    return {"traceId": "t1", "spanId": f"s{n}", "name": "chat", "startTimeUnixNano": start, "attributes": typed}


def mlflow_span(n, inputs, outputs):
    values = {"traceRequestId": "tr-1", "spanType": "CHAT_MODEL", "spanInputs": inputs}
    values["spanOutputs"] = outputs | {"usage": USAGE}
    return otlp_span(n, {}) | {"attributes": {f"mlflow.{key}": json.dumps(value) for key, value in values.items()}}


MLFLOW = [mlflow_span(n, i, o) for n, (i, o, _) in CALLS]
BRIEF = [each | {"input": None, "output": None} for each in OBSERVATIONS]
EXPORTS = {
    "LangSmith: runs": RUNS,
    "LangSmith: a tree": [{"id": "t1", "trace_id": "t1", "run_type": "chain", "child_runs": RUNS}],
    "LangSmith: command line": [{"run_id" if key == "id" else key: value for key, value in r.items()} for r in RUNS],
    "Langfuse: observations": OBSERVATIONS[::-1],
    "Langfuse: a page": [{"data": OBSERVATIONS, "meta": {"cursor": None}}],
    "Langfuse: a download": [
        {"observations": OBSERVATIONS, "trace": {"id": "t1", "sessionId": "s", "observations": BRIEF}}
    ],
    "Langfuse: flat attributes": [
        generation(n, None, None, {f"attributes.{key}": value for key, value in each.items()})
        for n, each in enumerate(SPANS)
    ],
    "MLflow: a trace": [{"info": {"trace_id": "tr-1"}, "data": {"spans": MLFLOW}}],
    "MLflow: OTLP": [otlp_span(n, span["attributes"]) for n, span in enumerate(MLFLOW)],
    "OpenTelemetry: OTLP": [
        {"resourceSpans": [{"scopeSpans": [{"spans": [otlp_span(*s) for s in enumerate(SPANS)]}]}]}
    ],
    "OpenTelemetry: console": [
        {"name": "chat", "context": {"trace_id": "0x1", "span_id": f"0x{n}"}, "start_time": at(n), "attributes": each}
        for n, each in enumerate(SPANS)
    ],
}
