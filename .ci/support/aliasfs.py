"""Shows a folder through FUSE with its names in any case and Unicode form, and as 8.3 short names.

    aliasfs.py FOLDER MOUNT_POINT [own-inodes]

With `own-inodes`, each spelling of a file has an inode number of its own.
"""

import os
import sys
import unicodedata
from typing import Any

import fusepy  # type: ignore[import-not-found]


def folded(name: str) -> str:
    return unicodedata.normalize("NFD", name.rstrip(". ").casefold()).replace("\u200c", "")


def short(name: str) -> str:
    stem, dot, extension = name.lstrip(".").partition(".")
    return folded(f"{stem[:6]}~1{dot}{extension[:3]}")


def real(path: str) -> str:
    found = sys.argv[1]
    for name in filter(None, path.split("/")):
        if not os.path.lexists(f"{found}/{name}"):
            listed = sorted(os.listdir(found))
            name = next((it for it in listed if folded(name) in (folded(it), short(it))), name)
        found = f"{found}/{name}"
    return found


def status(path: str, file: int | None = None) -> dict[str, float]:
    found = os.lstat(real(path)) if file is None else os.fstat(file)
    fields = ("ino", "mode", "nlink", "uid", "gid", "size", "atime", "mtime", "ctime")
    return {f"st_{field}": getattr(found, f"st_{field}") for field in fields}


def become_owner() -> None:
    owner = os.stat(sys.argv[1])
    os.setegid(owner.st_gid)
    os.seteuid(owner.st_uid)


class AliasFs:
    getattr = staticmethod(status)
    init = staticmethod(lambda _: become_owner())
    destroy = flush = fsync = releasedir = access = staticmethod(lambda *_: 0)
    opendir = staticmethod(lambda _: 0)
    readdir = staticmethod(lambda path, _: [".", "..", *os.listdir(real(path))])
    readlink = staticmethod(lambda path: os.readlink(real(path)))
    open = staticmethod(lambda path, flags: os.open(real(path), flags))
    create = staticmethod(lambda path, mode: os.open(real(path), os.O_RDWR | os.O_CREAT, mode))
    read = staticmethod(lambda _, size, at, file: os.pread(file, size, at))
    write = staticmethod(lambda _, data, at, file: os.pwrite(file, data, at))
    release = staticmethod(lambda _, file: os.close(file))
    truncate = staticmethod(lambda path, size, *_: os.truncate(real(path), size))
    chmod = staticmethod(lambda path, mode: os.chmod(real(path), mode))
    chown = staticmethod(lambda path, user, group: os.lchown(real(path), user, group))
    utimens = staticmethod(lambda path, times: os.utime(real(path), times, follow_symlinks=False))
    mkdir = staticmethod(lambda path, mode: os.mkdir(real(path), mode))
    rmdir = staticmethod(lambda path: os.rmdir(real(path)))
    unlink = staticmethod(lambda path: os.unlink(real(path)))
    rename = staticmethod(lambda old, new: os.rename(real(old), real(new)))
    symlink = staticmethod(lambda path, target: os.symlink(target, real(path)))
    link = staticmethod(lambda new, old: os.link(real(old), real(new)))

    def __call__(self, operation: str, *arguments: Any) -> Any:
        return getattr(self, operation)(*arguments)


# As on Windows' drives, the kernel asks each time.
options = {"entry_timeout": 0, "attr_timeout": 0, "use_ino": sys.argv[3:] != ["own-inodes"]}
fusepy.FUSE(AliasFs(), sys.argv[2], nothreads=True, allow_other=True, **options)
