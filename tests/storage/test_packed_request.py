"""Packing a request from the one before gives the very nodes that packing it whole would."""

import random

import pytest
from langchain_core.messages import AIMessage, SystemMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from langgraph_ctxgc.storage.packed_request import PackedRequest
from langgraph_ctxgc.storage.packer import Packer


@pytest.mark.parametrize("length", [1, 25, 1_010, 2_040])
def test_whatever_changes_between_requests(length):
    rng, packer, whole = random.Random(length), Packer(JsonPlusSerializer()), Packer(JsonPlusSerializer())
    messages = [SystemMessage("rules"), *(AIMessage(f"reply {n}") for n in range(length - 1))]
    packed, edition = PackedRequest(), object()
    for turn in range(120):
        place = rng.randrange(len(messages))
        match rng.randrange(12):
            case 0:
                messages[0].content += "!"
            case 1:
                messages[place].content, edition = f"edited {turn}", object()
            case 2:
                messages[place] = messages[place].model_copy()
            case 3 if place:
                messages[place] = AIMessage(f"replaced {turn}")
            case 4:
                del messages[max(len(messages) - 5, 1) :]
            case _:
                messages += [AIMessage(f"new {turn}"), AIMessage(f"newer {turn}")]
        packed = packed.followed_by(messages, edition, packer)

        assert packed.root.hash == whole.pack(messages).hash
