"""The blocking client."""

import functools
import logging
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from queue import SimpleQueue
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
from ._errors import StockadeError
from ._requests import Blocking, Listener, Steps
from ._server import Server, StrPath
from ._steps import ClientSteps, Command, JobSteps, SessionSteps, exec_params

A = ParamSpec("A")
R = TypeVar("R")
Approver = Callable[[p.ApprovalRequested], Verdict]


class Driver:
    """Carries out requests. Their callbacks run in the calling thread."""

    def __init__(self, connection: Connection, approver: Approver | None = None) -> None:
        self.connection = connection
        self.approver = approver

    def exchange(
        self, method: str, params: object
    ) -> Generator[EventReceived | Response, None, None]:
        inbox: SimpleQueue[Update] = SimpleQueue()
        exchange = self.connection.begin(method, params, inbox.put)
        try:
            while not isinstance(update := inbox.get(), Response):
                if isinstance(update, StockadeError):
                    raise update
                if isinstance(update, EventReceived):
                    yield update
                elif isinstance(update, ApprovalPending) and self.approver:
                    self.connection.answer(update.request, self.approver(update.request))
        except BaseException:
            self.connection.abandon(exchange)
            raise
        yield update

    def take_question(self, update: ApprovalPending | ApprovalResolved) -> None:
        def ask(approver: Approver, question: p.ApprovalRequested) -> None:
            with self.connection.denying_on_error(question):
                self.connection.answer(question, approver(question))

        if isinstance(update, ApprovalPending) and self.approver:
            threading.Thread(target=ask, args=(self.approver, update.request), daemon=True).start()

    def run(self, steps: Steps[R]) -> R:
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
                    outcome = request.work()
                    continue
                with closing(self.exchange(request.method, request.params)) as exchange:
                    for update in exchange:
                        if isinstance(update, Response):
                            outcome = update.result
                        elif request.on_event:
                            request.on_event(update.event)
            except Exception as error:
                outcome = error


def blocking(steps: Callable[Concatenate[Any, A], Steps[R]]) -> Callable[Concatenate[Any, A], R]:
    @functools.wraps(steps)
    def method(self: Any, /, *args: A.args, **options: A.kwargs) -> R:
        driver: Driver = self._driver
        return driver.run(steps(self, *args, **options))

    return method


class Job(JobSteps):
    """A command in the background."""

    def __init__(self, driver: Driver, id: str) -> None:
        super().__init__(id)
        self._driver = driver

    poll = blocking(JobSteps._poll)
    wait = blocking(JobSteps._wait)
    write = blocking(JobSteps._write)
    resize = blocking(JobSteps._resize)
    signal = blocking(JobSteps._signal)
    stop = blocking(JobSteps._stop)


