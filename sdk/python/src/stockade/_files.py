"""A session's file operations."""

import base64
import functools
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Unpack

from . import _archives, _wsl
from . import protocol as p
from ._errors import StockadeError
from ._requests import Steps, encoded, locally, request
from ._server import StrPath

READ_BYTES = 16 << 20
TRANSFER_BYTES = 4 << 20


class FileSteps:
    id: str
    # Sends a request whose response doesn't matter.
    _notify: Callable[[str, object], None]

    def _read(self, path: StrPath, offset: int = 0, max_bytes: int | None = None) -> Steps[p.Chunk]:
        """Up to 1 MiB of a file's text, from a byte offset."""
        params = p.ReadParams(session=self.id, path=os.fspath(path), offset=offset)
        params["max_bytes"] = max_bytes
        return request(p.FS_READ, params)

    def _read_bytes(self, path: StrPath, *, max_bytes: int | None = None) -> Steps[bytes]:
        """A whole file, or its first `max_bytes`."""
        params = p.ReadParams(session=self.id, path=os.fspath(path), encoding="base64")
        content = bytearray()
        while True:
            size = READ_BYTES if max_bytes is None else min(READ_BYTES, max_bytes - len(content))
            part: p.ReadParams = {**params, "offset": len(content), "max_bytes": size}
            chunk = yield from request(p.FS_READ, part)
            content += base64.b64decode(chunk["content"])
            if chunk["next_offset"] is None or len(content) == max_bytes:
                return bytes(content)

    def _read_text(self, path: StrPath) -> Steps[str]:
        """A whole file, which must be UTF-8."""
        parts = [(yield from self._read(path))]
        while (offset := parts[-1]["next_offset"]) is not None:
            parts.append((yield from self._read(path, offset)))
        return "".join(part["content"] for part in parts)

    def _write(
        self,
        path: StrPath,
        content: str | bytes,
        *,
        mode: int | None = None,
        overwrite: bool | None = None,
        call: str | None = None,
    ) -> Steps[None]:
        """Replaces or creates a file in one step, with any missing folders. See also `upload`."""
        text, encoding = encoded(content)
        params = p.WriteParams(session=self.id, path=os.fspath(path), content=text, call=call)
        more: p.WriteParams = {**params, "encoding": encoding, "mode": mode, "overwrite": overwrite}
        yield from request(p.FS_WRITE, more)

    def _edit(
        self, path: StrPath, old: str, new: str, *, all: bool = False, call: str | None = None
    ) -> Steps[int]:
        """Replaces text that occurs once, or with `all` wherever it occurs. Gives the count."""
        params = p.EditParams(session=self.id, path=os.fspath(path), old=old, new=new, all=all)
        params["call"] = call
        return (yield from request(p.FS_EDIT, params))["replaced"]

    def _list(self, path: StrPath = ".") -> Steps[Sequence[p.Entry]]:
        """The names in a folder, sorted."""
        params = p.ListParams(session=self.id, path=os.fspath(path))
        return (yield from request(p.FS_LIST, params))["entries"]

    def _which(self, program: str) -> Steps[str | None]:
        """Where a command would find a program."""
        params = p.WhichParams(session=self.id, program=program)
        return (yield from request(p.FS_WHICH, params))["path"]

    def _read_lines(self, path: StrPath, **options: Unpack[p.ReadLinesOptions]) -> Steps[p.Lines]:
        """Some lines of a text file, after skipping `offset` of them."""
        params: p.ReadLinesParams = {**options, "session": self.id, "path": os.fspath(path)}
        return request(p.FS_READ_LINES, params)

    def _stat(self, path: StrPath, *, follow: bool | None = None) -> Steps[p.Metadata]:
        """What is at a path, or without `follow`, a symlink itself."""
        params = p.StatParams(session=self.id, path=os.fspath(path), follow=follow)
        return request(p.FS_STAT, params)

    def _search(
        self, pattern: str, path: StrPath | None = None, **options: Unpack[p.SearchOptions]
    ) -> Steps[p.Matches]:
        """The lines that match a regular expression, as ripgrep finds them."""
        folder = None if path is None else os.fspath(path)
        params: p.SearchParams = {**options, "session": self.id, "pattern": pattern, "path": folder}
        return request(p.FS_SEARCH, params)

    def _glob(
        self, pattern: str, path: StrPath | None = None, **options: Unpack[p.GlobOptions]
    ) -> Steps[p.Paths]:
        """The files whose paths match a glob."""
        folder = None if path is None else os.fspath(path)
        params: p.GlobParams = {**options, "session": self.id, "pattern": pattern, "path": folder}
        return request(p.FS_GLOB, params)

    def _mkdir(
        self, path: StrPath, *, mode: int | None = None, call: str | None = None
    ) -> Steps[None]:
        """Makes a folder and any that are missing above it."""
        params = p.MkdirParams(session=self.id, path=os.fspath(path), mode=mode, call=call)
        yield from request(p.FS_MKDIR, params)

    def _move(
        self, path: StrPath, to: StrPath, *, overwrite: bool | None = None, call: str | None = None
    ) -> Steps[None]:
        """Gives a file or a folder the new name `to`."""
        params = p.MoveParams(session=self.id, path=os.fspath(path), to=os.fspath(to))
        params["overwrite"], params["call"] = overwrite, call
        yield from request(p.FS_MOVE, params)

    def _remove(
        self, path: StrPath, *, recursive: bool | None = None, call: str | None = None
    ) -> Steps[None]:
        """Removes a file, a symlink, or a folder, which must be empty unless `recursive`."""
        params = p.RemoveParams(
            session=self.id, path=os.fspath(path), recursive=recursive, call=call
        )
        yield from request(p.FS_REMOVE, params)

    def _patch(
        self, patch: str, path: StrPath | None = None, *, call: str | None = None
    ) -> Steps[p.Patched]:
        """Applies all or none of a unified diff or a `*** Begin Patch`, in the folder `path`."""
        folder = None if path is None else os.fspath(path)
        return request(
            p.FS_PATCH, p.PatchParams(session=self.id, patch=patch, path=folder, call=call)
        )

    def _upload(
        self,
        path: StrPath,
        source: StrPath | IO[bytes],
        *,
        archive: bool = False,
        mode: int | None = None,
    ) -> Steps[p.Uploaded]:
        """Copies a file or a folder of this machine, or an open file, to `path`, in pieces.

        With `archive`, the source is a tar, which is unpacked into the folder `path`.
        """
        with ExitStack() as stack:
            if not isinstance(source, str | os.PathLike):
                file = source
            elif os.path.isdir(source):
                archive, file = True, stack.enter_context(tempfile.TemporaryFile())
                yield from locally(functools.partial(_archives.pack, Path(source), file))
            else:
                file = stack.enter_context(open(source, "rb"))
                # On Windows every file passes for a program.
                is_program = not _wsl.IS_WINDOWS and os.access(source, os.X_OK)
                if mode is None and not archive and is_program:
                    mode = os.stat(source).st_mode & 0o777
            transfer = None
            while (data := (yield from locally(lambda: file.read(TRANSFER_BYTES)))) or not transfer:
                piece = p.TransferWriteParams(
                    session=self.id, transfer=transfer, data=encoded(data)[0]
                )
                written = yield from request(p.TRANSFER_WRITE, piece)
                if not transfer:
                    transfer = written["transfer"]
                    stack.callback(self._end_transfer, transfer)
            params = p.UploadParams(session=self.id, path=os.fspath(path), transfer=transfer)
            params["archive"], params["mode"] = archive, mode
            return (yield from request(p.FS_UPLOAD, params))

    def _download(
        self,
        path: StrPath,
        sink: StrPath | IO[bytes],
        *,
        archive: bool = False,
        exclude: Sequence[str] | None = None,
    ) -> Steps[Sequence[str]]:
        """Copies a file or a folder to a path on this machine or to an open file, in pieces.

        With `archive`, a folder comes as a tar. Otherwise its `sink` must be new or empty. Gives
        what was left out: hidden and special files, and symlinks that would lead out of `sink`.
        """
        local = Path(sink) if isinstance(sink, str | os.PathLike) else None
        unpacks = False
        if local and not archive and (yield from self._stat(path))["kind"] == "folder":
            unpacks = True
            if local.exists() and (not local.is_dir() or any(local.iterdir())):
                raise StockadeError(
                    "conflict", f"cannot download into {local}: it is not an empty folder"
                )
        params = p.DownloadParams(session=self.id, path=os.fspath(path), archive=archive or unpacks)
        params["exclude"] = None if exclude is None else list(exclude)
        begun = yield from request(p.FS_DOWNLOAD, params)
        with ExitStack() as stack:
            stack.callback(self._end_transfer, begun["transfer"])
            if not isinstance(sink, str | os.PathLike):
                yield from self._receive(begun["transfer"], sink)
            elif not unpacks:
                yield from self._receive(begun["transfer"], stack.enter_context(open(sink, "wb")))
            else:
                file = stack.enter_context(tempfile.TemporaryFile())
                yield from self._receive(begun["transfer"], file)
                links = yield from locally(functools.partial(_archives.unpack, file, Path(sink)))
                return [*begun["skipped"], *links]
        return begun["skipped"]

    def _receive(self, transfer: str, file: IO[bytes]) -> Steps[None]:
        offset: int | None = 0
        while offset is not None:
            piece = p.TransferReadParams(session=self.id, transfer=transfer, offset=offset)
            chunk: p.Chunk = yield from request(p.TRANSFER_READ, piece)
            yield from locally(functools.partial(file.write, base64.b64decode(chunk["content"])))
            offset = chunk["next_offset"]

    def _end_transfer(self, transfer: str) -> None:
        self._notify(p.TRANSFER_CLOSE.name, {"session": self.id, "transfer": transfer})
