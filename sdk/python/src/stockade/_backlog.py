"""Bounds the output that waits for a slow `on_event`, since a job's need never end."""

import threading
from collections.abc import Callable

from . import protocol as p

MAX_CHARACTERS = 16 << 20
# What an event takes beside its text.
EVENT_CHARACTERS = 1024


class Backlog:
    """Takes a session's events from the reading thread, and has `defer` call the listener."""

    def __init__(
        self,
        listener: Callable[[p.SessionEvent], object],
        defer: Callable[[Callable[[], None]], object],
    ) -> None:
        self._listener = listener
        self._defer = defer
        self._lock = threading.Lock()
        self._characters = 0
        # The jobs whose latest output was dropped.
        self._truncated: set[str] = set()

    def add(self, event: p.SessionEvent) -> None:
        run, is_output = event["run"], event["kind"] in ("stdout", "stderr", "truncated")
        if is_output and "cause" not in event and self._characters > MAX_CHARACTERS:
            if run in self._truncated:
                return
            self._truncated.add(run)
            event = p.SessionEventTruncated(session=event["session"], run=run, kind="truncated")
        elif event["kind"] != "telemetry":
            self._truncated.discard(run)
        size = EVENT_CHARACTERS + len(str(event.get("text", "")))

        def deliver() -> None:
            self._count(-size)
            self._listener(event)

        self._count(size)
        self._defer(deliver)

    def _count(self, characters: int) -> None:
        with self._lock:
            self._characters += characters
