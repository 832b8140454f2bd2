"""The benchmarks, by area. Start them with `bench/run`."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from clients import Driver, stage_library
from console import console
from forks import forks
from harness import Harness, alternate, fill, row
from network import network
from peers import peers
from request_rules import request_rules
from sessions import sessions
from table import headline, table
from undo import undo, undo_large
from walks import WALKS, compare_walk
from writes import writes


def memory(harness: Harness) -> None:
    argv = ["/usr/bin/time", "-f%M", *harness.stockade("/bin/true")]
    peak = int(harness.call(argv, harness.project(100)).stderr)
    row("peak resident memory of a start", peak / 1024, 8, " MiB")


def survey(harness: Harness) -> None:
    project = harness.project(1_000_000)
    commands = [harness.stockade("/bin/true"), harness.bubblewrap(project, "/bin/true")]
    ours, peer = harness.compare(commands, project, runs=2, rounds=10)
    name = "start in 1,000,000 files / bubblewrap"
    row(name, ours / peer, 50, "x", f"{ours:.2f} ms, {peer:.2f} ms")


def work(harness: Harness) -> None:
    build = ["make", "-sB", "CFLAGS=-O2"]
    commands = [way for argv in (build, ["/bin/true"]) for way in (harness.stockade(*argv), argv)]
    times = harness.compare(commands, harness.c_project(), runs=1, rounds=21)
    ours, bare = times[0] - times[2], times[1] - times[3]
    row("C build of 41 files / bare", ours / bare, 1.03, "x", f"{ours:.0f} ms, {bare:.0f} ms")
    project = harness.project(100_000, tracks_all=True)
    for name, script in WALKS.items():
        ours, peer = compare_walk(harness, project, script, seconds=40)
        title = f"{name} in 100,000 files / an empty filter"
        row(title, ours / peer, 1.03, "x", f"{ours:.0f} ms, {peer:.0f} ms")


def basic(harness: Harness) -> None:
    levels = [["--isolation", level] for level in ("basic", "full")]
    read = ["sh", "-c", "find group* -type f -exec cat {} +"]
    commands = [harness.stockade(*read, flags=flags) for flags in levels]
    ours, full = harness.compare(commands, harness.project(10_000), runs=1, rounds=11)
    added = (ours - full) / 10
    row("added to each open by basic isolation", added, 50, " µs", f"{ours:.0f} ms, {full:.0f} ms")
    texts = harness.project(20_000)
    fill(texts)
    for name, command, project, target in [
        ("C build of 41 files", ["make", "-sB", "CFLAGS=-O2"], harness.c_project(), 1.15),
        ("rg in 20,000 files", ["rg", "needle", "."], texts, 4),
    ]:
        ways = [harness.stockade(*command, flags=levels[0]), command]
        ours, bare = harness.compare(ways, project, runs=1, rounds=21)
        row(f"{name}, basic / bare", ours / bare, target, "x", f"{ours:.0f} ms, {bare:.0f} ms")


def library(harness: Harness) -> None:
    stage_library(harness.root)
    with Driver(harness, harness.project(100), [f"{harness.root}/library"]) as driver:
        (small,) = alternate(lambda: driver.time("run"), seconds=5)
        driver.time("hold 2 GiB")
        (large,) = alternate(lambda: driver.time("run"), seconds=5)
    detail = f"{large:.2f} ms, {small:.2f} ms"
    row("run from a 2 GiB host / small host", large / small, 2, "x", detail)


AREAS: dict[str, Callable[[Harness], None]] = {
    "table": table,
    "headline": headline,
    "memory": memory,
    "peers": peers,
    "survey": survey,
    "work": work,
    "writes": writes,
    "basic": basic,
    "library": library,
    "network": network,
    "requests": request_rules,
    "undo": undo,
    "undo-large": undo_large,
    "sessions": sessions,
    "forks": forks,
    "console": console,
}


def main() -> None:
    binary, *chosen = sys.argv[1:]
    if unknown := set(chosen) - set(AREAS):
        sys.exit(f"no area {', '.join(unknown)}; there are {', '.join(AREAS)}")
    print(
        f"Linux {os.uname().release}, {os.cpu_count()} cores, started by user id {os.geteuid()}\n"
    )
    with tempfile.TemporaryDirectory(prefix="stockade-bench", dir="/var/tmp") as root:
        harness = Harness(Path(root), Path(binary).resolve())
        for area in dict.fromkeys(chosen or AREAS):
            AREAS[area](harness)


if __name__ == "__main__":
    main()
