"""Recognises a provider, and says how its cache is priced and what it does with reasoning."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

from langchain_core.messages import AIMessage

from langgraph_ctxgc.errors import SettingsError
from langgraph_ctxgc.providers.media import (
    CLAUDE_MEDIA,
    GEMINI_2_MEDIA,
    GEMINI_MEDIA,
    OPENAI_MEDIA,
    UNKNOWN_MEDIA,
    MediaPrices,
)
from langgraph_ctxgc.providers.models import BoundModel, models_in


@dataclass(frozen=True)
class Cache:
    """The terms of a prompt cache. Prices are multiples of the price of uncached input."""

    read: float
    """The price of a token found in the cache."""
    write: float
    """The price of a token that is sent for the first time."""
    ttl: float
    """Seconds without a request after which the cache is cold."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
                raise SettingsError(f"Cache {name} is {value!r}. Give a number that is not negative.")
        if not 0 < self.read <= self.write < math.inf:
            raise SettingsError(
                f"Cache has read={self.read} and write={self.write}. Give both as multiples of the uncached price, "
                "with 0 < read <= write, as in Cache(read=0.1, write=1.25, ttl=300)."
            )

    @classmethod
    def preset(cls, name: str) -> "Cache":
        """The terms of a provider, of a "provider:model", or of "anthropic-1h", "openai-12h" or "none"."""
        if isinstance(name, str) and name in _PRESETS:
            return _PRESETS[name]
        try:
            return provider_named(name).cache
        except SettingsError:
            known = ", ".join([*_PROVIDERS, *_PRESETS])
            raise SettingsError(f'There is no cache preset {name!r}. Use "provider:model" or one of {known}.') from None


@dataclass(frozen=True)
class Provider:
    """What the collector has to know about whoever receives the prompt."""

    name: str
    cache: Cache
    reasoning: Literal["keep", "bound"] = "keep"
    """Bound reasoning is signed over all that precedes it, so after an edit it must be stripped for good."""
    prefers_turn_commit: bool = False
    """An edit inside a tool loop costs the model its reasoning, so commits should wait for a user message."""
    needs_markers: bool = False
    """It caches only the requests that ask for it."""
    alternates: bool = False
    """Its chat template refuses two turns of one role in a row, and a user message after a tool result."""
    media: MediaPrices = UNKNOWN_MEDIA
    api: str = field(default="", compare=False)
    """The format in which its client sends and receives reasoning. Empty if that is not known."""

    @property
    def defers_tools(self) -> bool:
        """Whether its client may pass `defer_loading` on. The others send such a tool like any other."""
        return self.api in ("anthropic", "openai", "")


OUTPUT_PRICE = 5
"""Times the price of input."""
GENERIC = Provider("generic", Cache(read=0.1, write=1.25, ttl=300))

