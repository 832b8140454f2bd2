"""The client for asyncio."""

import asyncio
import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from . import protocol as p
from ._backlog import Backlog
from ._connection import (
    ApprovalPending,
    ApprovalResolved,
    Connection,
    EventReceived,
    Response,
    Update,
    Verdict,
)
from ._requests import Blocking, Listener, Steps
from ._server import Server, StrPath
from ._steps import ClientSteps, Command, JobSteps, SessionSteps, exec_params

A = ParamSpec("A")
R = TypeVar("R")
Approver = Callable[[p.ApprovalRequested], Verdict | Awaitable[Verdict]]


def on_this_loop(callback: Callable[[R], object]) -> Callable[[R], None]:
    """The callback, for another thread to call."""
    loop = asyncio.get_running_loop()

    def schedule(value: R) -> None:
        # The loop has closed.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(callback, value)

    return schedule


class Driver:
    """Carries out requests, each on the loop of its caller."""

    def __init__(self, connection: Connection, approver: Approver | None = None) -> None:
        self.connection = connection
        self.approver = approver
        self.questions: dict[str, asyncio.Task[None]] = {}

    async def exchange(
        self, method: str, params: object
    ) -> AsyncGenerator[EventReceived | Response]:
        inbox: asyncio.Queue[Update | Exception] = asyncio.Queue()
        exchange = self.connection.begin(method, params, on_this_loop(inbox.put_nowait))
        asking: asyncio.Task[None] | None = None
        try:
            while not isinstance(update := await inbox.get(), Response):
                if isinstance(update, Exception):
                    raise update
                if isinstance(update, EventReceived):
                    yield update
                elif isinstance(update, ApprovalPending):
                    asking = asyncio.create_task(self.ask(update.request, inbox.put_nowait))
                elif isinstance(update, ApprovalResolved) and asking:
                    asking.cancel()
        except BaseException:
            self.connection.abandon(exchange)
            raise
        finally:
            if asking:
                asking.cancel()
        yield update

    async def decide(self, request: p.ApprovalRequested) -> None:
        verdict = self.approver(request) if self.approver else None
        self.connection.answer(request, await verdict if inspect.isawaitable(verdict) else verdict)

    async def ask(self, request: p.ApprovalRequested, fail: Callable[[Exception], None]) -> None:
        try:
            await self.decide(request)
        except Exception as error:
            fail(error)

    def take_question(self, update: ApprovalPending | ApprovalResolved) -> None:
        async def ask(question: p.ApprovalRequested) -> None:
            with self.connection.denying_on_error(question):
                await self.decide(question)
            del self.questions[question["request"]]

        if isinstance(update, ApprovalResolved):
            if asking := self.questions.pop(update.request, None):
                asking.cancel()
        elif update.request["request"] not in self.questions:
            self.questions[update.request["request"]] = asyncio.create_task(ask(update.request))

    async def run(self, steps: Steps[R]) -> R:
        outcome: Any = None
        while True:
            try:
                is_error = isinstance(outcome, Exception)
                request = steps.throw(outcome) if is_error else steps.send(outcome)
            except StopIteration as end:
                result: R = end.value
                return result
            try:
                if isinstance(request, Blocking):
                    outcome = await asyncio.to_thread(request.work)
                    continue
                async with aclosing(self.exchange(request.method, request.params)) as exchange:
                    async for update in exchange:
                        if isinstance(update, Response):
                            outcome = update.result
                        elif request.on_event:
                            if inspect.isawaitable(returned := request.on_event(update.event)):
                                await returned
            except Exception as error:
                outcome = error


def awaited(
    steps: Callable[Concatenate[Any, A], Steps[R]],
) -> Callable[Concatenate[Any, A], Coroutine[Any, Any, R]]:
    @functools.wraps(steps)
    async def method(self: Any, /, *args: A.args, **options: A.kwargs) -> R:
        driver: Driver = self._driver
        return await driver.run(steps(self, *args, **options))

    return method


class AsyncJob(JobSteps):
    """A command in the background."""

    def __init__(self, driver: Driver, id: str) -> None:
        super().__init__(id)
        self._driver = driver

    poll = awaited(JobSteps._poll)
    wait = awaited(JobSteps._wait)
    write = awaited(JobSteps._write)
    resize = awaited(JobSteps._resize)
    signal = awaited(JobSteps._signal)
    stop = awaited(JobSteps._stop)


