"""What a request cost is read from its reply, in every provider's dialect."""

import pytest
from langchain_core.messages import AIMessage

from langgraph_ctxgc import Cache
from tests.support.agents import Scripted
from tests.support.first_call import usage_of_call


def reply(tokens, **details):
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1, "input_token_details": details}
    return AIMessage("Done.", usage_metadata=usage)


def usage_after(message):
    return usage_of_call(Scripted(script=[message]), [("user", "word " * 90)], cache=Cache(read=0.1, write=2, ttl=300))


@pytest.mark.parametrize(
    ("message", "read", "written"),
    [
        (reply(100, cache_creation=0, ephemeral_5m_input_tokens=20, ephemeral_1h_input_tokens=10), 0, 30),
        (reply(100, cache_creation=30, ephemeral_5m_input_tokens=30), 0, 30),
        (reply(100, priority=40, priority_cache_read=60, priority_cache_creation=5), 60, 5),
        (reply(10, cache_read=90), 90, 0),
    ],
)
def test_usage_is_read_in_every_dialect(message, read, written):
    usage = usage_after(message)
    assert (usage.calls_reported, usage.tokens_sent, usage.cache_read_tokens) == (1, 100, read)
    assert usage.bill == pytest.approx(100 - read - written + 0.1 * read + 2 * written)


@pytest.mark.parametrize("message", [reply(0), AIMessage("Done.")])
def test_a_reply_that_says_nothing_is_not_taken_for_free(message):
    usage = usage_after(message)
    assert usage.calls_reported == 0 and usage.tokens_sent > 90