_AUTOMATIC = Cache(read=0.1, write=1, ttl=600)
_CLAUDE = Provider(
    "anthropic", GENERIC.cache, "bound", prefers_turn_commit=True, needs_markers=True, media=CLAUDE_MEDIA
)
# Each entry describes the provider's current models; `_recognise` corrects it for a named model.
_PROVIDERS = {
    provider.name: provider
    for provider in (
        _CLAUDE,
        replace(_CLAUDE, name="bedrock"),
        Provider("openai", Cache(read=0.1, write=1.25, ttl=1800), prefers_turn_commit=True, media=OPENAI_MEDIA),
        Provider("gemini", Cache(read=0.1, write=1, ttl=300), prefers_turn_commit=True, media=GEMINI_MEDIA),
        Provider("deepseek", Cache(read=0.02, write=1, ttl=7200)),
        Provider("mistral", _AUTOMATIC, alternates=True),
        Provider("anthropic-compatible", GENERIC.cache),
        Provider("openai-compatible", _AUTOMATIC),
        GENERIC,
    )
}
_PRESETS = {
    "anthropic-1h": Cache(read=0.1, write=2, ttl=3600),
    "openai-12h": Cache(read=0.1, write=2.5, ttl=43_200),
    "none": Cache(read=1, write=1, ttl=0),
}
# The names that `init_chat_model` uses for the same providers.
_ALIASES = {
    "anthropic_bedrock": "bedrock",
    "azure_openai": "openai",
    "bedrock_converse": "bedrock",
    "google_anthropic_vertex": "anthropic",
    "google_genai": "gemini",
    "google_vertexai": "gemini",
    "mistralai": "mistral",
    "ollama": "openai-compatible",
}
_VERSION = re.compile(
    r"(?:claude|fable|mythos|opus|sonnet|haiku|gpt|gemini)-(?:[a-z]{1,12}-)?v?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)"
)
_OPENAI_MODEL = re.compile(r"gpt-\d|gpt-daybreak|\bo\d\b|codex")
_CLAUDE_MODEL = re.compile(r"claude|(?:fable|mythos|opus|sonnet|haiku)-\d")
_MISTRAL_MODEL = re.compile(r"(?:mi|mini|magi|dev|code|math)stral|(?:mi|pi|vo)xtral")
# A word in the name of a client or in a reply's `model_provider`, and the format that it stands for. The first counts.
_APIS = {
    "anthropic": "anthropic",
    "bedrock": "bedrock",
    "openai": "openai",
    "deepseek": "openai",
    "google": "gemini",
    "ollama": "ollama",
}
_LATEST = (99, 0)
# These keep a prefix for up to a day. That is no promise, and the first miss shortens it.
_KEPT_A_DAY = re.compile(r"gpt-(?:4\.1|5|5\.[1245])(?:-\d{4}.*)?$")
_NOVA_WITH_CACHE, _KEPT_HALF_AN_HOUR = re.compile(r"nova-(?:2-)?(?:micro|lite|pro)"), re.compile(r"ergo|glm-5\.4")
# Their profiles give the limit on input, and not the whole window.
_INPUT_LIMIT = 272_000


def provider_named(name: str) -> Provider:
    """The provider called `name`, which may also be "provider:model"."""
    route, _, model = str(name).lower().partition(":")
    route = _ALIASES.get(route, route)
    if route not in _PROVIDERS or not isinstance(name, str):
        raise SettingsError(f'There is no provider {name!r}. Use "provider:model" or one of {", ".join(_PROVIDERS)}.')
    literal = not model or route in (GENERIC.name, "anthropic-compatible")
    return (None if literal else _maker(route, model)) or _PROVIDERS[route]


def provider_of_model(model: object, settings: Mapping[str, Any] | None = None) -> Provider | None:
    """The provider of a model called with `settings`; with fallbacks, that of the first choice."""
    bound = next(models_in(model, settings), None)
    if bound is None:
        return None
    provider = _recognise(bound.client, bound.name)
    if provider and bound.option("prompt_cache_retention") == "in_memory":
        return replace(provider, cache=replace(provider.cache, ttl=min(provider.cache.ttl, _AUTOMATIC.ttl)))
    marker = bound.option("cache_control", "prompt_cache_options")
    if provider is None or not isinstance(marker, Mapping):
        return provider
    longer = _PRESETS.get({"1h": "anthropic-1h", "12h": "openai-12h"}.get(str(marker.get("ttl")), ""))
    return replace(provider, cache=replace(longer, read=provider.cache.read)) if longer else provider


def provider_of_reply(reply: AIMessage) -> Provider | None:
    """The provider that wrote a reply, from its metadata or else from the shape of its reasoning."""
    metadata = reply.response_metadata
    route = str(metadata.get("model_provider") or "")
    provider = _recognise(route, str(metadata.get("model_name") or metadata.get("model") or ""))
    if provider is None and not route and isinstance(reply.content, list):
        for block in reply.content:
            if isinstance(block, dict) and block.get("type") in ("thinking", "redacted_thinking"):
                return replace(_CLAUDE, api="anthropic")
    return provider


def input_window(model: object) -> int | None:
    """The tokens a request may have: the window less room for output, and the smallest among fallbacks."""
    return min(filter(None, map(_input_window, models_in(model))), default=None)


