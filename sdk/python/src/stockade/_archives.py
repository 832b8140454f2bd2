"""A folder of this machine as a tar, and back."""

import os
import shutil
import sys
import tarfile
from pathlib import Path
from typing import IO

from . import _wsl
from ._errors import StockadeError


def pack(folder: Path, file: IO[bytes]) -> None:
    """Leaves out special files, and `file` at its start."""
    with tarfile.open(fileobj=file, mode="w") as archive:

        def plain(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
            # With no inode remembered, each name of a file is stored as a file.
            archive.inodes.clear()  # type: ignore[attr-defined]
            if _wsl.IS_WINDOWS:
                # Windows says that anyone may write.
                entry.mode &= 0o755
                entry.linkname = entry.linkname.replace("\\", "/")
            return None if entry.isdev() else entry

        for path in sorted(folder.iterdir()):
            archive.add(path, path.name, filter=plain)
    file.seek(0)


def unpack(file: IO[bytes], folder: Path) -> list[str]:
    """Fills an empty folder, and gives the symlinks that were left out.

    A command chose the content. Symlinks are made last, so that nothing is written through one.
    """
    file.seek(0)
    folder.mkdir(parents=True, exist_ok=True)
    folder, links = _verbatim(folder.resolve()), {}
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for entry in archive:
            if entry.name.startswith("/") or ".." in entry.name.split("/"):
                raise StockadeError("io", f"the archive has {entry.name!r}, which lies outside it")
            path = folder / _wsl.local_name(entry.name)
            (path if entry.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if entry.issym():
                links[path] = entry.linkname
            elif entry.isfile() and (content := archive.extractfile(entry)):
                with path.open("xb") as copy:
                    shutil.copyfileobj(content, copy)
                path.chmod(entry.mode & 0o755)
                os.utime(path, (entry.mtime, entry.mtime))
    if _wsl.IS_WINDOWS:
        # A symlink takes a privilege there, and its text has another meaning.
        return [path.relative_to(folder).as_posix() for path in links]
    for path, target in links.items():
        path.symlink_to(target)
    # One can lead through another, so they are judged once all are there.
    outward = [it for it in links if not Path(os.path.realpath(it)).is_relative_to(folder)]
    for path in outward:
        path.unlink()
    return [str(path.relative_to(folder)) for path in outward]


def _verbatim(folder: Path) -> Path:
    """Under it, Windows takes no name such as `NUL` for a device, and drops no final dot."""
    text = str(folder)
    if sys.platform != "win32" or text.startswith("\\\\?\\"):
        return folder
    return Path("\\\\?\\" + (f"UNC{text[1:]}" if text.startswith("\\\\") else text))
