"""Reads what a request really cost from its reply."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage

from langgraph_ctxgc.providers.blocks import items_of
from langgraph_ctxgc.providers.server_tools import answered_id, ran_on_server


@dataclass(frozen=True)
class TokenCounts:
    input_tokens: int
    """All tokens of the request, cached or not."""
    cache_read: int
    cache_write: int


def usage_of(reply: AIMessage) -> TokenCounts | None:
    """The usage reported with a reply, or None if it says nothing about the request."""
    usage = reply.usage_metadata
    if not usage or (reported := usage.get("input_tokens") or 0) < 0:
        return None
    details: Mapping[str, Any] = usage.get("input_token_details") or {}
    read = _total(details, "cache_read")
    # Anthropic and Bedrock report writes by lifetime, and then usually leave the total at zero.
    write = max(_total(details, "cache_creation"), _total(details, "5m_input_tokens", "1h_input_tokens"))
    if not reported + read + write:
        return None
    # Some gateways leave cached tokens out of the total.
    return TokenCounts(reported if reported >= read + write else reported + read + write, read, write)


def request_usage(reply: AIMessage) -> TokenCounts | None:
    """The usage of the request alone. A provider that ran tools reports the sum over its rounds."""
    if not ran_on_server(reply):
        return usage_of(reply)
    reported = reply.response_metadata.get("usage")
    rounds = reported.get("iterations") if isinstance(reported, Mapping) else None
    # If the reply opens with a result, even the first round has read more than was sent.
    if not rounds or rounds[0].get("type") != "message" or any(map(answered_id, items_of(reply)[:1])):
        return None
    plain, read, write = (rounds[0].get(f"{kind}input_tokens") or 0 for kind in ("", "cache_read_", "cache_creation_"))
    return TokenCounts(plain + read + write, read, write)


def _total(details: Mapping[str, Any], *endings: str) -> int:
    """OpenAI puts the service tier in front of the key, as in `priority_cache_read`."""
    return sum(count for key, count in details.items() if key.endswith(endings) and isinstance(count, int))
