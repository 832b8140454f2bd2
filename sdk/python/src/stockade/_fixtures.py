"""Puts an application's own files in a workspace that an adapter has made for it.

A data set or a manifest can hold a repository or an editor's settings, which the file tools
protect. Nothing on the host acts on such a workspace, and its files are not a command's.
"""

import asyncio
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import PurePosixPath
from typing import IO

from ._async import AsyncSession, Driver
from ._errors import StockadeError


async def write(session: AsyncSession, path: str, source: IO[bytes] | None) -> None:
    """Writes a file, or with no `source` makes a folder."""
    start = source.tell() if source else 0

    def attempt() -> Awaitable[object]:
        if not source:
            return session.mkdir(path)
        source.seek(start)
        return session.upload(path, source)

    relative = PurePosixPath(os.path.relpath(path, session.workspace_at))
    # A fork's `workspace` is the real tree, and its repositories are the user's.
    if _is_gits(relative) and not session.fork:
        await asyncio.to_thread(_write_on_host, session.workspace, relative, source)
    else:
        await _granting(session, attempt)


async def unpack(session: AsyncSession, source: IO[bytes]) -> None:
    """Unpacks a tar into the workspace."""
    with tempfile.TemporaryFile() as rest:
        await asyncio.to_thread(_unpack_git_folders, session.workspace, source, rest)

        def attempt() -> Awaitable[object]:
            rest.seek(0)
            return session.upload(".", rest, archive=True)

        await _granting(session, attempt)


async def _granting(session: AsyncSession, attempt: Callable[[], Awaitable[object]]) -> None:
    """Lifts the protection of each path in the workspace that the attempt is refused."""
    granted: list[list[str]] = []
    while True:
        try:
            await attempt()
            return
        except StockadeError as error:
            grant = (error.denial and error.denial["grant"]) or []
            is_inside = len(grant) == 2 and grant[1].startswith(f"{session.workspace}/")
            if not is_inside or grant[0] != "--allow-write" or grant in granted:
                raise
        granted.append(grant)
        approving = Driver(session._driver.connection, lambda _: "once")
        await AsyncSession(approving, await session.status()).grant(grant)


def _is_gits(path: PurePosixPath) -> bool:
    """No grant lets a file tool write these."""
    return ".git" in path.parts and ".." not in path.parts and not path.is_absolute()


def _unpack_git_folders(workspace: str, source: IO[bytes], rest: IO[bytes]) -> None:
    with (
        tarfile.open(fileobj=source, mode="r|*") as archive,
        tarfile.open(fileobj=rest, mode="w|") as others,
    ):
        for member in archive:
            path = PurePosixPath(member.name)
            content = archive.extractfile(member) if member.isfile() else None
            if _is_gits(path) and (member.isfile() or member.isdir()):
                _write_on_host(workspace, path, content, member.mode & 0o777)
            else:
                others.addfile(member, content)


def _write_on_host(
    workspace: str, path: PurePosixPath, source: IO[bytes] | None, mode: int = 0o666
) -> None:
    """Follows no symlink and opens no existing file, since a command may have made either."""
    if sys.platform == "win32":
        raise NotImplementedError("Windows has no descriptors of folders")
    with ExitStack() as stack:
        folder = os.open(workspace, os.O_DIRECTORY | os.O_NOFOLLOW)
        stack.callback(os.close, folder)
        for name in path.parent.parts if source else path.parts:
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
            folder = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            stack.callback(os.close, folder)
        if source:
            with suppress(FileNotFoundError):
                os.unlink(path.name, dir_fd=folder)
            new = os.open(path.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
            with open(new, "wb") as file:
                shutil.copyfileobj(source, file)
