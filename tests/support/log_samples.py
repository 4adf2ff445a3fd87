"""One short conversation, as each agent would have logged it."""

import json

from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

from langgraph_ctxgc.replay.loading import conversations_of
from langgraph_ctxgc.replay.logs.read import LogReader

RULES, TASK, PLAN, DONE = "Be brief.", "Why does the café page fail?", "I will run it.", "A module is missing."
COMMAND, OUTPUT = {"command": "python cafe.py"}, "No module named menu"
FIRST, SECOND = "2025-03-14T09:00:05Z", "2025-03-14T09:07:00Z"
FUNCTION_CALL = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": json.dumps(COMMAND)}}
TOOL_USE = {"type": "tool_use", "id": "c1", "name": "bash", "input": COMMAND}
TOOL_RESULT = {
    "type": "tool_result",
    "tool_use_id": "c1",
    "content": [{"type": "text", "text": OUTPUT}],
    "is_error": True,
}

MESSAGES = [
    SystemMessage(RULES),
    HumanMessage(TASK),
    AIMessage([{"type": "text", "text": PLAN}, TOOL_USE], tool_calls=[{"id": "c1", "name": "bash", "args": COMMAND}]),
    ToolMessage(OUTPUT, tool_call_id="c1", status="error"),
    AIMessage(DONE),
]

OPENAI = [
    {"role": "developer", "content": RULES},
    {"role": "user", "content": [{"type": "text", "text": TASK}]},
    {"role": "assistant", "content": PLAN, "tool_calls": [FUNCTION_CALL], "ts": FIRST},
    {"role": "tool", "tool_call_id": "c1", "content": OUTPUT, "is_error": True},
    {"role": "assistant", "content": DONE, "tool_calls": None, "ts": SECOND},
]

RESPONSES = {
    "instructions": RULES,
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": TASK}]},
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": PLAN}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", **FUNCTION_CALL["function"]},
        {"type": "function_call_output", "call_id": "c1", "output": OUTPUT},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]},
    ],
}

ANTHROPIC = {
    "system": [{"type": "text", "text": RULES}],
    "messages": [
        {"role": "user", "content": TASK},
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": PLAN}, TOOL_USE],
        },
        {"role": "user", "content": [TOOL_RESULT]},
        {"role": "assistant", "content": DONE},
    ],
}


def claude_entry(role, content, uuid, id=None, time=FIRST, **more):
    message = {"role": role, "content": content, "id": id}
    return {"type": role, "uuid": uuid, "timestamp": time, "isSidechain": False, "message": message, **more}


CLAUDE_CODE = [
    {"type": "summary", "summary": "Café page"},
    claude_entry("user", TASK, "1"),
    claude_entry("assistant", [{"type": "text", "text": PLAN}], "2", "msg_1"),
    claude_entry("assistant", [TOOL_USE], "3", "msg_1"),
    claude_entry("assistant", [TOOL_USE], "3", "msg_1"),
    claude_entry("user", "Look around.", "4", isSidechain=True),
    claude_entry("user", [TOOL_RESULT], "5"),
    {"type": "system", "content": "Conversation compacted"},
    claude_entry("user", "So far we ran the page.", "6", isCompactSummary=True),
    claude_entry("assistant", [{"type": "text", "text": DONE}], "7", "msg_2", SECOND),
]


def swe_agent(reply, result):
    history = [
        {"role": "system", "content": RULES, "message_type": "system_prompt"},
        {"role": "user", "content": TASK, "message_type": "observation"},
        {"role": "assistant", "thought": PLAN, "action": COMMAND["command"], "message_type": "action", **reply},
        {"content": OUTPUT, "message_type": "observation", **result},
        {"role": "assistant", "content": DONE, "message_type": "action"},
    ]
    history = [{**entry, "agent": "main"} for entry in history]
    return {"trajectory": [{"action": "ls", "messages": history[:3]}], "history": history}


