"""The tests' own count of tokens, so that a fault in the package's count cannot hide itself."""

import json
from functools import lru_cache

import tiktoken
from langchain_core.utils.function_calling import convert_to_openai_tool

PIECE = 8192  # tiktoken panics on a very long run of one kind of character.
AROUND_TOOLS = 100  # What a provider puts around the list of tools.


def count_tokens(text):
    return sum(_count(text[start : start + PIECE]) for start in range(0, len(text), PIECE))


@lru_cache(maxsize=4096)
def _count(piece):
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(piece))


def schema_tokens(tools):
    schemas = [convert_to_openai_tool(tool)["function"] for tool in tools]
    tokens = sum(count_tokens(json.dumps(schema, ensure_ascii=False, separators=(",", ":"))) for schema in schemas)
    return tokens and tokens + AROUND_TOOLS
