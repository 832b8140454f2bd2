"""Requests as lines.

The server can't say which request an unreadable line was, so none is sent.
"""

import json
from typing import Any

from ._errors import StockadeError
from .protocol import LIMITS

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode(id: int | None, method: str, params: object) -> bytes:
    """Without an id, the server does not respond."""
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    if id is not None:
        message["id"] = id
    try:
        line = (_ENCODER.encode(message) + "\n").encode()
    except (TypeError, ValueError) as cause:
        raise StockadeError("invalid_input", f"cannot send {method}: {cause}") from None
    if len(line) > LIMITS["message_bytes"]:
        most, file = LIMITS["message_bytes"] >> 20, LIMITS["write_bytes"] >> 20
        advice = f"one write takes at most {file} MiB, so upload a larger file"
        raise StockadeError("too_large", f"cannot send {method}: it is over {most} MiB; {advice}")
    for size, unit in zip(_measure(message), ("values", "depth"), strict=True):
        if size > (limit := LIMITS[f"message_{unit}"]):
            raise StockadeError("too_large", f"cannot send {method}: over {limit} in {unit}")
    return line


def _measure(message: object) -> tuple[int, int]:
    """No fewer values than the server counts, and the levels of nesting."""
    values, depth = 0, 0
    level: list[Any] = [message]
    while level:
        values, depth = values + len(level), depth + 1
        parents, level = level, []
        for value in parents:
            if isinstance(value, dict):
                values += len(value) + 1
                level.extend(value.values())
            elif isinstance(value, list | tuple):
                values += 1
                level.extend(value)
    return values, depth