def _input_window(bound: BoundModel) -> int | None:
    profile = bound.model.profile or {}
    window = profile.get("max_input_tokens")
    if not window or window == _INPUT_LIMIT:
        return window or None
    asked = bound.option("max_tokens", "max_completion_tokens", "max_output_tokens")
    if isinstance(asked, int) and asked > 0:
        return window - min(asked, window // 2)
    return window - min(profile.get("max_output_tokens") or window // 8, window // 4)


@lru_cache(maxsize=256)
def _recognise(route: str, model: str) -> Provider | None:
    """`route` names the client, as the model or its reply gives it."""
    route, model = route.lower(), model.lower()
    api = next((api for word, api in _APIS.items() if word in route), "")
    if api == "gemini" and "claude" in model:  # Vertex AI serves Claude in Anthropic's format.
        api = "anthropic"
    provider = _maker(route, model)
    return provider and replace(provider, api=api)


def _maker(route: str, model: str) -> Provider | None:
    """The model's name counts for more than the route: gateways and clients serve many makers' models."""
    found = _VERSION.search(model)
    version = (int(found[1]), int(found[2] or 0)) if found else _LATEST
    if _CLAUDE_MODEL.search(model) or (not model and ("bedrock" in route or "anthropic" in route)):
        return _claude("bedrock" if "bedrock" in route else "anthropic", model, version)
    if _MISTRAL_MODEL.search(model) or "mistral" in route:
        return _PROVIDERS["mistral"]
    if "bedrock" in route and not _OPENAI_MODEL.search(model):
        # Ergo and GLM also cache unasked, and the client would put a marker on the tools, where Ergo takes none.
        cache = replace(GENERIC.cache, ttl=1800) if _KEPT_HALF_AN_HOUR.search(model) else GENERIC.cache
        return Provider("bedrock", cache, needs_markers=bool(_NOVA_WITH_CACHE.search(model)))
    if "deepseek" in model or "deepseek" in route:
        return _reading_at(0.033 if "pro" in model else 0.02, _PROVIDERS["deepseek"])
    if "anthropic" in route:
        return _PROVIDERS["anthropic-compatible"]
    if "gemini" in model or "gemini" in route or "google" in route:
        return _gemini(version)
    if _OPENAI_MODEL.search(model) or "azure" in route or (route == "openai" and not model):
        return _openai(model, version)
    return _PROVIDERS["openai-compatible"] if "openai" in route or "ollama" in route else None


def _claude(name: str, model: str, version: tuple[int, int]) -> Provider:
    read = 0.1
    if (5, 1) <= version < _LATEST and "haiku" not in model:
        read = 0.025 if "fable" in model or "mythos" in model else 0.05
    # Older models do not check the prefix, and in manual thinking mode they need their thinking back.
    bound = version >= (5, 1)
    return replace(
        _reading_at(read, _PROVIDERS[name]),
        reasoning="bound" if bound else "keep",
        prefers_turn_commit=bound,
        # Bedrock refuses markers for the models that it has no cache for.
        needs_markers=name != "bedrock" or version >= (3, 7) or "3-5-haiku" in model,
        media=CLAUDE_MEDIA if version >= (4, 7) else replace(CLAUDE_MEDIA, image=1568),
    )


def _gemini(version: tuple[int, int]) -> Provider:
    read = 0.25 if version < (2, 5) else 0.05 if (4, 0) <= version < _LATEST else 0.1
    provider = _reading_at(read, _PROVIDERS["gemini"])
    return provider if version >= (3, 0) else replace(provider, prefers_turn_commit=False, media=GEMINI_2_MEDIA)


def _openai(model: str, version: tuple[int, int]) -> Provider:
    if version < (5, 6) or (version == _LATEST and re.search(r"\bo\d\b", model)):
        read = 0.1 if (5, 0) <= version < _LATEST else 0.5 if re.search(r"gpt-4o|\bo1\b|\bo3-mini", model) else 0.25
        cache = replace(_AUTOMATIC, read=read, ttl=86_400 if _KEPT_A_DAY.search(model) else _AUTOMATIC.ttl)
        return Provider("openai", _PRESETS["none"] if "-pro" in model else cache, media=OPENAI_MEDIA)
    read = 0.05 if (6, 1) <= version < _LATEST and "-sol" in model else 0.1
    return replace(_reading_at(read, _PROVIDERS["openai"]), prefers_turn_commit=version >= (6, 2))


def _reading_at(read: float, provider: Provider) -> Provider:
    return replace(provider, cache=replace(provider.cache, read=read))
