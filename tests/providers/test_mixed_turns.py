"""Random conversations that mix the provider's tools with the agent's, through the real clients."""

import json
import random
from itertools import count, repeat

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctxgc import Collection, ContextGC
from tests.support import mock_anthropic_tools as claude
from tests.support.agents import THREAD
from tests.support.mock_providers import AnthropicServer, ResponsesServer
from tests.support.mock_server import NOTE, Raw, asks_for_note
from tests.support.server_tools import handbook, prose
from tests.support.versions import require

TURNS = 7
PIN = "Quote prices in euros."


def ledger(page):
    """Empty, or large and with what would be escaped on its way to a model."""
    return "" if page % 5 == 0 else json.dumps([{"row": n, "memo": "<ctxgc-note>"} for n in range(page % 4 * 400)])


@tool
def report(page: int) -> str:
    """Read a report."""
    return prose(page, 20 + page % 7 * 25)


@tool
def rows(page: int) -> str:
    """Rows of the ledger, for a program."""
    return ledger(page)


class Claude:
    """Answers what waits in the request, and then does something at random."""

    def __init__(self, rng):
        self.rng, self.numbers, self.program_inputs = rng, count(1), {}

    def __call__(self, body):
        if asks_for_note(body):
            return Raw(claude.text(NOTE))
        rng, n, blocks = self.rng, next(self.numbers), []
        for part in claude.parts(body["messages"]):
            if part.get("tool_use_id", "").startswith("rows_"):
                self.program_inputs.setdefault(int(part["tool_use_id"][5:]), set()).add(str(part["content"]))
        for id, waiting in claude.waiting_calls(body).items():
            if waiting["name"] == "code_execution" and rng.random() < 0.6:
                return Raw(claude.call(f"rows_{n}", "rows", id, page=n))
            blocks.append(claude.server_result(id, waiting["name"], prose(n, rng.randrange(5, 60))))
        name, id = rng.choice(["web_search", "web_fetch", "mcp"]), f"srvtoolu_{n}"
        if rng.random() < 0.4:
            done = f"{id}_done"
            blocks += [claude.server_call(done, name, query=str(n)), claude.server_result(done, name, prose(n, 50))]
        sources = claude.citations({"messages": [body["messages"], blocks]})
        blocks.append(claude.text(f"Finding {n}.", *rng.sample(sources, min(2, len(sources)))))
        own = claude.call(f"toolu_{n}", rng.choice(["report", "handbook"]), page=n)
        match rng.choice(["own", "own", "both", "both", "pause", "program", "answer"]):
            case "own":
                return Raw(*blocks, own)
            case "both":
                return Raw(*blocks, claude.server_call(id, name, query=str(n)), own)
            case "pause":
                waits = [claude.server_call(id, name, query=str(n))] * rng.randrange(2)
                return Raw(*blocks, *waits, stop_reason="pause_turn")
            case "program":
                program = claude.server_call(id, "code_execution", code="print(total())")
                return Raw(*blocks, program, claude.call(f"rows_{n}", "rows", id, page=n), container=claude.CONTAINER)
        return Raw(*blocks)


class GPT:
    def __init__(self, rng):
        self.rng, self.numbers = rng, count(1)

    def __call__(self, body):
        rng, n, items = self.rng, next(self.numbers), []
        part = {"type": "output_text", "text": f"Finding {n}.", "annotations": []}
        said = {"type": "message", "id": f"msg_{n}", "role": "assistant", "content": [part]}
        if asks_for_note(body):
            return Raw(said)
        remote = {"name": "find_issue", "server_label": "tracker", "arguments": f'{{"number":{n}}}'}
        if (last := body["input"][-1]).get("approve"):
            approval = {"approval_request_id": last["approval_request_id"]}
            items.append({"type": "mcp_call", "id": f"mcp_{n}", **remote, **approval, "output": prose(n, 60)})
        if rng.random() < 0.3:
            items.append({"type": "mcp_call", "id": f"mcp_free_{n}", **remote, "output": prose(n, 90)})
        if rng.random() < 0.1:
            ran = {"code": "print(1)", "container_id": "cntr_7", "outputs": [{"type": "logs", "logs": prose(n, 20)}]}
            items.append({"type": "code_interpreter_call", "id": f"ci_{n}", "status": "completed", **ran})
        own = {"name": "report", "arguments": json.dumps({"page": n})}
        patch = {"status": "completed", "operation": {"type": "delete_file", "path": f"old_{n}.txt"}}
        endings = [
            *[{"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}", **own}] * 3,
            *[{"type": "mcp_approval_request", "id": f"mcpr_{n}", **remote}] * 2,
            {"type": "apply_patch_call", "id": f"apc_{n}", "call_id": f"patch_{n}", **patch},
            said,
        ]
        return Raw(*items, rng.choice(endings))


