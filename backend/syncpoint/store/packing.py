"""Compresses a result's JSON and its samples. Both come back exactly as they were."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

Samples = list[int | float] | None

# A double holds every power of ten up to this one exactly, and every whole number below 2**53.
_MOST_DECIMALS = 22
_WORD = np.dtype("<u8")


def pack_json(document: Any) -> bytes:
    return zlib.compress(_compact(document), 9)


def unpack_json(packed: bytes) -> Any:
    return json.loads(zlib.decompress(packed))


def pack_samples(by_metric: Mapping[str, Samples]) -> bytes:
    """Takes about 60% of the space of compressed JSON.

    Samples have few decimals, so they are stored as whole numbers above their minimum. All their lowest
    bytes come first, then all the next ones, and so on. Each such plane gets a Huffman code of its own, since
    the lowest is noise and the others are nearly constant. A header of one line says how to read them. It
    also holds, as plain JSON, any list that would not come back exactly.
    """
    header: dict[str, Any] = {}
    planes: list[bytes] = []
    for name, samples in by_metric.items():
        header[name] = samples
        if samples and (encoded := _encode(samples)):
            header[name] = encoded[0]
            planes += encoded[1]
    compressor = zlib.compressobj(9)
    blocks = [
        compressor.compress(one) + compressor.flush(zlib.Z_BLOCK) for one in (_compact(header), *planes)
    ]
    return b"".join(blocks) + compressor.flush()


def unpack_samples(packed: bytes) -> dict[str, Samples]:
    header, _, planes = zlib.decompress(packed).partition(b"\n")
    by_metric: dict[str, Any] = json.loads(header)
    for name, layout in by_metric.items():
        if isinstance(layout, dict):
            size = layout["count"] * layout["planes"]
            by_metric[name], planes = _decode(layout, planes[:size]), planes[size:]
    return by_metric


def _compact(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


def _encode(samples: list[int | float]) -> tuple[dict[str, Any], list[bytes]] | None:
    if not all(abs(sample) < 2**53 for sample in samples):
        return None
    values = np.array(samples, dtype=np.float64)
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = np.rint(values * float(10**decimals))
        if np.abs(scaled).max() >= 2**53:
            break
        if np.array_equal(scaled / float(10**decimals), values):
            whole = scaled.astype(np.int64)
            offsets = (whole - whole.min()).astype(_WORD)
            used = (int(offsets.max()).bit_length() + 7) // 8
            planes = [one.tobytes() for one in offsets.view(np.uint8).reshape(-1, _WORD.itemsize).T[:used]]
            layout = {
                "count": len(samples),
                "planes": used,
                "minimum": int(whole.min()),
                "decimals": None if isinstance(samples[0], int) else decimals,
            }
            # By their text, since 1 equals 1.0, and 0.0 equals -0.0.
            return (layout, planes) if repr(_decode(layout, b"".join(planes))) == repr(samples) else None
    return None


def _decode(layout: Mapping[str, Any], planes: bytes) -> Samples:
    count, used, decimals = layout["count"], layout["planes"], layout["decimals"]
    words = np.zeros((count, _WORD.itemsize), np.uint8)
    words[:, :used] = np.frombuffer(planes, np.uint8).reshape(used, count).T
    whole = words.view(_WORD).ravel().astype(np.int64) + layout["minimum"]
    return list((whole if decimals is None else whole / float(10**decimals)).tolist())
