"""What the mock providers share: a loopback server that checks each request, then plays the next scripted reply.

    with AnthropicServer([AIMessage("Hello.")], window=8000) as server:
        server.model().invoke("Hi.")
        assert server.rejections == []

A reply may be a function of the request. The rules are those that the providers document.
Tokens are four characters of JSON, and an image is 1,000 of them.
"""

import hashlib
import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat

from langchain_core.messages import AIMessage

NOTE = "The work goes on."
_BASE64 = re.compile(r"iVBORw0KGgo[\w+/=-]*")
_IMAGE = "." * 4000


class Rejected(Exception):
    """A request that the provider would answer with HTTP 400."""


def require(condition, reason):
    if not condition:
        raise Rejected(reason)


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def asks_for_note(body):
    last = [
        message
        for message in body.get("messages") or body.get("input") or body["contents"]
        if message.get("role") != "system"
    ][-1]
    return "<ctxgc-handoff" in json.dumps(last)


def with_notes(script):
    """The script, in which a request for a note takes no turn."""
    replies = iter(script)

    def answer(body):
        reply = AIMessage(NOTE) if asks_for_note(body) else next(replies, AIMessage("Done."))
        return reply(body) if callable(reply) else reply

    return repeat(answer)


class Raw:
    """A scripted reply in the provider's own form: its blocks or items, and further fields of the response."""

    text, tool_calls = "", ()

    def __init__(self, *blocks, **fields):
        self.blocks, self.fields = list(blocks), fields


@dataclass(frozen=True)
class Request:
    """An accepted request. `units` are its tools, system prompt and messages, in the order they are cached."""

    body: dict
    units: list
    tokens: int
    cached: int
    written: int = 0
    """Tokens stored in a cache that charges for that."""

    def extends(self, earlier):
        return self.units[: len(earlier.units)] == earlier.units


class MockServer:
    """Subclasses give `model`, `units`, `check`, `overflow`, `error`, `answer` and, to stream, `events`."""

    def __init__(self, script=(), *, window=1_000_000, characters_per_token=4, reasoning=True):
        self.script = iter(script)
        self.window = window
        self.characters_per_token = characters_per_token
        self.reasoning = reasoning
        self.requests = []
        self.rejections = []
        self.overflows = []
        self._lock = threading.Lock()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.mock = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    @property
    def calls(self):
        """The requests that did not ask for a note."""
        return [request for request in self.requests if not asks_for_note(request.body)]

    @property
    def prefix_breaks(self):
        """How many requests were not the one before them plus new messages."""
        return sum(not later.extends(earlier) for earlier, later in zip(self.requests, self.requests[1:], strict=False))

    def respond(self, body):
        with self._lock:
            try:
                self.check(body)
            except Rejected as reason:
                self.rejections.append(str(reason))
                return 400, self.error(str(reason))
            units = [json.dumps(unit, sort_keys=True, ensure_ascii=False) for unit in self.units(body)]
            tokens = self._tokens(units)
            if tokens > self.window:
                self.overflows.append(tokens)
                return 400, self.error(self.overflow(tokens))
            self.requests.append(Request(body, units, tokens, *self.use_cache(body, units)))
            reply = next(self.script, None) or AIMessage("Done.")
            reply = reply(body) if callable(reply) else reply
            thought = f"Thought {len(self.requests)}." if self.reasoning else None
            return 200, self.answer(self.requests[-1], reply, thought)

    def use_cache(self, body, units):
        """The tokens read and written. This cache is automatic, and holds the last request."""
        return self._tokens(self._shared(units)), 0

    def bill(self, read, write):
        """The price of all input so far, in uncached tokens."""
        return sum(r.tokens - r.cached - r.written + read * r.cached + write * r.written for r in self.requests)

    def _shared(self, units):
        before = self.requests[-1].units if self.requests else []
        differs = (at for at, (old, new) in enumerate(zip(before, units, strict=False)) if old != new)
        return units[: next(differs, len(before))]

    def _tokens(self, units):
        return int(sum(len(_BASE64.sub(_IMAGE, unit)) for unit in units) / self.characters_per_token)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        mock = self.server.mock
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = mock.respond(body)
        kind, text = "application/json", json.dumps(answer)
        if status == 200 and (body.get("stream") or "alt=sse" in self.path):
            kind, text = "text/event-stream", "".join(map(_event, mock.events(answer)))
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"
