"""Play a recording under the collector and under each policy that it is compared with."""

from langgraph_ctxgc.replay import policies
from langgraph_ctxgc.replay.conditions import Conditions
from langgraph_ctxgc.replay.recording import Recording
from langgraph_ctxgc.replay.score import Outcome, play
from langgraph_ctxgc.replay.summariser import Summariser


def play_all(recording: Recording, collector: policies.PromptPolicy, conditions: Conditions) -> dict[str, Outcome]:
    room, sizes = conditions.budget - recording.schema_tokens, recording.sizes
    compared: dict[str, policies.PromptPolicy] = {
        policies.NONE: policies.NoCollection(),
        policies.SUMMARISER: Summariser(policies.filler, room, sizes, recording.messages),
        policies.CLEARING: policies.Clearing(room, sizes),
        policies.SLIDING_WINDOW: policies.SlidingWindow(room, sizes),
        policies.BULK_MASKING: policies.BulkMasking(room, sizes),
        policies.COLLECTOR: collector,
    }
    # A summary of filler says nothing about what a real one would hold.
    return {
        name: play(recording, policy, conditions, judged=name != policies.SUMMARISER)
        for name, policy in compared.items()
    }
