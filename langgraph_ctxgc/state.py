"""What the collector remembers of a thread: small, versioned, plain JSON, holding addresses wherever it can."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from langgraph_ctxgc.errors import StoreError

STATE_KEY = "_ctxgc"
VERSION = 1
_STORED_AS = {"evicted": "relics", "entries": "extras"}
_FIELD_OF = {stored: name for name, stored in _STORED_AS.items()}

Layer = Literal["L0", "L1", "L2", "L3"]


@dataclass(frozen=True)
class Edit:
    """One change to the view. The history itself is never edited."""

    kind: Literal["trim", "prune", "mask", "fold"]
    address: str
    """An object (`s482913`), a result (`s482913.1`) or an argument (`s482913.1.content`)."""
    reason: str = ""
    tokens: int = 0
    """For a trim, the size to shorten to."""
    text: str = ""
    """For a masked result, a gist of your own to show in its stub."""


@dataclass(frozen=True)
class Note:
    """Text of ours for the prompt. It is sent again only when the text for its slot changes, or after a commit."""

    slot: str
    text: str
    """Foreign text in it must already be quoted."""
    layer: Layer = "L1"
    """L0 notes carry authority, so they never travel inside a tool result."""
    urgent: bool = False
    """It answers a direct question, so L3's share neither counts it nor holds it back."""


@dataclass(frozen=True)
class Attachment:
    """Notes that were sent once, and so stay where they are until a commit."""

    anchor: str
    place: Literal["before", "inside", "after"]
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Failure:
    """A call that failed, and has not succeeded since."""

    address: str
    tool: str
    call: str
    cause: str
    rules_out: str
    """What there is no point in trying."""
    lasting: bool
    """A block such as a permission or a quota, which trying again will not lift."""
    kind: str
    attempts: int
    first_at: float | None
    """Of the first attempt, in epoch seconds."""
    last_at: float | None
    first_address: str = field(repr=False)
    key: str = field(repr=False)
    subject: str = field(repr=False)


@dataclass(frozen=True)
class EvictedSummary:
    """What must outlive messages that were deleted from the history."""

    steps: int = 0
    words: tuple[tuple[str, str], ...] = ()
    failures: tuple[Failure, ...] = ()
    changes: Mapping[str, int] = field(default_factory=dict)
    unlisted: tuple[str, ...] = ()
    """The subjects of the open failures that `failures` has no room for. The archive has their records."""
    trail: str = ""
    """A hash of all addresses that have left. It tells this branch's moves in the audit log from those of others."""
    findings: tuple[str, ...] = ()
    """Entries of the digest's timeline, oldest first."""
    first_reply: str = ""
    """The address of the answer to the first request, once it has left."""


@dataclass(frozen=True)
class Summary:
    """A model's account of every step up to `through`."""

    through: str
    text: str
    alone: bool = False
    """A full compaction: it stands in place of the digest's files and excerpts too."""
    own: bool = False
    """The agent's own note, and not a helper model's summary."""
    chain: int | None = None
    """That of the object `through` at the latest commit, if it was in the history."""


@dataclass(frozen=True)
class Commit:
    """The recipe for the digest, which is written again from the history when needed."""

    number: int
    at: str
    """The newest object at the time."""
    room: int
    """The tokens that the layers' shares refer to."""
    folded_through: str | None = None
    kept: tuple[str, ...] = ()
    """Objects up to `folded_through` that stay in view."""
    standing: tuple[Note, ...] = ()
    summary: Summary | None = None
    checksum: int = 0
    emergency: bool = False
    """Something in active use had to be cut."""
    spare: int | None = None
    """What the newest step leaves of the budget, if that is less than `room`."""


@dataclass(frozen=True)
class Sent:
    """The latest request."""

    newest: str | None = None
    chain: int = 0
    at: float = 0.0
    gap: float = 0.0
    """Seconds since the request before it."""
    tokens: int = 0
    budget: int = 0
    overhead: int = 0
    recall: bool = True
    queries: bool = False
    doubts: tuple[str, ...] = ()
    """Why the collector could not vouch for it."""
    extends: bool = False
    """It began with the whole request before it, so a cache hit was possible."""
    observed: bool = False
    carried: float = 0.0
    """What resending collectable tokens has cost since the last commit."""
    retained: int = 0
    """What the last commit left, besides the fixed part."""
    replan_above: int = 0


@dataclass(frozen=True)
class Calibration:
    """What the provider's usage reports have taught."""

    provider: str = ""
    scale: float = 1.0
    hidden: int = 0
    """Tokens that the model node adds out of our sight."""
    counted: int = 0
    reported: int = 0
    ceiling: int | None = None
    """Our count of a size that the provider refused, less a margin."""
    ceiling_at: float = 0
    ttl: float | None = None
    hits: bool = False
    misses: int = 0
    """In a row."""


@dataclass(frozen=True)
class State:
    commit: Commit | None = None
    edits: tuple[Edit, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    unsigned_through: str | None = None
    """Reasoning up to this object was signed over a prefix that no longer exists."""
    pins: Mapping[str, str] = field(default_factory=dict)
    failed_at: Mapping[str, int] = field(default_factory=dict)
    """When failed results arrived, by address."""
    evicted: EvictedSummary = field(default_factory=EvictedSummary)
    sent: Sent = field(default_factory=Sent)
    calibration: Calibration = field(default_factory=Calibration)
    entries: Mapping[str, Any] = field(default_factory=dict)
    """What guards, metering and the rest keep. Only a `StateKey` reads or writes it."""


@cache
def _adapter() -> TypeAdapter[State]:
    return TypeAdapter(State)


def dump_state(state: State) -> dict[str, Any]:
    fields = _adapter().dump_python(state, mode="json", exclude_defaults=True)
    return {"v": VERSION, **{_STORED_AS.get(name, name): value for name, value in fields.items()}}


def load_state(stored: object) -> State | None:
    """None if `stored` is damaged. Nothing stored is a fresh state."""
    if stored is None:
        return State()
    if not isinstance(stored, Mapping) or not isinstance(version := stored.get("v"), int):
        return None
    if version > VERSION:
        raise StoreError(
            f"This thread's collector state has format {version}, and this release reads {VERSION}. "
            "Upgrade langgraph-ctxgc."
        )
    try:
        return _adapter().validate_python({_FIELD_OF.get(key, key): value for key, value in stored.items()})
    except ValidationError:
        return None
