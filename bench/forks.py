"""Forks of 100,000 files, beside `cp -a` and `git worktree add`."""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Argv, Harness, fill, row

FILES = 100_000
ROUNDS = 3


class Forks:
    """A project with text in its files, all of them tracked."""

    def __init__(self, harness: Harness) -> None:
        self.harness = Harness(harness.root / "forks", Path(harness.binary))
        self.project = self.harness.project(FILES, tracks_all=True)
        fill(self.project)
        self.call(["sh", "-c", "git commit -qam text && git gc -q"])

    def call(self, argv: Argv) -> str:
        return self.harness.call(argv, self.project).stdout

    def seconds(self, argv: Argv) -> float:
        """It starts with nothing waiting to be written, so that no command pays for another."""
        os.sync()
        start = time.perf_counter()
        self.call(argv)
        return time.perf_counter() - start

    def run(self, name: str, script: str = "true") -> Argv:
        return self.harness.stockade("sh", "-c", script, flags=["--fork", name])

    def fork(self, *arguments: str) -> Argv:
        return [self.harness.binary, "fork", *arguments]

    def mebibytes(self) -> float:
        printed = self.call(["du", "-sk", str(self.harness.root / "home/.local")])
        return int(printed.split()[0]) / 1024


def creation(own: Forks) -> None:
    rounds = []
    for number in range(ROUNDS):
        copy, tree = (str(own.harness.root / f"{name}{number}") for name in ("copy", "tree"))
        peers = ["cp", "-a", ".", copy], ["git", "worktree", "add", "-q", "--detach", tree]
        rounds.append([own.seconds(argv) for argv in (*peers, own.run("first"))])
        if number < ROUNDS - 1:
            own.call(own.fork("drop", "first"))
    copy_time, tree_time, first = map(statistics.median, zip(*rounds, strict=True))
    row("first fork / cp -a", first / copy_time, 1, "x", f"{first:.2f} s, {copy_time:.2f} s")

    def further(number: int, edits: int) -> float:
        for folder in range(edits):
            with (own.project / f"group{folder}/folder{50 * folder}/file1.c").open("a") as file:
                file.write("edit\n")
        return own.seconds(own.run(f"further-{edits}-{number}"))

    # The work trees above have changed `.git`.
    own.call(own.run("settled"))
    for edits in (0, 20):
        before, peer = own.mebibytes(), min(copy_time, tree_time)
        ours = statistics.median(further(number, edits) for number in range(ROUNDS))
        name = f"further fork after {edits} edits"
        row(f"{name} / faster peer", ours / peer, 0.1, "x", f"{ours:.2f} s, {peer:.2f} s")
        row(f"{name}, on disk", (own.mebibytes() - before) / ROUNDS, 5, " MiB")


def changes(own: Forks) -> None:
    def change(number: int) -> list[float]:
        own.call(own.run("first", f"echo {number} | tee -a group90/folder4500/*.c"))
        commands = own.fork("diff", "first"), own.fork("apply", "first")
        return [own.seconds(argv) for argv in (own.harness.stockade("true"), *commands)]

    start, diff, apply = map(statistics.median, zip(*map(change, range(ROUNDS)), strict=True))
    for name, ours in (("diff", diff), ("apply", apply)):
        detail = f"{1000 * ours:.0f} ms, {1000 * start:.0f} ms"
        row(f"{name} of 20 files / a start", ours / start, 3, "x", detail)


def at_once(own: Forks, count: int = 50) -> None:
    """Each waits until all are running."""
    meeting = own.harness.root / "meeting"
    meeting.mkdir()
    script = f"touch {meeting}/$0; until [ $(ls {meeting} | wc -l) = {count} ]; do sleep 0.5; done"

    def run(number: int) -> str:
        flags = ["--fork", f"many{number}", "--allow-write", str(meeting), "--timeout", "5m"]
        return own.call(own.harness.stockade("sh", "-c", script, str(number), flags=flags))

    start = time.perf_counter()
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(run, range(count)))
    row(f"making {count} forks that run at once", time.perf_counter() - start, count, " s")


def build(harness: Harness, project: Path, command: Argv) -> None:
    commands = [harness.stockade(*command, flags=["--fork", "build"]), command]
    ours, bare = harness.compare(commands, project, 1, 15)
    row("C build in a fork / bare", ours / bare, 1.1, "x", f"{ours:.0f} ms, {bare:.0f} ms")


def forks(harness: Harness) -> None:
    build(harness, harness.c_project(), ["make", "-sB", "CFLAGS=-O2"])
    own = Forks(harness)
    creation(own)
    changes(own)
    at_once(own)
