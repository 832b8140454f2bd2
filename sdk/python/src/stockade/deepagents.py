"""A Deep Agents back end: `create_deep_agent(backend=StockadeSandbox("/srv/app"))`."""

import base64
import io
import posixpath
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Self

from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    ExecuteResponse,
    FileData,
    FileDownloadResponse,
    FileInfo,
    FileUploadResponse,
    GlobResult,
    GrepMatch,
    GrepResult,
    LsResult,
    ReadResult,
    SandboxBackendProtocol,
    WriteResult,
)
from deepagents.backends.sandbox import MAX_BINARY_BYTES
from deepagents.backends.utils import (
    InvalidGlobPatternError,
    _get_backend_read_file_type,
    compile_grep_include_glob,
    normalize_read_bounds,
    perform_string_replacement,
)

from ._async import AsyncSession, Driver
from ._errors import StockadeError
from ._frameworks import NO_TIMEOUT_S, REFUSED, SHELL, is_about_a_folder, refusal, with_notes
from ._server import StrPath
from ._sync import Client
from .protocol import Entry, ErrorCode, ExecOptions, Policy, Report

# Where Deep Agents puts what is too large for the model. A project should not gain these folders.
OFFLOADED = re.compile(r"/(large_tool_results|conversation_history)(/|$)|/blobs/[0-9a-f]{64}$")
TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")
# A refused path under one of these is meant literally, so the model is told of the refusal.
SYSTEM_FOLDERS = (
    "boot dev etc home media mnt opt private proc root run srv sys Users usr var Volumes".split()
)
MAX_MATCHES = 10_000


