"""The commands of `exec_command` and `write_stdin`, which yield while a command runs on."""

import asyncio
import time
from contextlib import suppress
from typing import Self

from agents.sandbox.errors import PtySessionNotFoundError
from agents.sandbox.session.pty_types import (
    PtyExecUpdate,
    allocate_pty_process_id,
    clamp_pty_yield_time_ms,
    resolve_pty_write_yield_time_ms,
    truncate_text_by_tokens,
)

from .._async import AsyncJob, AsyncSession
from .._errors import StockadeError
from .._frameworks import REFUSED, noted, refusal, with_notes
from .._steps import Command
from ..protocol import ExecOptions, Report, SessionEvent

# The SDK's own back ends wait this long.
FIRST_YIELD_S = 10.0
LATER_YIELD_S = 0.25
TERMINAL_CHARACTERS = 1 << 20


class Piped:
    """A call and not a job, so that it changes its shell and ends when its script does."""

    def __init__(self, session: AsyncSession, command: Command, options: ExecOptions) -> None:
        self._session = session
        self._run: str | None = None
        self._unread: list[str] = []
        self._has_shown_output = False
        options = options | ExecOptions(interleave=True)
        self._call = asyncio.create_task(session.exec(command, on_event=self._hear, **options))

    @classmethod
    async def start(cls, session: AsyncSession, command: Command, options: ExecOptions) -> Self:
        return cls(session, command, options)

    def _hear(self, event: SessionEvent) -> None:
        self._run = event["run"]
        if event["kind"] == "stdout":
            self._unread.append(event["text"])
        elif event["kind"] == "truncated":
            self._unread.append(noted("\n", "output limit reached; its end is shown on exit"))

    async def collect(self, seconds: float) -> tuple[str, Report | None]:
        await asyncio.wait([self._call], timeout=seconds)
        text, self._unread = "".join(self._unread), []
        if not self._call.done():
            self._has_shown_output |= bool(text)
            return text, None
        report = self._call.result()
        output = report["stdout"]
        if not self._has_shown_output:
            return output["text"], report
        # The second half of a cut output is its end, for which there were no events.
        end = output["text"][len(output["text"]) // 2 :] if output["truncated"] else ""
        return text + end, report

    async def write(self, text: str) -> None:
        # The tool recognises these words, and tells the model to ask for a terminal.
        raise RuntimeError("stdin is not available for this process")

    async def stop(self) -> None:
        """Waits for its end, since a snapshot follows."""
        if self._run and not self._call.done():
            with suppress(StockadeError):
                await self._session.cancel(self._run)
        else:
            self._call.cancel()
        await asyncio.gather(self._call, return_exceptions=True)


class Terminal:
    def __init__(self, job: AsyncJob) -> None:
        self._job = job

    @classmethod
    async def start(cls, session: AsyncSession, command: Command, options: ExecOptions) -> Self:
        return cls(await session.start(command, **options | ExecOptions(tty=True)))

    async def collect(self, seconds: float) -> tuple[str, Report | None]:
        deadline = time.monotonic() + seconds
        text, is_cut, report = "", False, None
        while not report and (left := deadline - time.monotonic()) > 0:
            polled = await self._job.poll(int(left * 1000) + 1)
            text += polled["stdout"]
            is_cut |= polled["truncated"] or len(text) > TERMINAL_CHARACTERS
            text, report = text[-TERMINAL_CHARACTERS:], polled.get("report")
        notes = ["output limit reached; earlier output is left out"] if is_cut else []
        return noted(text, *notes), report

    async def write(self, text: str) -> None:
        # It may have ended, which `collect` reports.
        with suppress(StockadeError):
            await self._job.write(text)

    async def stop(self) -> None:
        with suppress(StockadeError):
            await self._job.stop()


class Processes:
    """A sandbox's running commands, by the numbers that the model knows them by."""

    def __init__(self) -> None:
        self._running: dict[int, Piped | Terminal] = {}

    async def add(
        self, process: Piped | Terminal, yield_s: float | None, max_tokens: int | None
    ) -> PtyExecUpdate:
        number = allocate_pty_process_id(set(self._running))
        self._running[number] = process
        yield_ms = int((FIRST_YIELD_S if yield_s is None else yield_s) * 1000)
        return await self._collect(number, process, clamp_pty_yield_time_ms(yield_ms), max_tokens)

    async def write(
        self, number: int, text: str, yield_s: float | None, max_tokens: int | None
    ) -> PtyExecUpdate:
        if not (process := self._running.get(number)):
            raise PtySessionNotFoundError(session_id=number)
        if text:
            await process.write(text)
        yield_ms = resolve_pty_write_yield_time_ms(
            yield_time_ms=int((LATER_YIELD_S if yield_s is None else yield_s) * 1000),
            input_empty=not text,
        )
        return await self._collect(number, process, yield_ms, max_tokens)

    async def stop(self) -> None:
        running, self._running = self._running, {}
        await asyncio.gather(*(it.stop() for it in running.values()))

    async def _collect(
        self, number: int, process: Piped | Terminal, yield_ms: int, max_tokens: int | None
    ) -> PtyExecUpdate:
        try:
            text, report = await process.collect(yield_ms / 1000)
        except StockadeError as error:
            self._running.pop(number, None)
            return PtyExecUpdate(None, refusal(error).encode(), REFUSED, None)
        text, tokens = truncate_text_by_tokens(text, max_tokens)
        if not report:
            return PtyExecUpdate(number, text.encode(), None, tokens)
        self._running.pop(number, None)
        return PtyExecUpdate(None, with_notes(text, report).encode(), report["exit_code"], tokens)
