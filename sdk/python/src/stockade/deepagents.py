"""A Deep Agents back end: `create_deep_agent(backend=StockadeSandbox("/srv/app"))`."""

from collections.abc import Sequence
from typing import Self

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from ._async import AsyncSession, Driver
from ._errors import StockadeError
from ._frameworks import NO_TIMEOUT_S, REFUSALS, REFUSED, is_about_a_folder, with_notes
from ._server import StrPath
from ._sync import Client
from .protocol import Policy, Report


class StockadeSandbox(BaseSandbox):
    """One session over a workspace. It asks for no approval: Deep Agents has `interrupt_on`.

    `command` and `options` are those of `Client`.
    """

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        policy: Policy | None = None,
        command: Sequence[StrPath] | None = None,
        options: Sequence[StrPath] = (),
    ) -> None:
        self._client = Client(command, options=options)
        try:
            self.session = self._client.open(workspace, approval="allow", policy=policy)
        except BaseException:
            self._client.close()
            raise
        self._awaited = AsyncSession(Driver(self.session._driver.connection), self.session.status())

    @property
    def id(self) -> str:
        return self.session.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            return _response(self.session.exec(command, timeout_ms=_ms(timeout)))
        except StockadeError as error:
            return _refusal(error)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Unlike the inherited one, it ends the command when it is cancelled."""
        try:
            return _response(await self._awaited.exec(command, timeout_ms=_ms(timeout)))
        except StockadeError as error:
            return _refusal(error)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, error="invalid_path")
        try:
            self.session.write(path, content)
        except StockadeError as error:
            return FileUploadResponse(path, error=_file_error(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self.session.read_bytes(path))
        except StockadeError as error:
            return FileDownloadResponse(path, error=_file_error(error))

    def close(self) -> None:
        """Ends the session and its commands."""
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _ms(seconds: int | None) -> int | None:
    """To Deep Agents, 0 is no timeout."""
    return None if seconds is None else (seconds or NO_TIMEOUT_S) * 1000


def _response(report: Report) -> ExecuteResponse:
    # The inherited file tools parse what a command that succeeds prints, so it gets no notes.
    text = report["stdout"]["text"] + report["stderr"]["text"]
    output = with_notes(text, report) if report["exit_code"] else text
    truncated = report["stdout"]["truncated"] or report["stderr"]["truncated"]
    return ExecuteResponse(output, report["exit_code"], truncated)


def _refusal(error: StockadeError) -> ExecuteResponse:
    if error.code not in REFUSALS:
        raise error
    return ExecuteResponse(f"stockade: {error}\n", REFUSED)


def _file_error(error: StockadeError) -> str:
    if error.code == "closed":
        raise error
    if is_about_a_folder(error.message):
        return "is_directory"
    if error.denial:
        return f"permission_denied: {error}"
    names = {"not_found": "file_not_found", "denied": "permission_denied"}
    return (names | {"invalid_input": "invalid_path"}).get(error.code, error.message)
