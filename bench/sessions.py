"""What a lasting shell and an idle session cost."""

import time
from pathlib import Path

from clients import Server
from harness import Harness, alternate, row, timed


def compare_shells(harness: Harness, project: Path) -> list[float]:
    """The medians in ms of a script with no shell, and in one that has a folder and a function."""
    with Server(harness, project) as server:
        plain, lasting = {"session": server.open()}, {"session": server.open(), "shell": "main"}
        server.call("exec", script="cd /tmp; export A=1; f() { :; }", **lasting)

        def call(params: dict[str, str]) -> float:
            return timed(lambda: server.call("exec", script="true", **params))

        return alternate(lambda: call(plain), lambda: call(lasting), seconds=10)


def kib(path: str, *fields: str) -> int:
    lines = (line.split() for line in Path(path).read_text().splitlines())
    return sum(int(line[1]) for line in lines if line[0].rstrip(":") in fields)


def sessions(harness: Harness) -> None:
    project = harness.project(100)
    plain, lasting = compare_shells(harness, project)
    row("time that a lasting shell adds", lasting - plain, 1, " ms", f"{plain:.2f} ms without")
    with Server(harness, project) as server:

        def used() -> int:
            time.sleep(1)
            kernel = kib("/proc/meminfo", "Slab", "KernelStack", "PageTables", "Percpu", "Shmem")
            return kernel + kib(f"/proc/{server.child.pid}/status", "VmRSS")

        before = used()
        for session in [server.open() for _ in range(200)]:
            assert server.call("exec", session=session, script="echo x")["stdout"]["text"] == "x\n"
        row(
            "each of 200 idle sessions, with the kernel's",
            (used() - before) / 200 / 1024,
            4,
            " MiB",
        )
