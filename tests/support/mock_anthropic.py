"""Claude, through Anthropic's Messages API and through Bedrock's Converse API."""

import json
import re
from itertools import accumulate

from tests.support.mock_anthropic_tools import check_server_tools, is_servers, parts, without_nulls
from tests.support.mock_server import MockServer, Raw, digest, require

_BLOCKS = {
    "user": {"text", "image", "document", "tool_result"},
    "assistant": {"text", "thinking", "redacted_thinking", "tool_use", "server_tool_use", "web_search_tool_result"},
    "system": {"text", "tool_addition", "tool_removal"},
}


class AnthropicServer(MockServer):
    """Signs each thinking block over the tools, the system prompt, the messages and the thinking before it.

    It caches nothing unasked: an entry is stored at each marker, and looked for up to 20 blocks before one.
    """

    least_cached = 512

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self._signed = {}
        self._entries = set()
        self._written = []
        self._paused = []

    def model(self, **options):
        from langchain_anthropic import ChatAnthropic

        defaults = {"model": "claude-fable-5-2", "max_tokens": 1024, "max_retries": 0}
        return ChatAnthropic(base_url=self.url, api_key="unused", **defaults | options)

    def units(self, body):
        messages = [(message["role"], block) for message in body["messages"] for block in _blocks(message["content"])]
        tools = {
            deferred: [_plain(t) for t in body.get("tools", []) if bool(t.get("defer_loading")) == deferred]
            for deferred in (False, True)
        }
        for_code = {block["id"] for _, block in messages if "tool_id" in block.get("caller", {})}
        read = [(role, _as_read(block, for_code, tools[True])) for role, block in messages]
        return [tools[False], _blocks(body.get("system", [])), *read]

    def use_cache(self, body, units):
        ends = [end for end, _ in _markers(body) if self._tokens(units[:end]) >= self.least_cached]
        prefixes = list(accumulate(units, digest, initial=""))
        near = (at for end in ends for at in range(max(end - 19, 1), end + 1))
        read = self._tokens(units[: max((at for at in near if prefixes[at] in self._entries), default=0)])
        self._entries.update(prefixes[end] for end in ends)
        return read, self._tokens(units[: max(ends, default=0)]) - read

    def check(self, body):
        messages = body["messages"]
        require(messages and messages[0]["role"] == "user", "the first message must be the user's")
        last = [without_nulls(block) for block in _blocks(messages[-1]["content"]) if block["type"] != "thinking"]
        resumes = _uncited(last) in self._paused
        require(messages[-1]["role"] != "assistant" or resumes, "this model does not support assistant message prefill")
        hours = [marker.get("ttl") == "1h" for _, marker in _markers(body)]
        require(len(hours) <= 4, "a maximum of 4 blocks with cache_control may be provided")
        require(
            hours == sorted(hours, reverse=True), "a ttl='1h' cache_control block must not come after a ttl='5m' one"
        )
        seen, waiting = set(), []
        for message in messages:
            blocks = _blocks(message["content"])
            require(blocks, "all messages must have non-empty content")
            for block in blocks:
                if message["role"] != "assistant" or all(
                    block["type"] != own["type"] for own in self._written if is_servers(own)
                ):
                    _check_block(message["role"], block)
            answers = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            require(sorted(answers) == sorted(waiting), f"tool_use ids {waiting} were answered by {answers}")
            require(all(block["type"] == "tool_result" for block in blocks[: len(answers)]), "results must come first")
            require(blocks[-1]["type"] != "thinking", "the final block of a message cannot be thinking")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for call_id in waiting:
                require(call_id not in seen, "tool_use ids must be unique")
                seen.add(call_id)
        check_server_tools(body, [(m["role"], _blocks(m["content"])) for m in messages], self._written)
        self._check_thinking(body)

    def _check_thinking(self, body):
        """Returns the prefix and the chain of thinking that a new block would be signed over."""
        tools, system, *messages = self.units(body)
        prefix, chain = digest(tools, system), []
        for role, block in messages:
            if block["type"] != "thinking":
                prefix = digest(prefix, role, block)
                continue
            text, signed_prefix, signed_chain = self._signed.get(block.get("signature"), (None, None, None))
            require(text == block["thinking"], "Invalid `signature` in `thinking` block")
            require(signed_prefix == prefix, "thinking block is bound to a different conversation")
            # A leading run of thinking may be gone. A hole, or a block that has come back, breaks the chain.
            require(
                not chain or signed_chain[-len(chain) :] == chain,
                "thinking block is bound to a different conversation: the chain is broken",
            )
            chain.append(block["signature"])
        return prefix, chain

    def overflow(self, tokens):
        return f"prompt is too long: {tokens} tokens > {self.window} maximum"

    def error(self, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def answer(self, request, reply, thought):
        content = [{"type": "text", "text": reply.text}] if reply.text.strip() else []
        content += [
            {"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["args"]} for c in reply.tool_calls
        ]
        fields = reply.fields if isinstance(reply, Raw) else {}
        if isinstance(reply, Raw):
            content = list(reply.blocks)
            self._written += content
            self._paused += [_uncited(content)] if fields.get("stop_reason") == "pause_turn" else []
        # The result of an earlier call opens the reply, and a running program does not think.
        if thought and not (content and ("tool_use_id" in content[0] or "caller" in content[0])):
            prefix, chain = self._check_thinking(request.body)
            signature = digest(self.url, thought, prefix)
            self._signed[signature] = (thought, prefix, chain)
            content.insert(0, {"type": "thinking", "thinking": thought, "signature": signature})
        written, rounds = request.written, sum("tool_use_id" in block for block in content)
        return {
            "id": f"msg_{digest(self.url, len(self.requests))[:20]}",
            "type": "message",
            "role": "assistant",
            "model": request.body["model"],
            "content": content,
            "stop_reason": "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn",
            "usage": {
                "input_tokens": request.tokens - request.cached - written,
                "output_tokens": 10,
                "cache_read_input_tokens": request.cached + rounds * request.tokens,
                "cache_creation_input_tokens": written,
                "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
            },
            **fields,
        }

    def events(self, answer):
        yield {"type": "message_start", "message": answer | {"content": [], "stop_reason": None}}
        for index, block in enumerate(answer["content"]):
            if block["type"].endswith("tool_use"):
                empty, deltas = (
                    {"input": {}},
                    [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}],
                )
            else:
                empty = {key: "" for key in ("text", "thinking", "signature") if key in block}
                deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
            if "citations" in block:
                empty["citations"] = []
                deltas += [{"type": "citations_delta", "citation": each} for each in block["citations"]]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        end = {key: answer[key] for key in ("stop_reason", "container") if key in answer}
        yield {"type": "message_delta", "delta": end, "usage": answer["usage"]}
        yield {"type": "message_stop"}


class BedrockServer(AnthropicServer):
    """The same rules in Converse's spelling. It does not stream."""

    def model(self, **options):
        from langchain_aws import ChatBedrockConverse

        client = _boto_client(self.url)
        defaults = {"model": "us.anthropic.claude-fable-5-2", "region_name": "us-east-1", "disable_streaming": True}
        return ChatBedrockConverse(client=client, bedrock_client=client, **defaults | options)

    def respond(self, body):
        messages = [{"role": m["role"], "content": _from_converse(m["content"])} for m in body["messages"]]
        tools = _from_converse(body.get("toolConfig", {}).get("tools", []))
        system = _from_converse(body.get("system", []))
        return super().respond({"model": "claude", "tools": tools, "system": system, "messages": messages})

    def overflow(self, tokens):
        return "Input is too long for requested model."

    def error(self, message):
        return {"__type": "ValidationException", "message": message}

    def answer(self, request, reply, thought):
        answer = super().answer(request, reply, thought)
        return {
            "output": {"message": {"role": "assistant", "content": [_to_converse(b) for b in answer["content"]]}},
            "stopReason": answer["stop_reason"],
            "metrics": {"latencyMs": 1},
            "usage": {
                "inputTokens": answer["usage"]["input_tokens"],
                "outputTokens": 10,
                "totalTokens": request.tokens + 10,
                "cacheReadInputTokens": request.cached,
                "cacheWriteInputTokens": request.written,
            },
        }


class InvokeServer(AnthropicServer):
    """Bedrock's InvokeModel API, through `ChatAnthropicBedrock`: Anthropic's format without the top-level marker."""

    def model(self, **options):
        from langchain_aws import ChatAnthropicBedrock

        keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused", "region_name": "us-east-1"}
        defaults = {"model": "us.anthropic.claude-fable-5-2", "max_tokens": 1024, "max_retries": 0}
        model = ChatAnthropicBedrock(**keys | defaults | options)
        model._client.base_url = model._async_client.base_url = self.url
        return model

    def respond(self, body):
        return super().respond({**body, "model": "claude-fable-5-2"})

    def check(self, body):
        require("cache_control" not in body, "cache_control: Extra inputs are not permitted")
        super().check(body)


class ChatBedrockServer(InvokeServer):
    """The same API through `ChatBedrock`. It does not stream."""

    error = BedrockServer.error

    def model(self, **options):
        from langchain_aws import ChatBedrock

        client = _boto_client(self.url)
        defaults = {"model": "us.anthropic.claude-fable-5-2", "region_name": "us-east-1", "disable_streaming": True}
        return ChatBedrock(client=client, bedrock_client=client, **defaults | options)


def _boto_client(url):
    import boto3
    from botocore.config import Config

    # With its keys, region and address given, boto looks nothing up.
    session = boto3.Session(aws_access_key_id="unused", aws_secret_access_key="unused", region_name="us-east-1")
    config = Config(retries={"total_max_attempts": 1}, defaults_mode="legacy")
    return session.client("bedrock-runtime", endpoint_url=url, config=config)


def _check_block(role, block):
    require(block["type"] in _BLOCKS.get(role, {"text"}), f"unexpected block {block['type']} from {role}")
    if block["type"] == "text":
        require(block["text"].strip(), "text content blocks must contain non-whitespace text")
    if block["type"] == "tool_use":
        require(re.fullmatch(r"[\w-]+", block["id"] or ""), "tool_use.id should match the pattern")
        require(block["name"] and isinstance(block["input"], dict), "tool_use needs a name and an object as input")
    if block["type"] == "tool_result":
        require(block["content"] or not block.get("is_error"), "content cannot be empty if is_error is true")


def _blocks(content):
    """Content as the model reads it: a string is one text block, and markers are not part of it."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    blocks = [_plain(block) for block in content]
    return [b | {"content": _blocks(b["content"])} if b["type"] == "tool_result" else b for b in blocks]


def _as_read(block, for_code, deferred):
    """What passes between a program and a tool is not in the prompt. A tool that was found is."""
    if block.get("id", block.get("tool_use_id")) in for_code:
        return {"type": digest(block)[:8]}
    found = {part.get("tool_name") for part in parts(block)}
    loaded = [tool for tool in deferred if tool["name"] in found]
    return block | {"tools": loaded} if loaded else block


def _uncited(blocks):
    return [{key: value for key, value in block.items() if key != "citations"} for block in blocks]


def _plain(block):
    return {key: value for key, value in block.items() if key != "cache_control"}


def _markers(body):
    """Each marker, with the number of units up to and including the one that it is on."""
    contents = [message["content"] for message in body["messages"]]
    blocks = [block for content in contents for block in (_blocks(content) if isinstance(content, str) else content)]
    system = body["system"] if isinstance(body.get("system"), list) else []
    places = [*((1, tool) for tool in body.get("tools", [])), *((2, block) for block in system), *enumerate(blocks, 3)]
    return [(end, part["cache_control"]) for end, part in [*places, (len(blocks) + 2, body)] if "cache_control" in part]


def _from_converse(content):
    blocks = []
    for block in content:
        ((kind, value),) = block.items()
        if kind == "cachePoint":
            blocks[-1]["cache_control"] = value
        elif kind == "toolUse":
            blocks.append(
                {"type": "tool_use", "id": value["toolUseId"], "name": value["name"], "input": value["input"]}
            )
        elif kind == "toolResult":
            inner = _from_converse(value["content"])
            blocks.append({"type": "tool_result", "tool_use_id": value["toolUseId"], "content": inner})
        elif kind == "reasoningContent":
            signed = value["reasoningText"]
            blocks.append({"type": "thinking", "thinking": signed["text"], "signature": signed.get("signature")})
        else:
            blocks.append({"type": kind, kind: value})
    return blocks


def _to_converse(block):
    if block["type"] == "thinking":
        return {"reasoningContent": {"reasoningText": {"text": block["thinking"], "signature": block["signature"]}}}
    if block["type"] == "tool_use":
        return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
    return {"text": block["text"]}
