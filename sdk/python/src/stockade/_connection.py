"""Routes each message of the server to the request that it belongs to."""

import itertools
import json
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, get_args

from . import _framing
from ._errors import Disconnected, StockadeError, printable
from ._server import Server
from .protocol import (
    APPROVAL_RESPOND,
    CANCEL,
    JOB_STOP,
    KEEPALIVE,
    SESSION_CLOSE,
    SESSION_OPEN,
    ApprovalDecision,
    ApprovalRequested,
    SessionEvent,
)


@dataclass
class EventReceived:
    event: SessionEvent


@dataclass
class ApprovalPending:
    request: ApprovalRequested


@dataclass
class ApprovalResolved:
    """The question has been answered, here or elsewhere, or has run out of time."""

    request: str


@dataclass
class Response:
    result: Any


Update = EventReceived | ApprovalPending | ApprovalResolved | Response | StockadeError
# A list approves those calls of a batch, once. `None` leaves the answer to someone else.
Verdict = ApprovalDecision | list[str] | None


@dataclass
class Exchange:
    """A request in progress."""

    method: str
    deliver: Callable[[Update], None]
    # The last update that says how to stop it.
    progress: Update | None = None
    is_abandoned: bool = False


class Connection:
    """Safe to use from any thread. What it calls back must return at once."""

    def __init__(self, server: Server) -> None:
        self.listeners: dict[str, Callable[[SessionEvent], object]] = {}
        # By session: what takes its questions about refusals, which belong to no request.
        self.askers: dict[str, Callable[[ApprovalPending | ApprovalResolved], object]] = {}
        self._server = server
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._exchanges: dict[int, Exchange] = {}
        self._ending: str | None = None
        threading.Thread(target=self._read, name="stockade", daemon=True).start()
        if server.link_timeout:
            self.notify(KEEPALIVE.name, {"timeout_ms": round(server.link_timeout * 1000)})
            threading.Thread(target=self._watch, name="stockade-link", daemon=True).start()

    def begin(self, method: str, params: object, deliver: Callable[[Update], None]) -> Exchange:
        id, exchange = next(self._ids), Exchange(method, deliver)
        line = _framing.encode(id, method, params)
        with self._lock:
            if self._ending is not None:
                raise Disconnected("closed", self._ending)
            self._exchanges[id] = exchange
        self._server.send(line)
        return exchange

    def abandon(self, exchange: Exchange) -> None:
        """Nobody waits for it any more: ends what it has started, and what it goes on to start."""
        with self._lock:
            exchange.is_abandoned = True
            self._stop(exchange)

    def answer(self, request: ApprovalRequested, verdict: Verdict) -> None:
        """It may be too late, which changes nothing."""
        params: dict[str, object] = {"request": request["request"], "decision": verdict}
        if isinstance(verdict, list):
            if unknown := set(verdict) - {call["id"] for call in request["calls"]}:
                raise ValueError(f"the approver named calls that were not asked about: {unknown}")
            params |= {"decision": "once", "calls": verdict}
        elif verdict is None:
            return
        elif verdict not in get_args(ApprovalDecision):
            raise ValueError(f"the approver gave {verdict!r}, which is no decision")
        elif verdict == "always" and not request.get("denial"):
            raise ValueError("the approver gave 'always', which only a refusal's question takes")
        self.notify(APPROVAL_RESPOND.name, params)

    @contextmanager
    def denying_on_error(self, question: ApprovalRequested) -> Iterator[None]:
        """No call is there to raise what the approver raises."""
        try:
            yield
        except Exception:
            logging.getLogger("stockade").exception("the approver failed")
            self.answer(question, "deny")

    def forget(self, session: str) -> None:
        self.listeners.pop(session, None)
        self.askers.pop(session, None)

    def close(self) -> None:
        self._end("the client is closed")
        self._server.stop()

    def notify(self, method: str, params: object) -> None:
        self._server.send(_framing.encode(None, method, params))

    def _stop(self, exchange: Exchange) -> None:
        match exchange.progress:
            case ApprovalPending(request):
                self.answer(request, "deny")
            case EventReceived(event) if event["kind"] != "finished":
                self.notify(CANCEL.name, {"session": event["session"], "run": event["run"]})
            case Response({"job": str(job)}):
                self.notify(JOB_STOP.name, {"job": job})
            case Response({"session": session}) if exchange.method == SESSION_OPEN.name:
                self.notify(SESSION_CLOSE.name, {"session": session})

    def _read(self) -> None:
        try:
            for line in self._server.lines():
                self._take(line)
        except ValueError as cause:
            self._end(str(cause))
        self._end(f"lost the connection to Stockade: {self._server.stop()}")

    def _watch(self) -> None:
        if cause := self._server.wait_for_silence():
            self._end(f"lost the connection to Stockade: {cause}")
            self._server.stop(timeout=0)

    def _take(self, line: bytes) -> None:
        advice = "nothing else may print to the transport's stdout"
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            message = json.loads(line)
            if not ("id" in message and "method" in message):
                return self._route(message)
            advice = "the transport echoes, so give it no terminal"
        start = line[:200].decode(errors="replace").rstrip()
        raise ValueError(f"expected a message from `stockade serve`, and got {start!r}; {advice}")

    def _route(self, message: dict[str, Any]) -> None:
        update: Update
        params = message.get("params", {})
        match message.get("method"):
            case "event":
                update = EventReceived(params)
                if listener := self.listeners.get(params["session"]):
                    listener(params)
            case "approval.requested":
                update = ApprovalPending(params)
                if params.get("denial") and (asker := self.askers.get(params["session"])):
                    asker(update)
            case "approval.resolved":
                update = ApprovalResolved(params["request"])
                if asker := self.askers.get(params["session"]):
                    asker(update)
            case None if message["id"] is None:
                raise ValueError("no request can be told of this error")
            case None if failure := message.get("error"):
                data, text = failure["data"], printable(failure["message"])
                update = StockadeError(data["code"], text, data.get("denial"))
            case None:
                update = Response(message["result"])
            case _:
                return
        with self._lock:
            is_last = "id" in message
            id = message["id"] if is_last else params.get("cause")
            exchange = self._exchanges.pop(id, None) if is_last else self._exchanges.get(id)
            if exchange is None:
                return
            exchange.progress = update
            if exchange.is_abandoned:
                return self._stop(exchange)
        exchange.deliver(update)

    def _end(self, reason: str) -> None:
        with self._lock:
            self._ending = self._ending or reason
            waiting, self._exchanges = self._exchanges, {}
        for exchange in waiting.values():
            exchange.deliver(Disconnected("closed", self._ending))
