"""What a checkpoint holds in place of a value, and how LangGraph's own containers are cut."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Overwrite, Send

from langgraph_ctxgc.errors import StoreError
from langgraph_ctxgc.graph.internals import DeltaSnapshot, send_from, send_parts
from langgraph_ctxgc.storage.codec import Codec, Serializer
from langgraph_ctxgc.storage.content import Node
from langgraph_ctxgc.storage.packer import Box, Packer

# A dict, so that a graph which reads it without a GCSaver fails instead of taking it for a message.
_REFERENCE = "__ctxgc__"
_VERSION = "1"
_BOXES = {
    DeltaSnapshot: Box("snapshot", lambda snapshot: snapshot.value, DeltaSnapshot),
    Overwrite: Box("overwrite", lambda overwrite: overwrite.value, Overwrite),
    Send: Box("send", send_parts, send_from),
}


@dataclass(frozen=True)
class _RepeatableMessages:
    """Serializes messages in the clear, so that they keep their hashes. The store's codec encrypts them.

    It stands in for an application's own encrypting serializer, which never gives the same bytes twice.
    """

    serde: Serializer
    _PLAIN = JsonPlusSerializer()
    _TAG = "message:"

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        if isinstance(obj, BaseMessage):
            try:
                kind, data = self._PLAIN.dumps_typed(obj)
                return self._TAG + kind, data
            except TypeError:
                pass
        return self.serde.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0].startswith(self._TAG):
            return self._PLAIN.loads_typed((data[0].removeprefix(self._TAG), data[1]))
        return self.serde.loads_typed(data)


def packer_for(serde: Serializer) -> Packer:
    """The packer for a serializer. It hashes content in the clear; the store's codec encrypts it afterwards."""
    if isinstance(serde, EncryptedSerializer):
        packer = Packer(serde.serde, _BOXES)
    else:
        packer = Packer(_RepeatableMessages(serde) if Codec.of(serde).encrypted else serde, _BOXES)
    packer.screen_with(serde)
    return packer


def stays_inline(value: Any) -> bool:
    """Whether a value stays in the checkpoint. Text never does: PostgresSaver would repeat it, unencrypted."""
    return value is None or type(value) in (bool, int, float) or (type(value) in (str, list, dict) and not value)


def reference(node: Node) -> dict[str, str]:
    return {_REFERENCE: f"{_VERSION}:{node.hash.hex()}"}


def referent(value: Any) -> bytes | None:
    """The hash that a stored value stands for. None for a plain value, such as one from before the GCSaver."""
    if type(value) is not dict or len(value) != 1 or not isinstance(text := value.get(_REFERENCE), str):
        return None
    version, _, hash_ = text.partition(":")
    if version != _VERSION:
        raise StoreError("This checkpoint was written by a newer release. Upgrade langgraph-ctxgc.")
    try:
        return bytes.fromhex(hash_)
    except ValueError:
        raise StoreError("This checkpoint is damaged. Restore the database from a backup.") from None


def referents(values: Iterable[Any]) -> list[bytes]:
    return [hash_ for hash_ in map(referent, values) if hash_]


def values_of(saved: CheckpointTuple) -> list[Any]:
    return [*saved.checkpoint["channel_values"].values(), *(value for _, _, value in saved.pending_writes or ())]
