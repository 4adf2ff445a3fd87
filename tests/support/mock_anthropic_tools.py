"""Claude's rules for the tools that it runs itself, and the blocks to script them with."""

from tests.support.mock_server import require

CODE = "code_execution_20260120"
CONTAINER = {"id": "container_7", "expires_at": "2030-01-01T00:00:00Z"}


def text(words, *citations):
    return {"type": "text", "text": words, **({"citations": list(citations)} if citations else {})}


def call(id, name, program=None, **args):
    caller = {"caller": {"type": CODE, "tool_id": program}} if program else {}
    return {"type": "tool_use", "id": id, "name": name, "input": args, **caller}


def server_call(id, name, **args):
    if name == "mcp":
        return {"type": "mcp_tool_use", "id": id, "name": "find_issue", "server_name": "tracker", "input": args}
    return {"type": "server_tool_use", "id": id, "name": name, "input": args}


def server_result(id, name, words):
    if name == "web_search":
        content = [{"type": "web_search_result", "url": url(id), "title": words[:60], "encrypted_content": "e30="}]
    elif name == "web_fetch":
        content = {"type": "web_fetch_result", "url": url(id), "content": document(id, words)}
    elif name == "code_execution":
        content = {"type": "code_execution_result", "stdout": words, "stderr": "", "return_code": 0, "content": []}
    else:
        return {"type": "mcp_tool_result", "tool_use_id": id, "content": [text(words)], "is_error": False}
    return {"type": f"{name}_tool_result", "tool_use_id": id, "content": content}


def url(id):
    return f"https://example.org/{id}"


def document(title, words):
    source = {"type": "text", "media_type": "text/plain", "data": words}
    return {"type": "document", "title": title, "source": source, "citations": {"enabled": True}}


def citations(body):
    """One for each source in a request."""
    found = []
    for part in parts(body["messages"]):
        cited = {"cited_text": "A quotation."}
        if part.get("type") == "document":
            place = {"document_index": sum("document_index" in c for c in found), "document_title": part.get("title")}
            found.append({"type": "char_location", **cited, **place, "start_char_index": 0, "end_char_index": 9})
        elif part.get("type") == "search_result":
            place = {"search_result_index": sum("search_result_index" in c for c in found), "source": part["source"]}
            ends = {"start_block_index": 0, "end_block_index": 1}
            found.append({"type": "search_result_location", **cited, **place, "title": part["title"], **ends})
        elif part.get("type") == "web_search_result":
            place = {"url": part["url"], "title": part["title"], "encrypted_index": "e30="}
            found.append({"type": "web_search_result_location", **cited, **place})
    return found


def parts(value):
    """Every object nested in a value."""
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(inner)


def waiting_calls(body):
    """The server calls that have no result yet, by id."""
    found = [part for part in parts(body["messages"]) if "type" in part]
    answered = {part.get("tool_use_id") for part in found}
    return {p["id"]: p for p in found if p["type"].endswith("_tool_use") and p["id"] not in answered}


def callable_tools(body):
    names = {tool.get("name") for tool in body.get("tools", []) if not tool.get("defer_loading")}
    for part in parts(body["messages"]):
        if part.get("type") == "tool_addition":
            names.add(part["tool"].get("definition", part["tool"])["name"])
        elif part.get("type") == "tool_removal":
            require(part["tool"]["name"] in names, "tool_removal names a tool that is not offered")
            names.remove(part["tool"]["name"])
        elif "tool_name" in part:
            names.add(part["tool_name"])
    return names


def is_servers(block):
    return block["type"] not in (
        "text",
        "thinking",
        "redacted_thinking",
        "tool_use",
        "tool_result",
        "image",
        "document",
    )


def check_server_tools(body, messages, written):
    """`messages` has each role with its blocks, and `written` every block that the server has replied with."""
    started, waiting, calls = set(), set(), set()
    for at, (role, blocks) in enumerate(messages):
        if role == "system":
            after = messages[at + 1][0] if at + 1 < len(messages) else "assistant"
            require((messages[at - 1][0], after) == ("user", "assistant"), "a system message is out of place")
        if role == "user" and waiting:
            only_results = all(block["type"] == "tool_result" for block in blocks)
            require(only_results, f"{min(waiting)} was found without a corresponding result block")
        for block in blocks:
            _check_block(role, block, started, written)
            if block["type"].endswith("_tool_use"):
                started.add(block["id"])
                waiting.add(block["id"])
            waiting.discard(block.get("tool_use_id"))
            calls.add(block.get("id"))
    for block in written:
        if program := block.get("caller", {}).get("tool_id"):
            require(program not in started or block["id"] in calls, "a call of a program is missing")
            require(program not in waiting or body.get("container") == CONTAINER["id"], "container_id is required")
    sources = citations(body)
    for part in parts(body["messages"]):
        if str(part.get("type")).endswith("_location"):
            require(without_nulls(part) in sources, "Invalid index in citation")
    callable_tools(body)


def _check_block(role, block, started, written):
    if role == "assistant" and is_servers(block) and any(own["type"] == block["type"] for own in written):
        require(without_nulls(block) in written, f"the {block['type']} block was modified")
    if block["type"].endswith("_tool_result"):
        require(block["tool_use_id"] in started, f"unexpected `tool_use_id` found in `{block['type']}` blocks")
    if program := block.get("caller", {}).get("tool_id"):
        require(program in started, "caller.tool_id names no server_tool_use")
    if block["type"] == "tool_result":
        kinds = {part["type"] for part in block["content"]}
        require("search_result" not in kinds or len(kinds) == 1, "all blocks must be of type `search_result`")


def without_nulls(value):
    """The SDK fills in the fields that a reply left out."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value
