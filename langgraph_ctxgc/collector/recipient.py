"""Works out which provider receives a request: from the settings, the model, its replies or its refusals."""

from dataclasses import replace

from langchain_core.messages import AIMessage

from langgraph_ctxgc.calls.model_call import ModelCall
from langgraph_ctxgc.calls.options import Options
from langgraph_ctxgc.errors import Alerts
from langgraph_ctxgc.history.heap import Heap
from langgraph_ctxgc.providers.catalog import GENERIC, Provider, provider_of_reply
from langgraph_ctxgc.providers.usage import TokenCounts
from langgraph_ctxgc.state import State
from langgraph_ctxgc.state_keys import StateKey, with_entries

_ALTERNATES = StateKey("alternates", bool)
# Tokenizers differ by less than this, and no window is smaller.
_SHARE_READ, _SMALLEST_WINDOW = 0.6, 2048


def recipient(options: Options, call: ModelCall, heap: Heap, state: State) -> Provider:
    seen = call.provider
    if seen is None:
        replies = (heap.history[item.start] for item in reversed(heap.objects[-8:]))
        found = (provider_of_reply(reply) for reply in replies if isinstance(reply, AIMessage))
        seen = next(filter(None, found), GENERIC)
    # The user names the model's maker. The format is still that of the client.
    provider = replace(options.provider, api=seen.api) if options.provider else seen
    if call.roles_refused or _ALTERNATES.get(state):
        provider = replace(provider, alternates=True)
    return replace(provider, cache=options.cache) if options.cache else provider


def remembering_refusal(state: State, call: ModelCall) -> State:
    """A thread whose roles were refused once alternates them from then on."""
    return with_entries(state, _ALTERNATES.set(True)) if call.roles_refused else state


def warn_if_truncated(alerts: Alerts, call: ModelCall, provider: Provider, sent: int, usage: TokenCounts) -> None:
    """Where the model is out of sight, only the count in a reply shows that Ollama has dropped messages."""
    unseen_ollama = provider.api == "ollama" and call.provider is None
    if unseen_ollama and sent > _SMALLEST_WINDOW and usage.input_tokens < sent * _SHARE_READ:
        alerts.once(
            "num_ctx",
            f"Ollama reports {usage.input_tokens} input tokens for a request of about {sent}. It silently drops the "
            "oldest messages beyond num_ctx, the task and the pins first. Set the model's num_ctx above the budget.",
        )
