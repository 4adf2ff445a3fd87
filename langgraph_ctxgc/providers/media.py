"""What an image, a file or a recording costs, whichever block format carries it."""

import base64
import math
import re
import struct
from typing import Any

from langgraph_ctxgc.providers.kinds import native, type_of

# Claude charges a token for each patch, up to a cap. Gemini charges a flat price however small the image is.
_PATCH, _IMAGE_MOST, _IMAGE_LEAST, _IMAGE_UNKNOWN = 28, 4784, 1120, 1600
_PAGE, _BYTES_PER_PAGE = 2000, 100_000
_RECORDING_LEAST, _RECORDING_BYTES_PER_TOKEN = 1000, 500
_HEADER_BYTES = 96 * 1024

_NESTED = ("source", "image_url", "video_url", "input_audio", "file", "image", "document", "video", "audio", "output")
_DATA = ("base64", "data", "bytes", "file_data", "result", "url", "image_url")
_MIME = ("mime_type", "media_type", "format")
_PDF_PAGE = re.compile(rb"/Type ?/Page\b")


def block_tokens(block: dict[str, Any]) -> int:
    """A cautious guess that holds for every provider. Reported usage corrects it later."""
    data, mime = _payload(native(block))
    size = len(data) if isinstance(data, bytes) else len(data) * 3 // 4
    label = f"{type_of(block)} {mime}"
    if "image" in label or "computer" in label:
        return _image_tokens(_decoded(data, _HEADER_BYTES))
    if "audio" in label or "video" in label:
        return max(_RECORDING_LEAST, size // _RECORDING_BYTES_PER_TOKEN)
    if size and (mime.startswith("text/") or mime in ("txt", "md", "csv", "html", "application/json")):
        return math.ceil(size / 3)
    if _decoded(data, 6).startswith(b"%PDF"):
        # Pages inside compressed object streams cannot be counted; the size stands in for them.
        return _PAGE * (len(_PDF_PAGE.findall(_decoded(data, size + 3))) or math.ceil(size / _BYTES_PER_PAGE))
    return _PAGE


def _payload(block: dict[str, Any]) -> tuple[str | bytes, str]:
    """The bytes or base64 of a block (empty if it only refers to them) and their type."""
    mime = ""
    for _ in range(3):
        mime = next((str(block[key]) for key in _MIME if block.get(key)), mime)
        for key in _DATA:
            data = block.get(key)
            if isinstance(data, str) and data.startswith("data:"):
                header, _, encoded = data.partition(",")
                return encoded, header[5:].partition(";")[0]
            if isinstance(data, str | bytes) and not key.endswith("url"):
                return data, mime
        block = next((block[key] for key in _NESTED if isinstance(block.get(key), dict)), {})
    return "", mime


def _decoded(data: str | bytes, limit: int) -> bytes:
    if isinstance(data, bytes):
        return data[:limit]
    try:
        return base64.b64decode(data[: limit // 3 * 4] + "==")
    except ValueError:
        return b""


def _image_tokens(header: bytes) -> int:
    try:
        width, height = _image_size(header)
    except struct.error:
        return _IMAGE_UNKNOWN
    patches = math.ceil(width / _PATCH) * math.ceil(height / _PATCH)
    return min(max(patches, _IMAGE_LEAST), _IMAGE_MOST) if patches else _IMAGE_UNKNOWN


def _image_size(header: bytes) -> tuple[int, ...]:
    """The two sides of a PNG, GIF or JPEG image; zeros for anything else."""
    if header.startswith(b"\x89PNG") and header[12:16] == b"IHDR":
        return struct.unpack_from(">II", header, 16)
    if header.startswith(b"GIF8"):
        return struct.unpack_from("<HH", header, 6)
    at = 2
    while header.startswith(b"\xff\xd8") and header[at : at + 1] == b"\xff":
        segment, length = struct.unpack_from(">BH", header, at + 1)
        if segment in (0xC0, 0xC1, 0xC2):
            return struct.unpack_from(">HH", header, at + 5)
        at += 2 + length
    return 0, 0