class Session(SessionSteps):
    """Commands, jobs, files and git in one sandbox. Any number of threads may share it.

    An exception in the middle of a call, such as Ctrl-C, ends its command or denies its request.
    """

    def __init__(self, driver: Driver, state: p.SessionState) -> None:
        super().__init__(state)
        self._driver = driver
        self._notify = driver.connection.notify

    exec = blocking(SessionSteps._exec)
    cancel = blocking(SessionSteps._cancel)
    read = blocking(SessionSteps._read)
    read_text = blocking(SessionSteps._read_text)
    read_bytes = blocking(SessionSteps._read_bytes)
    write = blocking(SessionSteps._write)
    edit = blocking(SessionSteps._edit)
    list = blocking(SessionSteps._list)
    which = blocking(SessionSteps._which)
    read_lines = blocking(SessionSteps._read_lines)
    stat = blocking(SessionSteps._stat)
    search = blocking(SessionSteps._search)
    glob = blocking(SessionSteps._glob)
    mkdir = blocking(SessionSteps._mkdir)
    move = blocking(SessionSteps._move)
    remove = blocking(SessionSteps._remove)
    patch = blocking(SessionSteps._patch)
    upload = blocking(SessionSteps._upload)
    download = blocking(SessionSteps._download)
    git = blocking(SessionSteps._git)
    switch = blocking(SessionSteps._switch)
    log = blocking(SessionSteps._log)
    show = blocking(SessionSteps._show)
    diff = blocking(SessionSteps._diff)
    checkpoint = blocking(SessionSteps._checkpoint)
    checkpoints = blocking(SessionSteps._checkpoints)
    undo = blocking(SessionSteps._undo)
    audit = blocking(SessionSteps._audit)
    tools = blocking(SessionSteps._tools)
    call_tool = blocking(SessionSteps._call_tool)
    authorize = blocking(SessionSteps._authorize)
    respond = blocking(SessionSteps._respond)
    grant = blocking(SessionSteps._grant)
    remember = blocking(SessionSteps._remember)
    forget = blocking(SessionSteps._forget)
    remembered = blocking(SessionSteps._remembered)
    status = blocking(SessionSteps._status)
    set_approval = blocking(SessionSteps._set_approval)
    permissions = blocking(SessionSteps._permissions)

    def stream(
        self, command: Command, **options: Unpack[p.ExecOptions]
    ) -> Generator[p.SessionEvent, None, None]:
        """Runs a command and gives its events. Closing the generator ends the command."""
        params = exec_params(self.id, command, options)
        with closing(self._driver.exchange(p.EXEC.name, params)) as exchange:
            yield from (update.event for update in exchange if isinstance(update, EventReceived))

    def start(self, command: Command, **options: Unpack[p.ExecOptions]) -> Job:
        """Starts a command in the background."""
        return Job(self._driver, self._driver.run(self._start(command, options)))

    def job(self, id: str) -> Job:
        """A job by its id, such as a report's `job`."""
        return Job(self._driver, id)

    def close(self, *, forget: bool = False) -> None:
        """Ends its commands and frees its sandbox. It can be resumed by its id.

        With `forget` it can't: its record, timeline and home folder are deleted.
        """
        self._driver.run(self._close(forget))
        self._driver.connection.forget(self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client(ClientSteps):
    """One `stockade serve`, which holds any number of sessions.

    `command` is any command line that carries its stdio, such as `["ssh", "host", "stockade",
    "serve"]`. `options` are added to that line, and `env` replaces its environment.

    Both sides give up a link that carries nothing for `link_timeout` seconds: 60 by default, if
    there is a `command`. An idle link is kept alive.
    """

    def __init__(
        self,
        command: Sequence[StrPath] | None = None,
        *,
        options: Sequence[StrPath] = (),
        env: Mapping[str, str] | None = None,
        link_timeout: float | None = None,
    ) -> None:
        self._driver = Driver(Connection(Server(command, options, env, link_timeout)))
        self._listening = ThreadPoolExecutor(1, "stockade-events")

    hello = blocking(ClientSteps._get_hello)
    audit = blocking(ClientSteps._audit)
    create_fork = blocking(ClientSteps._create_fork)
    forks = blocking(ClientSteps._forks)
    diff_fork = blocking(ClientSteps._diff_fork)
    apply_fork = blocking(ClientSteps._apply_fork)
    drop_fork = blocking(ClientSteps._drop_fork)

    def open(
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
    ) -> Session:
        """Opens a session, or resumes the one with this `id`.

        With `fork` it works in the private copy of the workspace that has this name. A new one is
        made of the real tree, or else of the fork `fork_from`.

        Without an `approver`, a call that needs approval waits for `stockade approve`. `on_event`
        hears every command and job of the session, in order, on another thread.

        With `listen`, a refused connection or write waits, and the approver gets the question on
        another thread, as a request with a `denial`. `ask` does so for reads too.
        """
        connection = self._driver.connection
        params = p.OpenParams(workspace_at=workspace_at, id=id, approval=approval, policy=policy)
        params |= p.OpenParams(fork=fork, fork_from=fork_from)
        params |= p.OpenParams(ask=ask, listen=listen, ask_timeout_ms=ask_timeout_ms)
        state = self._driver.run(self._open(workspace, params))
        if on_event:
            connection.listeners[state["session"]] = Backlog(on_event, self._pass_on).add
        driver = Driver(connection, approver)
        connection.askers[state["session"]] = driver.take_question
        return Session(driver, state)

    def _pass_on(self, deliver: Callable[[], None]) -> None:
        def call() -> None:
            try:
                deliver()
            except Exception:
                logging.getLogger("stockade").exception("on_event failed")

        # The client is closed, or the interpreter is exiting.
        with suppress(RuntimeError):
            self._listening.submit(call)

    def close(self) -> None:
        """Ends the server, and every command with it."""
        self._driver.connection.close()
        self._listening.shutdown(wait=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
