"""`gc.facts`: what an application stores and looks up."""

import logging
import os
from collections.abc import Callable, Sequence
from datetime import datetime

from langgraph_ctxgc.display import Rows
from langgraph_ctxgc.errors import InputError
from langgraph_ctxgc.facts.access import FactAccess
from langgraph_ctxgc.facts.engine import FactEngine
from langgraph_ctxgc.facts.fact import Fact, Scope
from langgraph_ctxgc.facts.fact_files import read_facts, write_facts
from langgraph_ctxgc.facts.fact_table import Version
from langgraph_ctxgc.formats.timestamps import parse_time

Time = float | str | datetime
_NO_OWNER = (
    "It is not known whose facts these are: the call comes from a run without a thread_id, or from outside any run "
    "and not from start-up code, as in a worker thread. Pass namespace=..., or use gc.facts.everyone to share them "
    "with all users."
)

logger = logging.getLogger("langgraph_ctxgc")


class Facts:
    """Without a `namespace`, a method acts where it is called from.

    Inside a run that is the run's namespace, or else its thread. Outside, it is the collector's fixed namespace, or at
    start-up everyone. `search` covers all that is visible from there. A change with no known owner is refused.
    """

    def __init__(self, access: Callable[[], FactAccess]) -> None:
        self._access = access

    @property
    def everyone(self) -> "Facts":
        """The same methods, for the facts that every thread of every user sees."""
        return Facts(lambda: FactAccess(self._engine, Scope(), None))

    def add(
        self,
        fact: str,
        *,
        source: str,
        type: str = "note",
        namespace: str | None = None,
        confidence: float = 1.0,
        subject: str | None = None,
        mitigation: str | None = None,
        files: Sequence[str] = (),
        symbols: Sequence[str] = (),
        ts: Time | None = None,
        expires: Time | None = None,
    ) -> Fact:
        """Store a fact, less any secret in it. Returns what now stands: it, merged, or a newer fact on its subject."""
        record = {
            "fact": fact,
            "source": source,
            "ts": self._engine.clock() if ts is None else _seconds(ts),
            "type": type,
            "confidence": confidence,
            "subject": subject,
            "mitigation": mitigation,
            "files": files,
            "symbols": symbols,
            "expires": None if expires is None else _seconds(expires),
        }
        made = Fact.from_record(record)
        if made.expires is not None and made.expires < made.ts:
            raise InputError(f"expires is {expires!r}, which is before the fact's ts. Give a time, not a duration.")
        scope = self._owner(namespace)
        return self._engine.add(scope, [made])[0] if scope else made.redacted()

    def search(self, query: str, *, k: int = 5, namespace: str | None = None) -> Rows[Fact]:
        """The `k` best matches, best first. It sees every earlier `add`, and so may wait for the embedder."""
        if not isinstance(query, str):
            raise InputError(f"A query is text, not {query!r:.80}.")
        if isinstance(k, bool) or not isinstance(k, int) or k < 0:
            raise InputError(f"`k` is the number of facts to return, such as 5, not {k!r:.80}.")
        scopes = self._access().visible if namespace is None else [Scope(namespace)]
        return Rows(self._engine.search(scopes, query, k=k))

    def all(self, *, namespace: str | None = None) -> Rows[Fact]:
        """The facts that hold now, in the order they were stored."""
        now, scope = self._engine.clock(), self._scope(namespace)
        return Rows(fact for fact in (self._engine.table.all(scope) if scope else ()) if fact.holds_at(now))

    def remove(self, fact: Fact) -> bool:
        """Withdraw a fact that this object returned, if it still stands. Earlier versions keep it."""
        if not isinstance(fact, Fact) or fact.scope is None:
            raise InputError("Pass a fact that `add`, `search` or `all` returned.")
        if self._access().anonymous and fact.scope == Scope():
            raise InputError("This run lacks the id that `namespace_from` names, so it cannot change everyone's facts.")
        return self._engine.table.remove(fact.scope, fact.id)

    def versions(self, *, namespace: str | None = None) -> Rows[Version]:
        """Every change so far, oldest first."""
        scope = self._scope(namespace)
        return Rows(self._engine.table.versions(scope) if scope else ())

    def rollback(self, version: int, *, namespace: str | None = None) -> None:
        """Return to the facts of an earlier version; 0 is none. This makes a new version, so it can be undone."""
        if scope := self._owner(namespace):
            self._engine.table.roll_back(scope, version)

    def import_file(self, path: str | os.PathLike[str], *, namespace: str | None = None) -> int:
        """Add all the facts of a YAML or JSON Lines file as one version, or none if one is wrong. Returns how many."""
        facts, scope = read_facts(path), self._owner(namespace)
        return len(self._engine.add(scope, facts)) if scope else 0

    def export_file(self, path: str | os.PathLike[str], *, namespace: str | None = None) -> int:
        """Write the facts that hold now to a .yaml or .jsonl file. Returns how many."""
        facts = self.all(namespace=namespace)
        if not facts and os.path.isfile(path):  # noqa: PTH113  (unlike Path.is_file, it never raises)
            raise InputError(f"There are no facts to export, so {path} is left as it is. Check the namespace.")
        write_facts(path, facts)
        return len(facts)

    @property
    def _engine(self) -> FactEngine:
        return self._access().engine

    def _scope(self, namespace: str | None) -> Scope | None:
        """The scope to read."""
        if namespace is not None:
            return Scope(namespace)
        access = self._access()
        return access.home or (None if access.anonymous else Scope())

    def _owner(self, namespace: str | None) -> Scope | None:
        """The scope to write to. A missing id never makes a fact everyone's."""
        access = self._access()
        if namespace is not None or access.home or access.at_start_up:
            return self._scope(namespace)
        if not access.anonymous:
            raise InputError(_NO_OWNER)
        # Who is signed in varies from request to request, so a guest must not crash the run.
        logger.warning("Nothing was stored. %s", _NO_OWNER)
        return None


def _seconds(time: Time) -> float:
    return time if isinstance(time, int | float) else parse_time(time)