class AsyncSession(SessionSteps):
    """As `Session`. Cancelling a call ends its command or denies its request."""

    def __init__(self, driver: Driver, state: p.SessionState) -> None:
        super().__init__(state)
        self._driver = driver
        self._notify = driver.connection.notify

    exec = awaited(SessionSteps._exec)
    cancel = awaited(SessionSteps._cancel)
    read = awaited(SessionSteps._read)
    read_text = awaited(SessionSteps._read_text)
    read_bytes = awaited(SessionSteps._read_bytes)
    write = awaited(SessionSteps._write)
    edit = awaited(SessionSteps._edit)
    list = awaited(SessionSteps._list)
    which = awaited(SessionSteps._which)
    read_lines = awaited(SessionSteps._read_lines)
    stat = awaited(SessionSteps._stat)
    search = awaited(SessionSteps._search)
    glob = awaited(SessionSteps._glob)
    mkdir = awaited(SessionSteps._mkdir)
    move = awaited(SessionSteps._move)
    remove = awaited(SessionSteps._remove)
    patch = awaited(SessionSteps._patch)
    upload = awaited(SessionSteps._upload)
    download = awaited(SessionSteps._download)
    git = awaited(SessionSteps._git)
    switch = awaited(SessionSteps._switch)
    log = awaited(SessionSteps._log)
    show = awaited(SessionSteps._show)
    diff = awaited(SessionSteps._diff)
    checkpoint = awaited(SessionSteps._checkpoint)
    checkpoints = awaited(SessionSteps._checkpoints)
    undo = awaited(SessionSteps._undo)
    audit = awaited(SessionSteps._audit)
    tools = awaited(SessionSteps._tools)
    call_tool = awaited(SessionSteps._call_tool)
    authorize = awaited(SessionSteps._authorize)
    respond = awaited(SessionSteps._respond)
    grant = awaited(SessionSteps._grant)
    remember = awaited(SessionSteps._remember)
    forget = awaited(SessionSteps._forget)
    remembered = awaited(SessionSteps._remembered)
    status = awaited(SessionSteps._status)
    set_approval = awaited(SessionSteps._set_approval)
    permissions = awaited(SessionSteps._permissions)

    async def stream(
        self, command: Command, **options: Unpack[p.ExecOptions]
    ) -> AsyncGenerator[p.SessionEvent]:
        """Runs a command and gives its events. Closing the generator ends the command."""
        params = exec_params(self.id, command, options)
        async with aclosing(self._driver.exchange(p.EXEC.name, params)) as exchange:
            async for update in exchange:
                if isinstance(update, EventReceived):
                    yield update.event

    async def start(self, command: Command, **options: Unpack[p.ExecOptions]) -> AsyncJob:
        """Starts a command in the background."""
        return AsyncJob(self._driver, await self._driver.run(self._start(command, options)))

    def job(self, id: str) -> AsyncJob:
        """A job by its id, such as a report's `job`."""
        return AsyncJob(self._driver, id)

    async def close(self, *, forget: bool = False) -> None:
        """Ends its commands and frees its sandbox. It can be resumed by its id.

        With `forget` it can't: its record, timeline and home folder are deleted.
        """
        await self._driver.run(self._close(forget))
        self._driver.connection.forget(self.id)
        for asking in self._driver.questions.values():
            asking.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncClient(ClientSteps):
    """As `Client`, with the same arguments."""

    def __init__(
        self,
        command: Sequence[StrPath] | None = None,
        *,
        options: Sequence[StrPath] = (),
        env: Mapping[str, str] | None = None,
        link_timeout: float | None = None,
    ) -> None:
        self._driver = Driver(Connection(Server(command, options, env, link_timeout)))

    hello = awaited(ClientSteps._get_hello)
    audit = awaited(ClientSteps._audit)
    create_fork = awaited(ClientSteps._create_fork)
    forks = awaited(ClientSteps._forks)
    diff_fork = awaited(ClientSteps._diff_fork)
    apply_fork = awaited(ClientSteps._apply_fork)
    drop_fork = awaited(ClientSteps._drop_fork)

    async def open(
        self,
        workspace: StrPath | None = None,
        *,
        workspace_at: str | None = None,
        fork: str | None = None,
        fork_from: str | None = None,
        id: str | None = None,
        approval: p.ApprovalPolicy | None = None,
        policy: p.Policy | None = None,
        ask: bool | None = None,
        listen: bool | None = None,
        ask_timeout_ms: int | None = None,
        approver: Approver | None = None,
        on_event: Listener | None = None,
    ) -> AsyncSession:
        """As `Client.open`. `on_event` is a plain function, called on this loop.

        `approver` may be a coroutine function, which is cancelled if someone else answers first.
        """
        if inspect.iscoroutinefunction(on_event):
            raise TypeError("a session's `on_event` is not awaited; give a plain function")
        connection = self._driver.connection
        params = p.OpenParams(workspace_at=workspace_at, id=id, approval=approval, policy=policy)
        params |= p.OpenParams(fork=fork, fork_from=fork_from)
        params |= p.OpenParams(ask=ask, listen=listen, ask_timeout_ms=ask_timeout_ms)
        state = await self._driver.run(self._open(workspace, params))
        if on_event:
            backlog = Backlog(on_event, on_this_loop(lambda deliver: deliver()))
            connection.listeners[state["session"]] = backlog.add
        driver = Driver(connection, approver)
        connection.askers[state["session"]] = on_this_loop(driver.take_question)
        return AsyncSession(driver, state)

    async def close(self) -> None:
        """Ends the server, and every command with it."""
        await asyncio.to_thread(self._driver.connection.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