class StockadeSandbox(SandboxBackendProtocol):
    """One session over a workspace. It asks for no approval: Deep Agents has `interrupt_on`.

    `command` and `options` are those of `Client`.
    """

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        workspace_at: str | None = None,
        policy: Policy | None = None,
        command: Sequence[StrPath] | None = None,
        options: Sequence[StrPath] = (),
    ) -> None:
        self._client = Client(command, options=options)
        try:
            self.session = self._client.open(
                workspace, workspace_at=workspace_at, approval="allow", policy=policy
            )
        except BaseException:
            self._client.close()
            raise
        self._awaited = AsyncSession(Driver(self.session._driver.connection), self.session.status())
        self._root = self.session.workspace_at

    @property
    def id(self) -> str:
        return self.session.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            return _response(self.session.exec(command, **_options(timeout)))
        except StockadeError as error:
            return ExecuteResponse(refusal(error), REFUSED)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Unlike the inherited one, it ends the command when it is cancelled."""
        try:
            return _response(await self._awaited.exec(command, **_options(timeout)))
        except StockadeError as error:
            return ExecuteResponse(refusal(error), REFUSED)

    def ls(self, path: str) -> LsResult:
        try:
            folder = self._locate(path)
            return LsResult(entries=[_file_info(folder, it) for it in self.session.list(folder)])
        except StockadeError as error:
            return LsResult(error=f"Path '{path}': {_file_error(error)}")

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        try:
            path = self._locate(file_path)
            if _get_backend_read_file_type(path) == "text":
                return self._read_lines(path, *normalize_read_bounds(offset, limit))
            return self._read_binary(path)
        except StockadeError as error:
            return ReadResult(error=f"File '{file_path}': {_file_error(error)}")

    def _read_lines(self, path: str, offset: int, limit: int) -> ReadResult:
        if not limit:
            return ReadResult(file_data=_text(""), no_lines_requested=True)
        try:
            page = self.session.read_lines(path, offset=offset, limit=limit)
        except StockadeError as error:
            if error.code != "invalid_input" or is_about_a_folder(error.message):
                raise
            return self._read_binary(path)
        total = page["total_lines"]
        if total == 0:
            return ReadResult(file_data=_text(""))
        if not page["lines"]:
            return ReadResult(error=f"Line offset {offset} exceeds file length ({total} lines)")
        return ReadResult(
            file_data=_text("\n".join(page["lines"])),
            total_lines=total,
            start_line=offset + 1,
            end_line=offset + len(page["lines"]),
            next_offset=page["next_offset"],
        )

    def _read_binary(self, path: str) -> ReadResult:
        content = self.session.read_bytes(path, max_bytes=MAX_BINARY_BYTES + 1)
        if len(content) > MAX_BINARY_BYTES:
            reason = f"Binary file exceeds maximum preview size of {MAX_BINARY_BYTES} bytes"
            return ReadResult(error=f"File '{path}': {reason}")
        encoded = base64.b64encode(content).decode()
        return ReadResult(file_data=FileData(content=encoded, encoding="base64"))

    def write(self, file_path: str, content: str) -> WriteResult:
        try:
            path = self._locate(file_path)
            self.session.upload(path, io.BytesIO(content.encode(errors="replace")))
        except StockadeError as error:
            return WriteResult(error=f"Failed to write file '{file_path}': {_file_error(error)}")
        return WriteResult(path=path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        try:
            path = self._locate(file_path)
            content = self.session.read_text(path)
            old, new = old_string, new_string
            # `read` shows every line end as LF.
            if "\r\n" in content and ("\n" not in old or old not in content):
                old, new = (re.sub(r"\r?\n", "\r\n", it) for it in (old, new))
            if isinstance(problem := perform_string_replacement(content, old, new, True), str):
                return EditResult(error=problem)
            if content.count(old) > 1 and not replace_all:
                advice = "Give more of its surroundings, or use replace_all=True."
                return EditResult(error=f"Error: The string appears multiple times. {advice}")
            replaced = self.session.edit(path, old, new, all=replace_all)
        except StockadeError as error:
            return EditResult(error=f"Error editing file '{file_path}': {_file_error(error)}")
        return EditResult(path=path, occurrences=replaced)

    def delete(self, file_path: str) -> DeleteResult:
        try:
            path = self._locate(file_path)
            self.session.remove(path, recursive=True)
        except StockadeError as error:
            return DeleteResult(error=f"Error deleting file '{file_path}': {_file_error(error)}")
        return DeleteResult(path=path)

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> GrepResult:
        limit = MAX_MATCHES if max_count is None else min(max_count, MAX_MATCHES)
        try:
            found = self.session.search(
                pattern, self._locate(path), glob=glob, limit=limit, literal=True, dotfiles=True
            )
        except StockadeError as error:
            return GrepResult(error=f"Path '{path or self._root}': {_file_error(error)}")
        matches = [
            GrepMatch(path=posixpath.join(self._root, it["path"]), line=it["line"], text=it["text"])
            for it in found["matches"]
        ]
        return GrepResult(matches=matches, truncated=found["truncated"])

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        try:
            folder = self._locate(path)
            pattern = pattern.removeprefix(folder) if pattern.startswith(f"{folder}/") else pattern
            # Deep Agents has its own rules for names that start with a dot.
            matches = compile_grep_include_glob(pattern)
            found = self.session.glob(
                pattern, folder, limit=MAX_MATCHES, dotfiles=True, ignored=True
            )
        except InvalidGlobPatternError as error:
            return GlobResult(error=str(error))
        except StockadeError as error:
            return GlobResult(error=f"Path '{path or self._root}': {_file_error(error)}")
        paths = [posixpath.join(self._root, it) for it in found["paths"]]
        return GlobResult(
            matches=[
                FileInfo(path=it, is_dir=False)
                for it in paths
                if matches(posixpath.relpath(it, folder))
            ],
            truncated=found["truncated"],
            truncation_reason="budget" if found["truncated"] else None,
        )

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, error="invalid_path")
        try:
            self.session.upload(self._locate(path), io.BytesIO(content))
        except StockadeError as error:
            return FileUploadResponse(path, error=_file_error(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self.session.read_bytes(self._locate(path)))
        except StockadeError as error:
            return FileDownloadResponse(path, error=_file_error(error))

    def _locate(self, given: str | None) -> str:
        """The real path that a tool means.

        Deep Agents turns `src/a.py` into `/src/a.py`, since `/` is the project to its local back
        end. Commands print real paths, so both kinds arrive here.
        """
        path = posixpath.normpath(posixpath.join(self._root, given or ""))
        if path == "/":
            return self._root
        if any(PurePosixPath(path).is_relative_to(it) for it in (self._root, *TEMPORARY_FOLDERS)):
            return path
        if OFFLOADED.match(path):
            return f"/var/tmp/deepagents-{self.id}{path}"
        if not (problem := self._problem_with(path)):
            return path
        top = path.split("/")[1]
        if not self._problem_with(top):
            return self._root + path
        is_real = problem == "not_found" or top in (*SYSTEM_FOLDERS, self._root.split("/")[1])
        return path if is_real else self._root + path

    def _problem_with(self, path: str) -> ErrorCode | None:
        try:
            self.session.stat(path)
        except StockadeError as error:
            return error.code
        return None

    def close(self) -> None:
        """Ends the session and its commands."""
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _options(timeout: int | None) -> ExecOptions:
    """To Deep Agents, 0 is no timeout."""
    timeout_ms = None if timeout is None else (timeout or NO_TIMEOUT_S) * 1000
    return ExecOptions(shell=SHELL, interleave=True, timeout_ms=timeout_ms)


def _response(report: Report) -> ExecuteResponse:
    output = report["stdout"]
    text = with_notes(output["text"], report)
    return ExecuteResponse(text, report["exit_code"], output["truncated"])


def _text(content: str) -> FileData:
    return FileData(content=content, encoding="utf-8")


def _file_info(folder: str, entry: Entry) -> FileInfo:
    info = FileInfo(path=posixpath.join(folder, entry["name"]), is_dir=entry["kind"] == "folder")
    if entry["bytes"] is not None:
        info["size"] = entry["bytes"]
    if modified_ms := entry["modified_ms"]:
        info["modified_at"] = datetime.fromtimestamp(modified_ms / 1000, UTC).isoformat()
    return info


def _file_error(error: StockadeError) -> str:
    """Deep Agents' name for the error, where it compares one, and else the whole reason."""
    if error.code == "closed":
        raise error
    if is_about_a_folder(error.message):
        return "is_directory"
    if error.denial:
        return f"permission_denied: {error}"
    if error.message.endswith("(os error 13)"):
        return "permission_denied"
    return "file_not_found" if error.code == "not_found" else error.message