MINI = {
    "trajectory_format": "mini-swe-agent-1",
    "messages": [
        {"role": "system", "content": RULES},
        {"role": "user", "content": TASK},
        {
            "role": "assistant",
            "content": f"{PLAN}\n\n```bash\n{COMMAND['command']}\n```",
            "extra": {"response": {"created": 1741942805}},
        },
        {"role": "user", "content": f"<returncode>1</returncode>\n{OUTPUT}"},
        {"role": "assistant", "content": DONE, "extra": {"timestamp": 1741943220.0}},
        {"role": "exit", "content": ""},
    ],
}

CALL_METADATA = {
    "function_name": "bash",
    "tool_call_id": "c1",
    "model_response": {"id": "r1", "choices": [{"message": {"tool_calls": [FUNCTION_CALL]}}]},
}
OPENHANDS = [
    {"id": 0, "source": "agent", "action": "system", "args": {"content": RULES}},
    {"id": 1, "source": "user", "action": "message", "args": {"content": TASK}},
    {"id": 2, "source": "user", "action": "recall", "args": {"query": TASK}},
    {"id": 3, "source": "environment", "observation": "recall", "cause": 2, "content": "Added context"},
    {
        "id": 4,
        "timestamp": FIRST[:-1],
        "source": "agent",
        "action": "run",
        "args": {**COMMAND, "thought": PLAN, "hidden": False},
        "tool_call_metadata": CALL_METADATA,
    },
    {
        "id": 5,
        "source": "agent",
        "observation": "run",
        "cause": 4,
        "content": OUTPUT,
        "extras": {"metadata": {"exit_code": 1}},
    },
    {"id": 6, "timestamp": SECOND[:-1], "source": "agent", "action": "finish", "args": {"final_thought": DONE}},
]

ATIF = {
    "schema_version": "ATIF-v1.5",
    "steps": [
        {"step_id": 1, "source": "system", "message": RULES},
        {"step_id": 2, "source": "user", "message": TASK},
        {
            "step_id": 3,
            "source": "agent",
            "timestamp": FIRST,
            "message": PLAN,
            "tool_calls": [{"tool_call_id": "c1", "function_name": "bash", "arguments": COMMAND}],
            "observation": {"results": [{"source_call_id": "c1", "content": OUTPUT}]},
        },
        {"step_id": 4, "source": "agent", "timestamp": SECOND, "message": DONE},
    ],
}


def thread_state(length, checkpoint_id):
    return {
        "values": {"messages": [message.model_dump() for message in MESSAGES[:length]]},
        "checkpoint": {"thread_id": "t", "checkpoint_id": checkpoint_id},
    }


# name: the format that is recognised, and the log
SAMPLES = {
    "openai": ("OpenAI", OPENAI),
    "responses": ("OpenAI", RESPONSES),
    "anthropic": ("Anthropic", ANTHROPIC),
    "model_dump": ("LangChain", [message.model_dump() for message in MESSAGES]),
    "messages_to_dict": ("LangChain", messages_to_dict(MESSAGES)),
    "dumpd": ("LangChain", dumpd(MESSAGES)),
    "thread_state": ("LangChain", thread_state(5, "b")),
    "state_history": ("LangChain", [thread_state(5, "b"), thread_state(3, "a")]),
    "claude_code": ("Claude Code", CLAUDE_CODE),
    "swe_agent": (
        "SWE-agent",
        swe_agent({"content": PLAN, "tool_calls": [FUNCTION_CALL]}, {"role": "tool", "tool_call_ids": ["c1"]}),
    ),
    "swe_agent_text": ("SWE-agent", swe_agent({"content": f"{PLAN}\n```\npython cafe.py\n```"}, {"role": "user"})),
    "mini": ("mini-swe-agent", MINI),
    "openhands": ("OpenHands", OPENHANDS),
    "openhands_output": ("OpenHands", {"instance_id": "cafe-1", "instruction": TASK, "history": OPENHANDS}),
    "atif": ("ATIF", ATIF),
}


def read_log(path):
    return list(conversations_of([path], LogReader()))


def as_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
