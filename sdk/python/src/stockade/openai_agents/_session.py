"""One sandbox of the SDK, which is a session and its workspace."""

import asyncio
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agents.sandbox.errors import ExecTimeoutError, ExecTransportError
from agents.sandbox.session import SandboxSessionState
from agents.sandbox.session.pty_types import PtyExecUpdate
from agents.sandbox.session.runtime_helpers import WORKSPACE_FINGERPRINT_HELPER
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User

from .. import _workspaces
from .._async import AsyncClient, AsyncSession
from .._errors import StockadeError
from .._frameworks import NO_TIMEOUT_S, REFUSALS, REFUSED, SHELL, refusal, with_notes
from .._server import StrPath
from .._users import own_ids
from ..protocol import ExecOptions, Policy
from ._files import WRITES_FIXTURES, FileOperations, require_own
from ._processes import Piped, Processes, Terminal

# The SDK's own commands must not depend on a PATH or a function that the model has set.
PROGRAM_SHELL = "programs"


@dataclass(frozen=True)
class Settings:
    """What the client decides for each of its sandboxes."""

    workspace: str | None
    directory: str
    policy: Policy
    options: Sequence[StrPath]


class StockadeSandboxSessionState(SandboxSessionState):
    type: Literal["stockade"] = "stockade"
    stockade_session: str | None = None
    """The session's id, as `stockade audit --session` takes it."""


