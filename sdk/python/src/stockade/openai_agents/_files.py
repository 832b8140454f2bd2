"""The SDK's file operations and snapshots, on a session's file tools."""

import io
import stat
import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, cast

from agents.sandbox.errors import (
    ExecNonZeroError,
    WorkspaceArchiveReadError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.files import EntryKind, FileEntry
from agents.sandbox.session import BaseSandboxSession
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, Permissions, User

from .. import _fixtures
from .._async import AsyncSession
from .._errors import StockadeError
from .._users import is_own_user, own_ids
from ..protocol import Entry

# A larger download goes to a temporary file.
MEMORY_BYTES = 16 << 20
# Set while a workspace that was made for the sandbox gets the application's own files.
WRITES_FIXTURES = ContextVar("WRITES_FIXTURES", default=False)


class FileOperations(BaseSandboxSession):
    @property
    @abstractmethod
    def session(self) -> AsyncSession: ...

    def _checked(self, path: Path | str, user: str | User | None, *, write: bool = False) -> Path:
        require_own(user)
        return self.normalize_path(path, for_write=write)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        with _reading(path):
            return await self._download(self._checked(path, user))

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        with _reading(path):
            return await self.session.read_bytes(self._checked(path, None), max_bytes=max_bytes)

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        target, source = self._checked(path, user, write=True), _source(path, data)
        with _writing(path):
            if WRITES_FIXTURES.get():
                await _fixtures.write(self.session, str(target), source)
            else:
                await self.session.upload(target, source)

    async def _write_new_file(
        self,
        path: Path,
        data: io.IOBase,
        *,
        user: str | User | None = None,
        owner_only: bool = False,
    ) -> None:
        target, content = self._checked(path, user, write=True), _source(path, data).read()
        with _writing(path):
            try:
                mode = 0o600 if owner_only else None
                await self.session.write(target, content, mode=mode, overwrite=False)
            except StockadeError as error:
                if error.message.endswith("it exists already"):
                    raise FileExistsError(str(path)) from error
                raise

    async def ls(self, path: Path | str, *, user: str | User | None = None) -> list[FileEntry]:
        folder = self._checked(path, user)
        try:
            return [_file_entry(folder, it) for it in await self.session.list(folder)]
        except StockadeError as error:
            raise _failure(error, "ls", folder) from error

    async def mkdir(
        self, path: Path | str, *, parents: bool = False, user: str | User | None = None
    ) -> None:
        folder = self._checked(path, user, write=True)
        with _writing(folder):
            if not parents:
                await self.session.stat(folder.parent)
            if WRITES_FIXTURES.get():
                await _fixtures.write(self.session, str(folder), None)
            else:
                await self.session.mkdir(folder)

    async def rm(
        self, path: Path | str, *, recursive: bool = False, user: str | User | None = None
    ) -> None:
        target = self._checked(path, user, write=True)
        try:
            await self.session.remove(target, recursive=recursive)
        except StockadeError as error:
            if not (recursive and error.code == "not_found"):
                raise _failure(error, "rm", target) from error

    async def mv(
        self, source: Path | str, destination: Path | str, *, user: str | User | None = None
    ) -> None:
        old, new = (self._checked(it, user, write=True) for it in (source, destination))
        try:
            await self.session.move(old, new, overwrite=True)
        except StockadeError as error:
            raise _failure(error, "mv", old, new) from error

    async def persist_workspace(self) -> io.IOBase:
        root = self._workspace_root_path()
        skipped = [f"/{_literal(it.as_posix())}" for it in self._persist_workspace_skip_relpaths()]
        with _reading(root):
            return await self._download(root, archive=True, exclude=skipped)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        root = self._workspace_root_path()
        with _writing(root):
            if WRITES_FIXTURES.get():
                await _fixtures.unpack(self.session, _source(root, data))
            else:
                await self.session.upload(root, _source(root, data), archive=True)

    async def _download(
        self, path: Path, *, archive: bool = False, exclude: list[str] | None = None
    ) -> io.IOBase:
        sink = tempfile.SpooledTemporaryFile(MEMORY_BYTES)
        try:
            await self.session.download(path, sink, archive=archive, exclude=exclude)
        except BaseException:
            sink.close()
            raise
        sink.seek(0)
        return cast(io.IOBase, sink)


def require_own(user: str | User | None) -> None:
    name = user.name if isinstance(user, User) else user
    if not is_own_user(name):
        raise ValueError(f"Stockade runs everything as you, and not as {name!r}")


def _file_entry(folder: Path, entry: Entry) -> FileEntry:
    is_folder = entry["kind"] == "folder"
    return FileEntry(
        path=str(folder / entry["name"]),
        permissions=Permissions.from_mode(
            (entry["mode"] or 0) | (stat.S_IFDIR if is_folder else 0)
        ),
        owner=str(own_ids()[0]),
        group=str(own_ids()[1]),
        size=entry["bytes"] or 0,
        kind=EntryKind.DIRECTORY if is_folder else EntryKind(entry["kind"]),
    )


def _source(path: Path, data: io.IOBase) -> IO[bytes]:
    return cast(IO[bytes], coerce_write_payload(path=path, data=data).stream)


def _literal(path: str) -> str:
    """A glob that matches this path alone."""
    return "".join(f"\\{it}" if it in "\\*?[]{}!" else it for it in path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except StockadeError as error:
        if error.code == "not_found":
            raise WorkspaceReadNotFoundError(path=path, cause=error) from error
        failure = WorkspaceArchiveReadError(path=path, cause=error)
        # It takes no message, and the model is shown nothing else.
        failure.message, failure.args = error.message, (error.message,)
        raise failure from error


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except StockadeError as error:
        raise WorkspaceArchiveWriteError(path=path, cause=error, message=error.message) from error


def _failure(error: StockadeError, *command: str | Path) -> ExecNonZeroError:
    """What the SDK's own back ends raise, whose `ls`, `rm` and `mv` are commands."""
    result = ExecResult(stdout=b"", stderr=error.message.encode(), exit_code=1)
    return ExecNonZeroError(result, command=command, cause=error)
