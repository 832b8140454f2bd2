"""The benchmarks, by area. Start them with `bench/run`."""

import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from console import console
from forks import forks
from harness import Argv, Harness, row
from network import network
from peers import peers
from request_rules import request_rules
from sdks import sdks
from search import fill, search
from sessions import sessions
from undo import undo, undo_large
from writes import writes


def cold_start(harness: Harness, files: int, target: float, runs: int, rounds: int = 10) -> None:
    project = harness.project(files)
    commands = [harness.stockade("/bin/true"), harness.bubblewrap(project, "/bin/true")]
    ours, peer = harness.compare(commands, project, runs, rounds)
    name = f"start in {files:,} files / bubblewrap"
    row(name, ours / peer, target, "x", f"{ours:.2f} ms, {peer:.2f} ms")


def start(harness: Harness) -> None:
    plain = Harness(harness.root / "plain", Path(harness.binary), tools=())
    empty = plain.root / "home/empty"
    empty.mkdir()
    commands = [plain.stockade("/bin/true"), plain.bubblewrap(empty, "/bin/true")]
    ours, peer = plain.compare(commands, empty, runs=20, rounds=40)
    name = "start with no repository or caches / bubblewrap"
    row(name, ours / peer, 0.75, "x", f"{ours:.2f} ms, {peer:.2f} ms")
    cold_start(harness, 100, 0.6, runs=20, rounds=40)
    measured = harness.call(
        ["/usr/bin/time", "-f%M", *harness.stockade("/bin/true")], harness.project(100)
    )
    row("peak resident memory", int(measured.stderr) / 1024, 8, " MiB")


def survey(harness: Harness) -> None:
    cold_start(harness, 100_000, 3, runs=10)
    cold_start(harness, 1_000_000, 50, runs=2)


def filtered(harness: Harness, project: Path, *command: str) -> Argv:
    """Bubblewrap with a seccomp filter that allows everything: the least that any filter costs."""
    allow_all = harness.root / "allow-all.bpf"
    allow_all.write_bytes(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000))
    bubblewrap = harness.bubblewrap(project, "--seccomp", "9", *command)
    return ["sh", "-c", 'exec "$@" 9< "$0"', str(allow_all), *bubblewrap]


def compare_with_bare(
    harness: Harness, name: str, command: Argv, project: Path, rounds: int
) -> None:
    commands = [
        way
        for argv in (command, ["/bin/true"])
        for way in (harness.stockade(*argv), filtered(harness, project, *argv), argv)
    ]
    times = harness.compare(commands, project, 1, rounds)
    ours, peer, bare = (whole - start for whole, start in zip(times[:3], times[3:], strict=True))
    detail = f"{ours:.0f} ms, {bare:.0f} ms; an empty seccomp filter {peer / bare:.2f}x"
    row(f"{name} / bare", ours / bare, 1.03, "x", detail)


def work(harness: Harness) -> None:
    project = harness.c_project()
    compare_with_bare(harness, "C build of 41 files", ["make", "-sB", "CFLAGS=-O2"], project, 21)
    tracked = harness.project(100_000, tracks_all=True)
    compare_with_bare(
        harness, "git status of 100,000 files", ["git", "status", "--short"], tracked, 101
    )
    walk = ["find", ".", "-type", "f", "-size", "+1G"]
    compare_with_bare(harness, "stat of 100,000 files", walk, harness.project(100_000), 101)


def basic(harness: Harness) -> None:
    levels = [["--isolation", level] for level in ("basic", "full")]
    starts = [harness.stockade("/bin/true", flags=flags) for flags in levels]
    ours, full = harness.compare(starts, harness.project(100), runs=50, rounds=10)
    row("start with basic isolation / full", ours / full, 1, "x", f"{ours:.2f} ms, {full:.2f} ms")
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
    argv = ["cargo", "bench", "--quiet", "--locked", "-p", "stockade", "--bench", "large_host"]
    output = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout
    small, large = map(float, output.split())
    row("run from a 2 GiB host / small host", large / small, 2, "x", f"{large} ms, {small} ms")


AREAS: dict[str, Callable[[Harness], None]] = {
    "start": start,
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
    "search": search,
    "forks": forks,
    "sdks": sdks,
    "console": console,
}


def main() -> None:
    binary, *chosen = sys.argv[1:]
    if unknown := set(chosen) - set(AREAS):
        sys.exit(f"no area {', '.join(unknown)}; there are {', '.join(AREAS)}")
    print(f"Linux {os.uname().release}, {os.cpu_count()} cores, user id {os.geteuid()}")
    with tempfile.TemporaryDirectory(prefix="stockade-bench", dir="/var/tmp") as root:
        harness = Harness(Path(root), Path(binary).resolve())
        for area in dict.fromkeys(chosen or AREAS):
            AREAS[area](harness)


if __name__ == "__main__":
    main()
