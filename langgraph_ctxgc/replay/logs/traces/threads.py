"""Join traced model calls into conversations.

Each prompt repeats the history, perhaps trimmed or summarised. A call continues the earlier call whose reply its
prompt holds last, and adds what follows that reply. So the conversation is the whole history, with each call once.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from langgraph_ctxgc.replay.logs.conversation import ChatMessage, Conversation, ConversationBuilder
from langgraph_ctxgc.replay.logs.traces.payloads import TracedCall
from langgraph_ctxgc.replay.logs.traces.services import Span
from langgraph_ctxgc.tokens import count_tokens

_PLAIN_LOOKBACK = 20
"""How many earlier calls a prompt of plain text is compared with."""


@dataclass(eq=False)
class _LinkedCall:
    span: Span
    traced: TracedCall
    reply: ChatMessage
    previous: "_LinkedCall | None" = None
    added: Sequence[ChatMessage] = ()
    """What its prompt holds beyond the reply of `previous`."""
    quoted: ChatMessage | None = None
    """That reply as this prompt has it, which may be fuller than the output that was recorded."""
    next: "_LinkedCall | None" = None
    calls_to_end: int = 1


class Traces:
    """Gathers spans from any number of files, since a thread may be exported trace by trace, or page by page."""

    def __init__(self, skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._spans: dict[tuple[str, str], Span] = {}
        self._messages: dict[Hashable, ChatMessage] = {}

    def add(self, spans: Iterable[Span]) -> None:
        for span in spans:
            known = self._spans.get((span.trace, span.id))
            if known and known.traced and known.traced.reply:
                continue
            if span.traced:  # The prompts of a thread repeat each other, so they share their messages.
                prompt = tuple(self._messages.setdefault(m.content_key, m) for m in span.traced.prompt)
                span = replace(span, traced=replace(span.traced, prompt=prompt))
            self._spans[span.trace, span.id] = span

    @property
    def spans(self) -> list[Span]:
        return list(self._spans.values())

    def conversations(self) -> list[Conversation]:
        threads: dict[str, str] = {}
        for span in sorted(self._spans.values(), key=lambda span: (bool(span.parent), span.start or 0)):
            if span.thread:  # A sub-agent may have a thread of its own. The outermost is that of the trace.
                threads.setdefault(self._trace_of(span), f"thread {span.thread}")
        groups: defaultdict[tuple[str, str, str], list[_LinkedCall]] = defaultdict(list)
        for call in sorted(self._calls(), key=lambda call: (call.span.start or 0, len(call.traced.prompt))):
            trace = self._trace_of(call.span)
            groups[threads.get(trace, f"trace {trace}"), *self._agent_of(call.span)].append(call)
        found, names = [], Counter[str]()
        for (thread, _, agent), calls in groups.items():
            _link(calls)
            for chain in _chains(calls):
                name = f"{chain[0].span.file}#{thread}" + (f", {agent}" if agent else "")
                names[name] += 1
                found.append(self._conversation(chain, name if names[name] == 1 else f"{name} ({names[name]})"))
        return found

    def _calls(self) -> Iterator[_LinkedCall]:
        """The model calls that can be replayed. One that merely wraps another is not counted again."""
        wrappers = set()
        for span in filter(is_replayable, self._spans.values()):
            for above in self._ancestors(span):
                if above.kind in ("tool", "agent"):
                    break
                wrappers.add((above.trace, above.id))
        for key, span in self._spans.items():
            if not (traced := span.traced) or key in wrappers:
                continue
            if traced.prompt and traced.reply:
                yield _LinkedCall(span, traced, traced.reply)
            elif span.failed:
                self._skipped["model calls that failed"] += 1
            elif traced.cut_off:
                self._skipped["model calls whose JSON is cut off"] += 1
            else:
                self._skipped[f"model calls with no {'reply' if traced.prompt else 'prompt'} recorded"] += 1

    def _ancestors(self, span: Span) -> list[Span]:
        """The spans above this one, nearest first."""
        found: dict[str, Span] = {span.id: span}
        while (parent := self._spans.get((span.trace, span.parent))) and parent.id not in found:
            found[parent.id] = span = parent
        return list(found.values())[1:]

    def _trace_of(self, span: Span) -> str:
        return span.trace or [span, *self._ancestors(span)][-1].id

    def _agent_of(self, span: Span) -> tuple[str, str]:
        """The tool call that the agent ran in, if any, and the agent's name, unless it is the top graph."""
        ancestors = self._ancestors(span)
        tool = next((above for above in ancestors if above.kind == "tool"), None)
        if span.namespace:  # "research:<task id>|model:<task id>" is the model node of the subgraph "research".
            graphs = span.namespace.split("|")[:-1]
            # In a tool node, each task is another run of a sub-agent, even where the export lacks the tool's span.
            task = next((graph for graph in reversed(graphs) if graph.startswith("tools:")), "")
            name = "/".join(graph.partition(":")[0] for graph in graphs)
        else:
            task, name = "", next((above.name for above in ancestors if above.kind == "agent"), "")
        return (tool.id, f"in {tool.name}" + (f", {name}" if name and not task else "")) if tool else (task, name)

    def _conversation(self, chain: list[_LinkedCall], name: str) -> Conversation:
        builder = ConversationBuilder(self._skipped)
        for call in chain:
            for message in call.traced.prompt if call is chain[0] else call.added:
                builder.add(message, inherited=True)
            reply = call.next.quoted if call.next and call.next.quoted else call.reply
            builder.add(replace(reply if reply.text.strip() or reply.calls else call.reply, time=call.span.start))
        if plain := sum(call.traced.plain for call in chain):
            self._skipped["roles in prompts that were recorded as plain text"] += plain
        [(schemas, _)] = Counter(call.traced.schemas for call in chain).most_common(1)
        reports = [call.traced.usage for call in chain if call.traced.usage]
        return replace(
            builder.finish(name, chain[0].span.service),
            schema_tokens=count_tokens(schemas),
            reported=sum(reports[1:], reports[0]) if reports else None,
        )


