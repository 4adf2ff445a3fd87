"""The reader of providers' errors: which mean an overflow or refused reasoning, and with what sizes."""

import pytest
from langchain_core.exceptions import ContextOverflowError

from langgraph_ctxgc.providers.refusals import is_overflow, overflow_sizes, refuses_reasoning


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("request (9100 tokens) exceeds the available context size (8192 tokens)", (9100, 8192)),
        ("maximum context length is 8192 tokens. You requested 9500 tokens (9000 in the messages)", (9000, 8192)),
        ("input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000", (199000, 200000)),
        ("Input tokens exceed the configured limit of 272,000 tokens.", (None, 272000)),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens and 1", (5000, 4096)),
        ("`inputs` must have less than 4096 tokens. Given: 5000", (5000, None)),
        ("prompt token count of 70000 exceeds the limit of 64000", (70000, 64000)),
        ("Input length 9000 exceeds the maximum allowed input length of 8192 tokens.", (9000, 8192)),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", (9000, 8192)),
        ("Prompt contains 9000 tokens, too large for model with 8192 maximum context length", (9000, 8192)),
        ("Your request exceeded model token limit: 262144", (None, 262144)),
        ("Range of input length should be [1, 30720]", (None, None)),
        ("Please reduce the length of the messages or completion.", (None, None)),
        ("too many tokens: total number of tokens in the prompt cannot exceed 4081", (None, None)),
        ("Requested tokens (9000) exceed context window of 8192", (None, None)),
        ("Prompt is too long. Request settings: timeout=600", (None, None)),
        ("Prompt exceeds max length", (None, None)),
        ("The conversation does not fit in 8192 tokens", (None, None)),
        ("Request exceeds the maximum size", (None, None)),
        ("{'code': 'model_context_window_exceeded'}", (None, None)),
        ("The prompt is longer than the maximum model length", (None, None)),
    ],
)
def test_an_overflow_that_is_only_worded_as_one_is_recognised_through_a_wrapper(text, sizes):
    error = RuntimeError("The model failed.")
    error.__cause__ = ValueError(text)
    assert is_overflow(error)
    assert overflow_sizes(error) == sizes


def test_a_request_that_is_refused_as_too_large_without_a_word_is_an_overflow():
    error = RuntimeError("413 status code (no body)")
    error.status_code = 413
    assert is_overflow(error)


def test_other_failures_are_not_overflows():
    limited = RuntimeError("Too many input tokens this minute.")
    limited.status_code = 429
    later = TimeoutError("context deadline exceeded")
    later.__context__ = ContextOverflowError("full")
    assert is_overflow(later.__context__)
    assert not any(map(is_overflow, [limited, later, ValueError("Too many tokens, please wait before trying again.")]))


@pytest.mark.parametrize(
    "text",
    [
        "This request would exceed the rate limit of 30,000 input tokens per minute",
        "Input token quota exceeded for this project",
        "max_tokens: 100000 > 64000, which is the maximum allowed number of output tokens",
        "max_tokens is too large: 50000. This model supports at most 16384 completion tokens.",
        "Invalid 'input[3].call_id': string too long. Expected a string with maximum length 64.",
        "Invalid 'tools': array too long. Expected an array with maximum length 128.",
        "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum",
        "1 validation error for Plan\nInput should be greater than 0 tokens",
        "maximum recursion depth exceeded",
        "The access token has expired. Your input was not processed, as retries exceed the limit.",
    ],
)
def test_a_limit_that_a_shorter_history_does_not_cure_is_no_overflow(text):
    assert not is_overflow(ValueError(text))


def test_reasoning_that_is_refused_is_told_from_reasoning_that_is_missing():
    assert refuses_reasoning(ValueError("messages.1.content.0: Invalid `signature` in `thinking` block"))
    assert refuses_reasoning(ValueError("Corrupted thought signature."))
    assert not refuses_reasoning(ValueError("Function call is missing a thought_signature."))
    assert not refuses_reasoning(ValueError("The `reasoning_content` must be passed back to the API."))
