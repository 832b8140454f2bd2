"""Why a call failed. A command that fails gives a report instead."""

from .protocol import Denial, ErrorCode


class StockadeError(Exception):
    """A refusal or a failure. `code` is stable, and `denial` has a refused path's grant."""

    def __init__(self, code: ErrorCode, message: str, denial: Denial | None = None) -> None:
        super().__init__(code, message, denial)
        self.code = code
        self.message = message
        self.denial = denial

    def __str__(self) -> str:
        return self.message


class Disconnected(StockadeError):
    """The server could not start, has ended or was closed. Its code is `closed`."""


def printable(text: str) -> str:
    """The far side chose this text, and it may be bound for a terminal."""
    return "".join(it if it.isprintable() else repr(it)[1:-1] for it in text)
