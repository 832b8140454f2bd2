"""What an operation asks of the sync or async client that carries it out."""

import base64
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from . import protocol as p

P = TypeVar("P")
R = TypeVar("R")
Listener = Callable[[p.SessionEvent], object]


@dataclass
class Request:
    method: str
    params: object
    on_event: Listener | None = None


@dataclass
class Blocking:
    """Work on this machine's files, which an event loop must not wait for."""

    work: Callable[[], object]


Steps = Generator[Request | Blocking, Any, R]


def request(method: p.Method[P, R], params: P, on_event: Listener | None = None) -> Steps[R]:
    return cast(R, (yield Request(method.name, params, on_event)))


def locally(work: Callable[[], R]) -> Steps[R]:
    return cast(R, (yield Blocking(work)))


def encoded(content: str | bytes) -> tuple[str, p.Encoding]:
    """Always base64, whose size is known, where JSON's escapes can take six bytes for one."""
    data = content.encode() if isinstance(content, str) else content
    return base64.b64encode(data).decode(), "base64"
