"""Commands in a warm session through `stockade serve`, beside a bare spawn."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from harness import Harness, row


class Server:
    """`stockade serve`, one request at a time."""

    def __init__(self, harness: Harness, project: Path) -> None:
        pipe = subprocess.PIPE
        argv = [harness.binary, "serve"]
        self.child = subprocess.Popen(argv, cwd=project, env=harness.env, stdin=pipe, stdout=pipe)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.child.communicate()

    def call(self, method: str, **params: object) -> Any:
        assert self.child.stdin and self.child.stdout
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.child.stdin.write(json.dumps(request).encode() + b"\n")
        self.child.stdin.flush()
        replies = (json.loads(line) for line in self.child.stdout)
        return next(reply for reply in replies if "id" in reply)["result"]

    def open(self) -> str:
        return str(self.call("session.open", approval="allow")["session"])


def timed(work: Callable[[], object], pause: float) -> float:
    """In ms, after a pause."""
    time.sleep(pause)
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def compare_with_spawn(
    harness: Harness, project: Path, script: str, runs: int, pause: float
) -> tuple[float, float]:
    """The medians in ms of `sh -c script`, in a session and bare. Each follows a pause."""
    argv = ["/bin/sh", "-c", script]

    def bare() -> None:
        # Elsewhere, so that the session has no change of the host's to catch up with.
        subprocess.run(
            argv, cwd=harness.root / "bare", env=harness.env, check=True, capture_output=True
        )

    (harness.root / "bare").mkdir(exist_ok=True)
    with Server(harness, project) as server:
        session = server.open()

        def confined() -> None:
            assert server.call("exec", session=session, argv=argv)["exit_code"] == 0

        pairs = [(timed(confined, pause), timed(bare, pause)) for _ in range(runs + 3)][3:]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    return ours, theirs


def compare_shells(harness: Harness, project: Path) -> tuple[float, float]:
    """The medians in ms of a script with no shell, and in one that has a folder and a function."""
    with Server(harness, project) as server:
        plain, lasting = {"session": server.open()}, {"session": server.open(), "shell": "main"}
        server.call("exec", script="cd /tmp; export A=1; f() { :; }", **lasting)

        def call(params: dict[str, str]) -> float:
            return timed(lambda: server.call("exec", script="true", **params), 0.02)

        pairs = [(call(plain), call(lasting)) for _ in range(200)]
    without, within = map(statistics.median, zip(*pairs, strict=True))
    return without, within


def kib(path: str, *fields: str) -> int:
    lines = (line.split() for line in Path(path).read_text().splitlines())
    return sum(int(line[1]) for line in lines if line[0].rstrip(":") in fields)


def sessions(harness: Harness) -> None:
    project = harness.project(100)
    ours, bare = compare_with_spawn(harness, project, "true", runs=200, pause=0.02)
    row("warm session command / bare spawn", ours / bare, 1.5, "x", f"{ours:.2f} ms, {bare:.2f} ms")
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
