"""A sample's sandbox."""

import errno
import io
import os
import re
import tempfile
import uuid
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path, PurePosixPath
from typing import Any, Literal, overload

import anyio
from inspect_ai.log._samples import sample_active
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from inspect_ai.util import concurrency as limited

from .. import _fixtures, _workspaces
from .._async import AsyncClient, AsyncSession
from .._errors import StockadeError
from .._frameworks import (
    IN_FOLDER,
    NO_TIMEOUT_S,
    REFUSED,
    SHELL,
    is_about_a_folder,
    noted,
    refusal,
    with_notes,
)
from .._users import is_own_user, require_unix
from ..protocol import ExecOptions, Policy
from . import _forks, _harness, _tools
from ._config import StockadeConfig

# Where data sets expect it.
WORKSPACE = "/workspace"
# A command takes only text for its stdin. This takes a file, and then the program to run.
FROM_FILE = ["/bin/sh", "-c", 'exec <"$1" && command -p rm -- "$1" && shift && exec "$@"', "sh"]
INLINE_INPUT_CHARACTERS = 1 << 20


@sandboxenv(name="stockade")
class StockadeSandboxEnvironment(SandboxEnvironment):
    """Each sample has its own session, over a new temporary workspace or a new fork."""

    def __init__(self, session: AsyncSession, resources: AsyncExitStack) -> None:
        super().__init__()
        self.session = session
        self._resources = resources
        self._has_mounts = session.workspace_at == WORKSPACE

    @classmethod
    def config_files(cls) -> list[str]:
        return ["stockade.inspect.toml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> StockadeConfig:
        return StockadeConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        if isinstance(config, StockadeConfig):
            await _forks.create_base(config)

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        if isinstance(config, StockadeConfig):
            await _forks.drop_base(config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if not isinstance(config, StockadeConfig | str | None):
            expected = "the path of a policy file, or a StockadeConfig"
            raise ValueError(f"the stockade sandbox's config is {expected}")
        async with AsyncExitStack() as resources:
            # Inspect cleans up only what it has been given.
            with anyio.CancelScope(shield=True):
                session = await _open(config, resources)
            return {"default": cls(session, resources.pop_all())}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await environment.as_type(cls)._resources.aclose()

    def default_polling_interval(self) -> float:
        return 0.2

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _require_own(user)
        env = (env or {}) | _tools.variables(cmd, self.session.id)
        slot = limited("stockade", os.cpu_count() or 1) if concurrency else nullcontext()
        if not self._has_mounts:
            if _tools.is_edit(cmd, input):
                slot = limited("stockade text_editor", 1)
            cmd, input = _tools.under_own_names(cmd, input, self.session.id)
        seconds = NO_TIMEOUT_S if timeout is None else timeout
        # A program changes nothing in its shell, so each starts afresh, as Inspect requires. What
        # it leaves running lasts.
        options = ExecOptions(shell=SHELL, env=env, timeout_ms=int(seconds * 1000))
        argv = cmd if cwd is None else [*IN_FOLDER, self._path(cwd), *cmd]
        if isinstance(input, str) and len(input) <= INLINE_INPUT_CHARACTERS:
            options["stdin"] = input
        elif input:
            staged = f"/tmp/.stdin-{uuid.uuid4().hex}"
            await self.write_file(staged, input)
            argv = [*FROM_FILE, staged, *argv]
        try:
            async with slot:
                report = await self.session.exec(argv, **options)
        except StockadeError as error:
            if error.code in ("denied", "not_approved"):
                raise PermissionError(error.message) from error
            if error.code in ("closed", "cannot_confine"):
                raise SandboxUnavailableError(error.message) from error
            return ExecResult(False, REFUSED, "", refusal(error))
        stdout, stderr, code = (
            report["stdout"]["text"],
            report["stderr"]["text"],
            report["exit_code"],
        )
        if report["status"] == "timed_out":
            message = f"Command timed out after {timeout} seconds"
            raise SandboxTimeoutError(
                message, with_notes(stdout + stderr, report), reason="command"
            )
        if report["stdout"]["truncated"] or report["stderr"]["truncated"]:
            raise OutputLimitExceededError(
                SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, stdout + stderr
            )
        if code == 126 and f"{cmd[0]}: Permission denied" in stderr:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        if not self._has_mounts and re.search(rf"(?<![\w/]){WORKSPACE}\b", stderr):
            stderr = noted(stderr, f"on this host {WORKSPACE} is {self.session.workspace_at}")
        return ExecResult(code == 0, code, stdout, with_notes(stderr, report))

    def _path(self, given: str) -> str:
        """Basic isolation can't mount the workspace at its usual path."""
        path = PurePosixPath(WORKSPACE, given)
        if path.is_relative_to(WORKSPACE):
            return str(self.session.workspace_at / path.relative_to(WORKSPACE))
        return given

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        _require_own(user)
        try:
            data = contents.encode() if isinstance(contents, str) else contents
            await _fixtures.write(self.session, self._path(file), io.BytesIO(data))
        except StockadeError as error:
            raise _file_error(error, file) from error

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        _require_own(user)
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        try:
            content = await self.session.read_bytes(self._path(file), max_bytes=limit + 1)
        except StockadeError as error:
            raise _file_error(error, file) from error
        if len(content) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content


async def _open(config: StockadeConfig | str | None, resources: AsyncExitStack) -> AsyncSession:
    require_unix()
    root = tempfile.mkdtemp(prefix="stockade-inspect-", dir=_workspaces.PARENT)
    resources.push_async_callback(anyio.to_thread.run_sync, _workspaces.remove, root)
    sample = sample_active()
    hidden = _harness.folders([os.path.dirname(sample.log_location)] if sample else [])
    env = _harness.environment(hidden)
    env["XDG_CACHE_HOME"] = os.path.join(root, "cache")
    if isinstance(config, StockadeConfig):
        workspace, file = config.project, config.policy
        fork = await _forks.create_for_sample(config, resources)
    else:
        file, fork = config, None
        os.mkdir(workspace := os.path.join(root, "workspace"))
        # What a sample records is of no use once its workspace is gone.
        env["STOCKADE_STATE_DIR"] = os.path.join(root, "state")
    client = AsyncClient(options=["--config", file] if file else [], env=env)
    await resources.enter_async_context(client)
    hide = [it for it in (*hidden, *_harness.add_ons(env)) if it != Path(workspace)]
    policy: Policy = {
        "files": {"hide": [str(it) for it in hide]},
        "limits": {"max_output": SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE},
    }
    if isinstance(config, StockadeConfig):
        policy["files"]["private_caches"] = not config.share_caches
    if any(map(Path(workspace).is_relative_to, hide)):
        policy["files"]["read"] = [workspace]
    session = await _workspaces.open_at(client, workspace, WORKSPACE, policy, fork=fork)
    if fork:
        resources.push_async_callback(_forks.forget, session)
    return session


def _require_own(user: str | None) -> None:
    if not is_own_user(user):
        raise SandboxUserUnsupportedError(f"Stockade runs everything as you, and not as {user!r}")


def _file_error(error: StockadeError, file: str) -> Exception:
    """The exceptions that Inspect shows to the model, where others end the sample."""
    if error.code == "closed":
        return SandboxUnavailableError(error.message)
    numbers = {"not_found": errno.ENOENT, "denied": errno.EACCES, "too_large": errno.EFBIG}
    number = errno.EISDIR if is_about_a_folder(error.message) else numbers.get(error.code)
    return OSError(number or errno.EIO, error.message, file)
