"""Who the table's processes run as, what runs beside them, and that none is left."""

import ctypes
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NOBODY = 65534
PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def ordinary_user(folder: Path) -> Iterator[None]:
    """Root becomes `nobody`, who is given the folder. No child inherits the way back."""
    if os.geteuid() != 0:
        yield
        return
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
    folder.parent.chmod(0o755)
    groups, gids = os.getgroups(), os.getresgid()
    os.setgroups([])
    os.setresgid(NOBODY, NOBODY, NOBODY)
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(*gids)
        os.setgroups(groups)


@contextmanager
def ending_descendants() -> Iterator[None]:
    """Kills what was started within. A hook's session would otherwise stay for an hour."""
    children = Path(f"/proc/self/task/{os.getpid()}/children")
    earlier = set(children.read_text().split())
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        yield
    finally:
        while left := set(children.read_text().split()) - earlier:
            for pid in map(int, left):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


def occupy_other_cores() -> None:
    """Leaves an endless loop on each core but the first."""
    for core in sorted(os.sched_getaffinity(0))[1:]:
        argv = ["taskset", "-c", str(core), "sh", "-c", "while :; do :; done"]
        os.posix_spawnp(argv[0], argv, os.environ)
