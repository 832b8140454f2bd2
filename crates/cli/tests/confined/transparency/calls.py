"""Runs each line of stdin in a new folder of files, and prints its error and what it changed."""

import ctypes
import errno
import os
import resource
import socket
import sys
import tempfile
from os import *  # noqa: F403

NEW = os.O_WRONLY | os.O_CREAT
HERE = -100
NO_MAGICLINKS, BENEATH, IN_ROOT = 2, 8, 16
LIBC = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), "")


def openat2(path: bytes, flags: int, mode: int, resolve: int, size: int = 24) -> None:
    how = (ctypes.c_uint64 * 3)(flags, mode, resolve)
    checked(LIBC.syscall(437, HERE, path, how, ctypes.c_size_t(size)))


def open_with_full_table(path: str, flags: int) -> None:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        os.open(path, flags)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def bind_with_mode(path: str, mode: int) -> None:
    with socket.socket(socket.AF_UNIX) as server:
        os.fchmod(server.fileno(), mode)
        server.bind(path)


def tree() -> set[tuple[str, str, int]]:
    paths = [
        f"{above}/{name}" for above, folders, files in os.walk(".") for name in folders + files
    ]
    found = [(path, os.lstat(path)) for path in [".", *paths]]
    return {(path, oct(it.st_mode), it.st_size * os.path.isfile(path)) for path, it in found}


start = os.getcwd()
for line in sys.stdin.read().splitlines():
    top = tempfile.mkdtemp(dir=start)
    os.chdir(top)
    os.mkdir("folder")
    os.mkdir("empty")
    os.mkfifo("fifo")
    os.write(os.open("file", NEW, 0o644), b"content")
    os.symlink(f"{top}/folder", "link")
    os.symlink("/made", "folder/from-root")
    os.symlink("../made", "folder/up")
    before, result = tree(), "ok"
    try:
        exec(line.strip())
    except OSError as error:
        result = errno.errorcode[error.errno or 0]
    os.chdir(top)
    print(line.strip(), result, sorted(before ^ tree()))
