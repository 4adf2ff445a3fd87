"""How bytes are kept at rest: compressed, and encrypted if the user's serializer encrypts."""

import base64
import threading
from dataclasses import dataclass
from typing import Any, Protocol

import zstandard

from langgraph_ctxgc.errors import StoreError

# The first byte of sealed data names its format.
_RAW, _COMPRESSED, ENCRYPTED = b"\x00", b"\x01", b"\x02"
_WORTH_COMPRESSING = 128
_PROBE = "can this be read"
_NO_KEY = (
    "This store is encrypted. Give the serializer it was written with, as ContextGC(store=..., serde=...) or "
    "GCSaver(..., serde=...)."
)


class _PerThread(threading.local):
    """Zstandard for one thread. Setting it up takes longer than a message does, and threads cannot share it."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(3).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _PerThread()


class Serializer(Protocol):
    """A checkpointer's `serde`."""

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]: ...
    def loads_typed(self, data: tuple[str, bytes]) -> Any: ...


class Cipher(Protocol):
    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]: ...
    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes: ...


@dataclass(frozen=True)
class _SerializerCipher:
    """Uses an application's own encrypting serializer as a cipher. It may accept only text."""

    serde: Serializer

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        return self.serde.dumps_typed(base64.b64encode(plaintext).decode())

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        return base64.b64decode(self.serde.loads_typed((ciphername, ciphertext)))


class MissingKey:
    """The cipher of an encrypted store that was opened without its serializer: it lets no plain text in."""

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        raise StoreError(_NO_KEY)

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        raise StoreError(_NO_KEY)


@dataclass(frozen=True)
class Codec:
    """Seals text for a row: compresses it and, with a cipher, encrypts it.

    Seal every user text that is stored. While `encrypted`, index none of it.
    """

    cipher: Cipher | None = None

    @classmethod
    def of(cls, serde: Serializer) -> "Codec":
        """The codec that matches a serializer. Any whose output hides its input counts as encrypting."""
        if cipher := getattr(serde, "cipher", None):
            return cls(cipher)
        return cls() if _PROBE.encode() in serde.dumps_typed(_PROBE)[1] else cls(_SerializerCipher(serde))

    @property
    def encrypted(self) -> bool:
        return self.cipher is not None

    def opens(self, other: "Codec") -> bool:
        """Whether it has the key to what `other` seals."""
        sealed = other.seal(_PROBE.encode())
        try:
            return self.unseal(sealed) == _PROBE.encode()
        except StoreError:
            return False

    def seal(self, data: bytes) -> bytes:
        packed = _zstd.compress(data) if len(data) >= _WORTH_COMPRESSING else data
        return self.encrypt(_COMPRESSED + packed if len(packed) < len(data) else _RAW + data)

    def encrypt(self, sealed: bytes) -> bytes:
        """Encrypt what was sealed without a cipher, so that it is as this codec would have sealed it."""
        if self.cipher is None:
            return sealed
        name, secret = self.cipher.encrypt(sealed)
        return ENCRYPTED + name.encode() + b"\x00" + secret

    def unseal(self, sealed: bytes) -> bytes:
        try:
            if sealed[:1] == ENCRYPTED:
                name, _, secret = sealed[1:].partition(b"\x00")
                sealed = (self.cipher or MissingKey()).decrypt(name.decode(), secret)
            if sealed[:1] == _COMPRESSED:
                return _zstd.decompress(sealed[1:])
            if sealed[:1] == _RAW:
                return sealed[1:]
            raise ValueError("unknown format")
        except StoreError:
            raise
        except Exception as error:  # A user's cipher may raise anything.
            raise StoreError(
                f"Stored content cannot be read ({error!r}): it is damaged, or was encrypted with another key. "
                "Use the key it was written with, or restore the store from a backup."
            ) from error
