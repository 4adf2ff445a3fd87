"""OpenAI's Chat Completions and Responses APIs, and DeepSeek's variant of the first."""

import json

from tests.support.mock_server import MockServer, Raw, Rejected, digest, require

_PARTS = {"user": {"text", "image_url", "input_audio", "file"}, "assistant": {"text", "refusal"}}


class ChatServer(MockServer):
    def model(self, **options):
        from langchain_openai import ChatOpenAI

        defaults = {"model": "gpt-5.6", "use_responses_api": False, "stream_usage": True, "max_retries": 0}
        return ChatOpenAI(base_url=self.url, api_key="unused", **defaults | options)

    def units(self, body):
        return [body.get("tools", []), *body["messages"]]

    def check(self, body):
        seen, waiting = set(), set()
        for message in body["messages"]:
            role, content = message["role"], message["content"]
            for part in content if isinstance(content, list) else ():
                require(part["type"] in _PARTS.get(role, {"text"}), f"invalid part {part['type']} from {role}")
            require(content or message.get("tool_calls") or content == "", "content must be a string or hold a part")
            if role == "tool":
                require(message["tool_call_id"] in waiting, "a tool message must answer a preceding tool call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, f"tool calls {sorted(waiting)} did not have response messages")
            for call in message.get("tool_calls", ()):
                _check_call(call["id"], call["function"], seen)
                waiting.add(call["id"])
        require(not waiting, f"tool calls {sorted(waiting)} did not have response messages")

    def overflow(self, tokens):
        return (
            f"This model's maximum context length is {self.window} tokens. Your messages resulted in {tokens} tokens."
        )

    def error(self, message):
        code = "context_length_exceeded" if "context" in message else None
        return {"error": {"type": "invalid_request_error", "message": message, "code": code}}

    def answer(self, request, reply, thought):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.tool_calls:
            message["tool_calls"] = [
                {"id": c["id"], "type": "function", "function": _function(c)} for c in reply.tool_calls
            ]
        return {
            "id": f"chatcmpl-{digest(self.url, len(self.requests))[:20]}",
            "object": "chat.completion",
            "created": 0,
            "model": request.body["model"],
            "choices": [
                {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.tool_calls else "stop"}
            ],
            "usage": {
                "prompt_tokens": request.tokens,
                "completion_tokens": 10,
                "total_tokens": request.tokens + 10,
                "prompt_tokens_details": {"cached_tokens": request.cached},
            },
        }

    def events(self, answer):
        (choice,) = answer["choices"]
        calls = [call | {"index": index} for index, call in enumerate(choice["message"].get("tool_calls", ()))]
        delta = {
            "index": 0,
            "delta": choice["message"] | {"tool_calls": calls},
            "finish_reason": choice["finish_reason"],
        }
        yield answer | {"object": "chat.completion.chunk", "choices": [delta], "usage": None}
        yield answer | {"object": "chat.completion.chunk", "choices": []}


class DeepSeekServer(ChatServer):
    """Sends `reasoning_content`, and words an overflow without the code that LangChain looks for."""

    def model(self, **options):
        from langchain_deepseek import ChatDeepSeek

        defaults = {"model": "deepseek-reasoner", "stream_usage": True, "max_retries": 0}
        return ChatDeepSeek(api_base=self.url, api_key="unused", **defaults | options)

    def error(self, message):
        return {"error": {"type": "invalid_request_error", "message": message}}

    def answer(self, request, reply, thought):
        answer = super().answer(request, reply, thought)
        if thought:
            answer["choices"][0]["message"]["reasoning_content"] = thought
        return answer


class ResponsesServer(ChatServer):
    """Ties each reasoning item to the item that followed it, and each approval or output to what it answers."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self._sealed = {}
        self._led_to = {}
        self._written = {}

    def model(self, **options):
        return super().model(**{"model": "gpt-6.2-astra", "use_responses_api": True} | options)

    def units(self, body):
        return [body.get("tools", []), *body["input"]]

    def check(self, body):
        items = [{"type": "message"} | item for item in body["input"]]
        ids = [item.get("id") for item in items]
        require(len(set(filter(None, ids))) == len(list(filter(None, ids))), "duplicate item found")
        seen, waiting = set(), set()
        for item, before, after in zip(items, [None, *ids], [*ids[1:], None], strict=False):
            if item["type"] == "reasoning":
                sealed = self._sealed.get(item.get("id"))
                require(sealed and sealed == item.get("encrypted_content"), "encrypted content could not be verified")
                require(after == self._led_to[item["id"]], "reasoning was provided without its required following item")
            elif item.get("id") in self._led_to.values():
                require(self._led_to.get(before) == item["id"], "an item was provided without its required reasoning")
            if item["type"] == "function_call":
                _check_call(item["call_id"], item, seen)
                waiting.add(item["call_id"])
            elif item["type"] == "function_call_output":
                require(item["call_id"] in waiting, "no tool call found for function call output")
                waiting.remove(item["call_id"])
        require(not waiting, f"no tool output found for function calls {sorted(waiting)}")
        self._check_server_tools(items)

    def _check_server_tools(self, items):
        asked, approved = set(), set()
        for item in items:
            kind = item["type"]
            if kind not in ("message", "function_call") and item.get("id") in self._written:
                require(item == self._written[item["id"]], f"the {kind} item was modified")
            if kind in ("mcp_approval_request", "apply_patch_call"):
                asked.add(item.get("call_id", item["id"]))
            elif kind in ("mcp_approval_response", "apply_patch_call_output"):
                answered = item.get("approval_request_id") or item["call_id"]
                require(answered in asked, f"{kind} answers nothing in the input")
                asked.remove(answered)
                approved |= {answered} if item.get("approve") else set()
            elif kind == "mcp_call" and "approval_request_id" in item:
                require(item["approval_request_id"] in approved, "mcp_call names no approval in the input")
                approved.remove(item["approval_request_id"])
            elif kind == "message":
                # The real server would run the call again, which is worse than a refusal.
                require(not approved, "an approved call has not run")
        require(not asked, f"{sorted(asked)} have no approval or output")

    def overflow(self, tokens):
        return "Your input exceeds the context window of this model."

    def answer(self, request, reply, thought):
        key = digest(self.url, len(self.requests))[:20]
        output = [
            {"type": "function_call", "id": f"fc_{key}{index}", "call_id": call["id"], **_function(call)}
            for index, call in enumerate(reply.tool_calls)
        ]
        if isinstance(reply, Raw):
            output = list(reply.blocks)
            self._written |= {item["id"]: item for item in output}
        if reply.text or not output:
            part = {"type": "output_text", "text": reply.text, "annotations": []}
            output.insert(0, {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": [part]})
        if thought:
            item = {"type": "reasoning", "id": f"rs_{key}", "summary": [], "encrypted_content": digest(key, thought)}
            self._sealed[item["id"]], self._led_to[item["id"]] = item["encrypted_content"], output[0]["id"]
            output.insert(0, item)
        return {
            "id": f"resp_{key}",
            "object": "response",
            "created_at": 0,
            "status": "completed",
            "model": request.body["model"],
            "output": output,
            "usage": {
                "input_tokens": request.tokens,
                "output_tokens": 10,
                "total_tokens": request.tokens + 10,
                "input_tokens_details": {"cached_tokens": request.cached},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }

    def events(self, answer):
        yield {"type": "response.created", "response": answer | {"output": [], "usage": None, "status": "in_progress"}}
        for index, item in enumerate(answer["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            empty = {"function_call": {"arguments": ""}, "message": {"content": []}}.get(item["type"], {})
            yield {"type": "response.output_item.added", "item": item | empty, **at}
            if item["type"] == "function_call":
                yield {"type": "response.function_call_arguments.delta", "delta": item["arguments"], **at}
            if item["type"] == "message":
                text = item["content"][0]["text"]
                yield {"type": "response.output_text.delta", "content_index": 0, "delta": text, **at}
                yield {"type": "response.output_text.done", "content_index": 0, "text": text, **at}
            yield {"type": "response.output_item.done", "item": item, **at}
        yield {"type": "response.completed", "response": answer}


def _function(call):
    return {"name": call["name"], "arguments": json.dumps(call["args"])}


def _check_call(call_id, function, seen):
    require(call_id and call_id not in seen, "each tool call needs an id of its own")
    require(function["name"], "a tool call needs a name")
    seen.add(call_id)
    try:
        json.loads(function["arguments"])
    except (TypeError, ValueError):
        raise Rejected("the arguments of a tool call are not JSON") from None


class MistralServer(ChatServer):
    """A server that applies Mistral's chat template, in which calls and results are part of the assistant's turn."""

    def model(self, **options):
        return super().model(**{"model": "devstral-small-2"} | options)

    def check(self, body):
        super().check(body)
        turns = [m["role"] for m in body["messages"] if m["role"] in ("user", "assistant") and not m.get("tool_calls")]
        require(
            set(turns[::2]) == {"user"} and "user" not in turns[1::2],
            "After the optional system message, conversation roles must alternate user and assistant roles",
        )
