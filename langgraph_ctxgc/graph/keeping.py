"""The extensions that tie a model call to the store."""

from langgraph_ctxgc.graph.reducers import can_remove
from langgraph_ctxgc.runtime.archiving import Archiving
from langgraph_ctxgc.runtime.call import Extension
from langgraph_ctxgc.runtime.collector import Collector
from langgraph_ctxgc.runtime.rollback import Restore, Rollback
from langgraph_ctxgc.runtime.sessions import Sessions


def store_extensions(collector: Collector) -> list[Extension]:
    keep, alerts = collector.options.policy.collection.keep_in_state, collector.alerts
    return [Sessions(alerts), Archiving(keep, can_remove, alerts), Rollback(), Restore()]