def is_replayable(span: Span) -> bool:
    return bool(span.traced and span.traced.prompt and span.traced.reply)


def _link(calls: list[_LinkedCall]) -> None:
    """Link each of an agent's calls, given oldest first, to the call that it continues."""
    known: dict[Hashable, _LinkedCall] = {}
    for number, call in enumerate(calls):
        traced = call.traced
        prefixes = list(accumulate(traced.prompt, lambda before, m: hash((before, m.content_key)), initial=0))
        for position in reversed(range(len(traced.prompt))):
            if (message := traced.prompt[position]).role == "assistant":
                # The same reply to the same prompt; else the same reply; else a reworded reply to the same prompt.
                keys = ((prefixes[position], _reply_key(message)), _reply_key(message), prefixes[position])
                previous = next((known[key] for key in keys if key in known), None)
                # What the earlier prompt held already, such as an example, is not the reply to it.
                if previous and previous.traced.prompt[: position + 1] != traced.prompt[: position + 1]:
                    call.previous, call.quoted, call.added = previous, message, traced.prompt[position + 1 :]
                    break
        else:
            _link_without_reply(call, known, calls[max(0, number - _PLAIN_LOOKBACK) : number])
        own = [(prefixes[-1], _reply_key(call.reply)), _reply_key(call.reply), prefixes[-1]]
        ids = [traced.response_id, *(each.id for each in call.reply.calls)]
        known.update(dict.fromkeys([*own, *filter(None, ids)], call))


def _link_without_reply(call: _LinkedCall, known: dict[Hashable, _LinkedCall], recent: list[_LinkedCall]) -> None:
    """Link a call whose prompt quotes no reply: the provider holds the history, or the prompt is one growing text."""
    prompt = [message for message in call.traced.prompt if message.role != "system"]
    if not prompt:
        return
    if previous := known.get(call.traced.previous_response_id) or known.get(prompt[0].call_id):
        call.previous, call.added = previous, prompt
    elif call.traced.plain:
        for earlier in reversed(recent):
            before, text = earlier.traced.prompt[-1].text, prompt[0].text
            if earlier.traced.plain and len(text) > len(before) and text.startswith(before):
                added = text.removeprefix(before).replace(earlier.reply.text.strip(), "", 1)
                call.previous, call.added = earlier, [ChatMessage("user", added)]
                return


def _reply_key(reply: ChatMessage) -> Hashable:
    """A key by which to recognise a reply in later prompts, which may have reformatted it."""
    return tuple((call.id, call.name) for call in reply.calls) or ("text", *reply.text.split())


def _chains(calls: list[_LinkedCall]) -> Iterator[list[_LinkedCall]]:
    """Split linked calls into conversations. At a fork the longest branch goes on; a retry or a title stands alone."""
    for call in reversed(calls):
        if call.previous and call.calls_to_end >= call.previous.calls_to_end:
            call.previous.next, call.previous.calls_to_end = call, call.calls_to_end + 1
    for call in calls:
        if not call.previous or call.previous.next is not call:
            chain = [call]
            while following := chain[-1].next:
                chain.append(following)
            yield chain