class StockadeSandboxSession(FileOperations):
    state: StockadeSandboxSessionState

    def __init__(self, state: StockadeSandboxSessionState, settings: Settings) -> None:
        if state.manifest.users or state.manifest.groups:
            raise ValueError("Stockade runs everything as you, and can't add users or groups")
        for grant in state.manifest.extra_path_grants:
            if grant.host_path not in (None, grant.path):
                raise ValueError(f"Stockade can show {grant.host_path} only at its own path")
        self.state = state
        self._settings = settings
        # Derived from the id, so that a stored state can't name a folder to open or delete.
        made = os.path.join(settings.directory, f"stockade-openai-{state.session_id.hex}")
        self._workspace = settings.workspace or os.path.join(made, "workspace")
        self._made = None if settings.workspace else made
        self._connection: tuple[AsyncClient, AsyncSession] | None = None
        self._host_ports: dict[int, int] = {}
        self._processes = Processes()

    @property
    def session(self) -> AsyncSession:
        """The session of a started sandbox, which offers `diff` and `undo`."""
        if not self._connection:
            raise StockadeError("closed", "the sandbox is not running; start it first")
        return self._connection[1]

    async def running(self) -> bool:
        with suppress(StockadeError):
            return bool(await self.session.status())
        return False

    async def _ensure_backend_started(self) -> None:
        await self._shutdown_backend()
        self._set_start_state_preserved(os.path.isdir(self._workspace))
        if self._made:
            _make_private_folder(self._made)
            os.makedirs(self._workspace, exist_ok=True)
        self._host_ports = {port: _free_port() for port in self.state.exposed_ports}
        await self._connect()
        self.state.stockade_session = self.session.id
        # The model is told this path, so it has to be the one that commands see.
        root = {"root": self.session.workspace_at}
        self.state.manifest = self.state.manifest.model_copy(update=root)

    async def _connect(self) -> None:
        client = AsyncClient(options=self._settings.options)
        where = client, self._workspace, self.state.manifest.root, self._policy()
        try:
            try:
                session = await _workspaces.open_at(*where, self.state.stockade_session)
            except StockadeError as error:
                if error.code != "not_found":
                    raise
                session = await _workspaces.open_at(*where)
        except BaseException:
            await client.close()
            raise
        self._connection = client, session

    def _policy(self) -> Policy:
        policy, grants = self._settings.policy, self.state.manifest.extra_path_grants
        files, network = policy.get("files", {}).copy(), policy.get("network", {}).copy()
        files["read"] = [*files.get("read", []), *(it.path for it in grants if it.read_only)]
        files["write"] = [*files.get("write", []), *(it.path for it in grants if not it.read_only)]
        published = (f"{host}:{port}" for port, host in self._host_ports.items())
        network["publish"] = [*network.get("publish", []), *published]
        return policy | Policy(files=files, network=network)

    async def _start_workspace(self) -> None:
        before = WRITES_FIXTURES.set(bool(self._made))
        try:
            await super()._start_workspace()
        finally:
            WRITES_FIXTURES.reset(before)

    async def _clear_workspace_root_on_resume(self) -> None:
        """From outside, since nothing in a session may remove a repository or a hidden file."""
        if self._made and os.listdir(self._workspace):
            await self._shutdown_backend()
            await asyncio.to_thread(_workspaces.remove, self._workspace)
            os.mkdir(self._workspace)
            await self._connect()

    async def _after_start_failed(self) -> None:
        await self._shutdown_backend()

    async def _shutdown_backend(self) -> None:
        if connection := self._connection:
            self._connection = None
            await connection[0].close()

    async def delete(self) -> None:
        """Forgets the session, and removes a workspace that was made for it."""
        try:
            if self.state.stockade_session and os.path.isdir(self._workspace):
                if not self._connection:
                    await self._connect()
                await self.session.close(forget=True)
        finally:
            await self._shutdown_backend()
            if self._made and os.path.lexists(self._made):
                _make_private_folder(self._made)
                await asyncio.to_thread(_workspaces.remove, self._made)

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        return ExposedPortEndpoint(host="127.0.0.1", port=self._host_ports[port], tls=False)

    async def _workspace_fingerprint_helper_command(self) -> list[str]:
        """The script itself, since commands could change an installed copy."""
        return ["/bin/sh", "-c", WORKSPACE_FINGERPRINT_HELPER.content, "fingerprint"]

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: str | User | None
    ) -> list[str]:
        require_own(user)
        return super()._prepare_exec_command(*command, shell=shell, user=None)

    async def _call(self, argv: Sequence[str | Path]) -> tuple[str | list[str], ExecOptions]:
        """Each call starts in the root, as the SDK tells the model. The rest of a shell lasts."""
        options = ExecOptions(cwd=".", env=await self.state.manifest.environment.resolve())
        match words := [str(it) for it in argv]:
            case [program, "-c" | "-lc", script] if Path(program).name in ("sh", "bash"):
                return script, options | ExecOptions(shell=SHELL)
        return words, options | ExecOptions(shell=PROGRAM_SHELL)

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None
    ) -> ExecResult:
        call, options = await self._call(command)
        options["timeout_ms"] = max(1, int((NO_TIMEOUT_S if timeout is None else timeout) * 1000))
        try:
            report = await self.session.exec(call, **options)
        except StockadeError as error:
            return ExecResult(stdout=b"", stderr=_refusal(command, error), exit_code=REFUSED)
        if report["status"] == "timed_out":
            raise ExecTimeoutError(command=command, timeout_s=timeout)
        return ExecResult(
            stdout=report["stdout"]["text"].encode(),
            stderr=with_notes(report["stderr"]["text"], report).encode(),
            exit_code=report["exit_code"],
        )

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        argv = self._prepare_exec_command(*command, shell=shell, user=user)
        call, options = await self._call(argv)
        options["timeout_ms"] = int((timeout or NO_TIMEOUT_S) * 1000)
        try:
            process = await (Terminal if tty else Piped).start(self.session, call, options)
            return await self._processes.add(process, yield_time_s, max_output_tokens)
        except StockadeError as error:
            return PtyExecUpdate(None, _refusal(command, error), REFUSED, None)

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        return await self._processes.write(session_id, chars, yield_time_s, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        await self._processes.stop()


def _refusal(command: Sequence[str | Path], error: StockadeError) -> bytes:
    if error.code not in REFUSALS:
        raise ExecTransportError(command=command, cause=error, message=error.message) from error
    return refusal(error).encode()


def _make_private_folder(path: str) -> None:
    """Its name is known from the state, so another user could have taken it."""
    with suppress(FileExistsError):
        os.makedirs(path, 0o700)
    if os.path.islink(path) or os.lstat(path).st_uid != own_ids()[0]:
        raise PermissionError(f"{path} is not a folder of yours; choose another `directory`")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])
