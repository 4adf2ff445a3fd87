"""All mock providers, and a short conversation to hold with them."""

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool

from tests.support.mock_anthropic import AnthropicServer, BedrockServer
from tests.support.mock_gemini import GeminiServer
from tests.support.mock_openai import ChatServer, DeepSeekServer, ResponsesServer

SERVERS = [AnthropicServer, BedrockServer, ChatServer, ResponsesServer, DeepSeekServer, GeminiServer]


@tool
def read(path: str) -> str:
    """Read a file."""
    return "\n".join(f"{path}:{line}: value_{line} = compute({line}, retries=3)" for line in range(40))


def reading(steps, *, width=1, start=0):
    """Replies that each read `width` new files."""
    return [
        AIMessage(
            f"Reading part {step}." if step % 2 else "",
            tool_calls=[
                {"name": "read", "args": {"path": f"src/part_{step}_{n}.py"}, "id": f"call_{step}_{n}"}
                for n in range(width)
            ],
        )
        for step in range(start, start + steps)
    ]


def converse(model, steps):
    """The history after `steps` replies of the model, each with its results."""
    history = [SystemMessage("You review code."), HumanMessage("Review the parts.")]
    for _ in range(steps):
        reply = model.invoke(history)
        history += [reply, *(ToolMessage(read.invoke(c["args"]), tool_call_id=c["id"]) for c in reply.tool_calls)]
    return history
