"""A folder of this machine as a tar, and back."""

import os
import shutil
import tarfile
from pathlib import Path
from typing import IO

from ._errors import StockadeError


def pack(folder: Path, file: IO[bytes]) -> None:
    """Leaves out special files, and `file` at its start."""
    with tarfile.open(fileobj=file, mode="w") as archive:

        def plain(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
            # With no inode remembered, each name of a file is stored as a file.
            archive.inodes.clear()  # type: ignore[attr-defined]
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
    folder, links = folder.resolve(), {}
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for entry in archive:
            if entry.name.startswith("/") or ".." in entry.name.split("/"):
                raise StockadeError("io", f"the archive has {entry.name!r}, which lies outside it")
            path = folder / entry.name
            (path if entry.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if entry.issym():
                links[path] = entry.linkname
            elif entry.isfile() and (content := archive.extractfile(entry)):
                with path.open("xb") as copy:
                    shutil.copyfileobj(content, copy)
                path.chmod(entry.mode & 0o755)
                os.utime(path, (entry.mtime, entry.mtime))
    for path, target in links.items():
        path.symlink_to(target)
    # One can lead through another, so they are judged once all are there.
    outward = [it for it in links if not Path(os.path.realpath(it)).is_relative_to(folder)]
    for path in outward:
        path.unlink()
    return [str(path.relative_to(folder)) for path in outward]