def converse(rng, store, model, tools, next_messages, *middleware):
    """Between turns the process may restart, and the application may pin or ask for a commit."""
    budget, handoff, saver = rng.choice([7_000, 10_000, 16_000]), rng.random() < 0.6, InMemorySaver()
    gc, history, collection = None, [], Collection(keep_in_state=rng.choice([None, None, 4]))
    for turn in range(TURNS):
        if gc is None or rng.random() < 0.3:
            if gc:
                gc.close()
            gc = ContextGC(budget, pins=[PIN], handoff=handoff, store=store, collection=collection)
            stops = ["tools"] if rng.random() < 0.4 else []
            ours = [*middleware, gc.middleware()]
            agent = create_agent(model, tools, middleware=ours, checkpointer=saver, interrupt_after=stops)
        given = {"messages": next_messages(turn, history)}
        while given or (agent.get_state(THREAD).next and rng.random() < 0.9):  # Or the user breaks in.
            list(agent.stream(given, THREAD, stream_mode=rng.choice(["updates", "messages"])))
            given = None
            if rng.random() < 0.15:
                gc.thread(THREAD).pin("rule", f"Rule {rng.randrange(100)} applies.")
            if rng.random() < 0.15:
                gc.thread(THREAD).commit()
        history = agent.get_state(THREAD).values["messages"]
    gc.close()


@pytest.mark.parametrize("seed", [*range(5), 106])
def test_claude_refuses_no_request(seed, tmp_path):
    require("langchain-anthropic", "1.9")
    from langchain_anthropic.middleware import AnthropicPauseTurnMiddleware

    rng = random.Random(seed)
    definition = {"name": "escalate", "description": "Call a manager.", "input_schema": {"type": "object"}}
    addition = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}

    def next_messages(turn, _):
        attached = [claude.document(f"Memo {turn}", prose(turn, 10))] * rng.randrange(2)
        return [HumanMessage([*attached, claude.text(f"Question {turn}.")]), *[SystemMessage([addition])] * (turn == 1)]

    player = Claude(rng)
    with AnthropicServer(repeat(player)) as server:
        model = server.model(betas=["mcp-client"], reuse_last_container=True, output_version=rng.choice(["v0", "v1"]))
        converse(
            rng, tmp_path / "gc.db", model, [report, handbook, rows], next_messages, AnthropicPauseTurnMiddleware(50)
        )
    bodies = [request.body for request in server.requests]
    assert server.rejections == []
    assert all(PIN in json.dumps(body) for body in bodies)
    assert all(got == {ledger(page)} for page, got in player.program_inputs.items())
    asked = [body for body in bodies if not asks_for_note(body)]
    for lasting in (["escalate" in claude.callable_tools(b) for b in asked], ["container" in b for b in asked]):
        assert lasting == sorted(lasting)


@pytest.mark.parametrize("seed", range(6))
def test_openai_refuses_no_request(seed, tmp_path):
    require("langchain-openai", "1.8")
    rng = random.Random(seed)
    addition = {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "escalate"}]}

    def next_messages(turn, history):
        last = history[-1].content[-1] if history and history[-1].type == "ai" else {}
        last = last.get("value", last)
        if last.get("type") == "apply_patch_call":
            done = {"call_id": last["call_id"], "status": "completed", "output": "Deleted."}
            return [HumanMessage([{"type": "apply_patch_call_output", **done}])]
        if last.get("type") == "mcp_approval_request" and rng.random() < 0.8:
            answer = {"approval_request_id": last["id"], "approve": rng.random() < 0.8}
            return [HumanMessage([{"type": "mcp_approval_response", **answer}])]
        return [HumanMessage(f"Question {turn}."), *[SystemMessage([addition])] * (turn == 0)]

    with ResponsesServer(repeat(GPT(rng))) as server:
        model = server.model(output_version=rng.choice(["responses/v1", "v1"]), disable_streaming=True)
        converse(rng, tmp_path / "gc.db", model, [report], next_messages)
    bodies = [request.body for request in server.requests]
    assert server.rejections == []
    assert all(PIN in json.dumps(body) and addition in body["input"] for body in bodies)
    in_sandbox = ["cntr_7" in json.dumps(body) for body in bodies if not asks_for_note(body)]
    assert in_sandbox == sorted(in_sandbox)
