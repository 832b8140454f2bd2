"""An Inspect sandbox provider: `Task(sandbox="stockade")`, or `("stockade", "policy.toml")`."""

import errno
import os
import pwd
import shutil
import tempfile
import uuid
from contextlib import AsyncExitStack, nullcontext, suppress
from typing import Literal, overload

import anyio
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

from ._async import AsyncClient, AsyncSession
from ._errors import StockadeError
from ._frameworks import NO_TIMEOUT_S, is_about_a_folder, with_notes
from .protocol import ExecOptions, Policy

# A session's command starts in the workspace and takes text for its stdin. These lift both limits.
IN_FOLDER = ["/bin/sh", "-c", 'cd -P -- "$1" && shift && exec "$@"', "sh"]
FROM_FILE = ["/bin/sh", "-c", 'exec <"$1" && command -p rm -- "$1" && shift && exec "$@"', "sh"]
INLINE_INPUT_CHARACTERS = 1 << 20


@sandboxenv(name="stockade")
class StockadeSandboxEnvironment(SandboxEnvironment):
    """Each sample has its own session, over a new temporary workspace."""

    def __init__(self, session: AsyncSession, resources: AsyncExitStack) -> None:
        super().__init__()
        self.session = session
        self._resources = resources

    @classmethod
    def config_files(cls) -> list[str]:
        return ["stockade.inspect.toml"]

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if not isinstance(config, str | None):
            raise ValueError("the stockade sandbox's config is the path of a policy file")
        async with AsyncExitStack() as resources:
            # Not under /tmp, of which a session has its own.
            root = tempfile.mkdtemp(prefix="stockade-inspect-", dir="/var/tmp")
            resources.push_async_callback(anyio.to_thread.run_sync, _remove, root)
            os.mkdir(workspace := os.path.join(root, "workspace"))
            # What a sample records and caches is of no use once its workspace is gone.
            env = os.environ | {"STOCKADE_STATE_DIR": os.path.join(root, "state")}
            client = AsyncClient(options=["--config", config] if config else [], env=env)
            await resources.enter_async_context(client)
            policy: Policy = {
                "limits": {"max_output": SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE}
            }
            session = await client.open(workspace, approval="allow", policy=policy)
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
        seconds = NO_TIMEOUT_S if timeout is None else timeout
        options = ExecOptions(env=env, timeout_ms=int(seconds * 1000))
        argv = cmd if cwd is None else [*IN_FOLDER, os.path.join(self.session.workspace, cwd), *cmd]
        if isinstance(input, str) and len(input) <= INLINE_INPUT_CHARACTERS:
            options["stdin"] = input
        elif input:
            staged = f"/tmp/.stdin-{uuid.uuid4().hex}"
            await self.write_file(staged, input)
            argv = [*FROM_FILE, staged, *argv]
        try:
            slot = limited("stockade", os.cpu_count() or 1) if concurrency else nullcontext()
            async with slot:
                report = await self.session.exec(argv, **options)
        except StockadeError as error:
            if error.code in ("denied", "not_approved"):
                raise PermissionError(error.message) from error
            if error.code in ("closed", "cannot_confine"):
                raise SandboxUnavailableError(error.message) from error
            raise
        stdout, stderr, code = (
            report["stdout"]["text"],
            report["stderr"]["text"],
            report["exit_code"],
        )
        if report["status"] == "timed_out":
            message = f"Command timed out after {timeout} seconds"
            raise SandboxTimeoutError(message, stdout + stderr, reason="command")
        if report["stdout"]["truncated"] or report["stderr"]["truncated"]:
            raise OutputLimitExceededError(
                SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, stdout + stderr
            )
        if code == 126 and f"{cmd[0]}: Permission denied" in stderr:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        return ExecResult(code == 0, code, stdout, with_notes(stderr, report))

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        _require_own(user)
        try:
            await self.session.write(file, contents)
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
            content = await self.session.read_bytes(file, max_bytes=limit + 1)
        except StockadeError as error:
            raise _file_error(error, file) from error
        if len(content) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content


def _remove(root: str) -> None:
    """`TemporaryDirectory` before Python 3.11.8 would change the mode of a symlink's target."""
    for parent, folders, _ in os.walk(root):
        for folder in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(folder):
                os.chmod(folder, 0o700)
    shutil.rmtree(root)


def _require_own(user: str | None) -> None:
    if user is None or user == str(os.geteuid()):
        return
    with suppress(KeyError):
        if pwd.getpwnam(user).pw_uid == os.geteuid():
            return
    raise SandboxUserUnsupportedError(f"Stockade runs everything as you, and not as {user!r}")


def _file_error(error: StockadeError, file: str) -> Exception:
    """The exceptions that Inspect shows to the model, where others end the sample."""
    if error.code == "closed":
        return SandboxUnavailableError(error.message)
    numbers = {"not_found": errno.ENOENT, "denied": errno.EACCES, "too_large": errno.EFBIG}
    number = errno.EISDIR if is_about_a_folder(error.message) else numbers.get(error.code)
    return OSError(number or errno.EIO, error.message, file)
