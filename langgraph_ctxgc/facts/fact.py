"""A fact, where it belongs, and the plain record it is stored and exported as."""

import hashlib
import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.facts.redact import redact

MAX_CHARS = 100_000
_LATEST_TIME = 253_370_764_800  # the year 9999: anything later cannot be shown as a date


def short_hash(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Scope:
    """One agent of one thread, or a namespace. With neither, everyone who uses the store."""

    namespace: str | None = None
    thread_id: str | None = None
    agent: str = ""

    def __post_init__(self) -> None:
        if self.namespace is not None and not (isinstance(self.namespace, str) and self.namespace):
            raise InputError(f"A namespace is a non-empty string, such as a user id, not {self.namespace!r:.80}.")

    @cached_property
    def key(self) -> str:
        return short_hash(self.namespace, self.thread_id, self.agent)


@dataclass(frozen=True)
class Evidence:
    """The step or message that shows a fact, and the hash of its text."""

    address: str
    hash: str


@dataclass(frozen=True)
class Fact:
    """A timestamped statement with its source. It cannot be made without either."""

    fact: str
    source: str
    ts: float
    """When it became known, in epoch seconds."""
    type: str = "note"
    confidence: float = 1.0
    subject: str | None = None
    """What the fact settles, such as "database port". A newer fact on a subject supersedes the older."""
    mitigation: str | None = None
    files: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    evidence: Evidence | None = None
    expires: float | None = None
    """When it stops holding, in epoch seconds."""
    scope: Scope | None = field(default=None, compare=False, repr=False)
    version: int = field(default=0, compare=False)
    """The version of its scope that stored it."""

    def __post_init__(self) -> None:
        for name in ("fact", "source", "type"):
            _check_text(name, getattr(self, name))
        for name in ("subject", "mitigation"):
            if getattr(self, name) is not None:
                _check_text(name, getattr(self, name))
        for name in ("files", "symbols"):
            object.__setattr__(self, name, _texts(name, getattr(self, name)))
        _check_number("confidence", self.confidence, 1)
        _check_number("ts", self.ts, _LATEST_TIME)
        if self.expires is not None:
            _check_number("expires", self.expires, _LATEST_TIME)

    @cached_property
    def id(self) -> str:
        """The same for the same words on the same subject, so that duplicates merge."""
        return short_hash(canonical(self.fact), canonical(self.subject or ""))

    @property
    def searchable(self) -> str:
        return "\n".join(filter(None, (self.fact, self.subject, self.mitigation, *self.files, *self.symbols)))

    def holds_at(self, now: float) -> bool:
        return self.expires is None or now < self.expires

    def redacted(self) -> "Fact":
        return replace(
            self,
            fact=redact(self.fact),
            source=redact(self.source),
            subject=self.subject and redact(self.subject),
            mitigation=self.mitigation and redact(self.mitigation),
            files=tuple(map(redact, self.files)),
            symbols=tuple(map(redact, self.symbols)),
        )

    def merged(self, duplicate: "Fact") -> "Fact":
        """The more confident telling, the later time, and the details of both."""
        older, newer = sorted((self, duplicate), key=lambda fact: fact.ts)
        best, other = (older, newer) if older.confidence > newer.confidence else (newer, older)
        return replace(
            best,
            ts=newer.ts,
            expires=newer.expires,
            type=other.type if best.type == "note" else best.type,
            mitigation=best.mitigation or other.mitigation,
            evidence=best.evidence or other.evidence,
            files=older.files + newer.files,
            symbols=older.symbols + newer.symbols,
        )

    def to_record(self) -> dict[str, Any]:
        """Plain JSON, without the scope and version, which belong to the store."""
        record = {name: getattr(self, name) for name in RECORD_FIELDS}
        record.update(files=list(self.files), symbols=list(self.symbols))
        record.update(evidence=self.evidence and dict(vars(self.evidence)))
        return {name: value for name, value in record.items() if value not in (None, [])}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], scope: Scope | None = None, version: int = 0) -> "Fact":
        given = {name: value for name, value in record.items() if value is not None}
        if unknown := [name for name in given if name not in RECORD_FIELDS]:
            raise InputError(f"A fact has no field {unknown[0]!r:.80}. Its fields are {', '.join(RECORD_FIELDS)}.")
        if missing := [name for name in ("fact", "source", "ts") if name not in given]:
            raise InputError(f"A fact needs {missing[0]!r}. Add that field.")
        if (evidence := given.get("evidence")) is not None:
            if not isinstance(evidence, dict) or evidence.keys() != {"address", "hash"}:
                raise InputError("A fact's evidence has an 'address' and a 'hash', and nothing else.")
            for name, value in evidence.items():
                _check_text(f"evidence {name}", value)
            given["evidence"] = Evidence(**evidence)
        return cls(**given, scope=scope, version=version)


RECORD_FIELDS = tuple(f.name for f in fields(Fact) if f.compare)


def canonical(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。")


def _check_text(name: str, value: object) -> None:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"A fact's {name} must be text that is not empty, not {_shown(value)}.")
    if len(value) > MAX_CHARS:
        raise InputError(f"A fact's {name} has {len(value):,} characters, and the limit is {MAX_CHARS:,}. Split it.")


def _check_number(name: str, value: object, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        raise InputError(f"A fact's {name} must be a number from 0 to {most:,}, not {_shown(value)}.")


def _texts(name: str, value: object) -> tuple[str, ...]:
    items: Any = value if isinstance(value, list | tuple) else [value]
    for item in items:
        _check_text(name, item)
    return tuple(dict.fromkeys(items))


def _shown(value: object) -> str:
    return f"{value!r:.40}" if isinstance(value, str | int | float | None) else f"a {type(value).__name__}"
