"""What recording costs, beside the same run with `--no-record`."""

import shutil
import time
from pathlib import Path

from clients import Server
from harness import Harness, alternate, row, timed

FILE = "group0/folder0/file0.c"
UNRECORDED = ["--no-record"]
DEEP = "import os\nfor _ in range({}): os.mkdir('d'); os.chdir('d')"


def compare_with_unrecorded(
    harness: Harness, project: Path, script: str, flags: list[str]
) -> list[float]:
    ways = [harness.stockade("sh", "-c", script, flags=it) for it in (flags, UNRECORDED)]
    return harness.compare(ways, project, 10, rounds=9)


def compare_with_spawn(harness: Harness, project: Path, script: str, pause: float) -> list[float]:
    """The medians in ms of `sh -c script`, in a session and bare."""
    argv = ["/bin/sh", "-c", script]
    with Server(harness, project) as server:
        session = server.open()
        return alternate(
            lambda: timed(lambda: server.exec(session, argv), pause),
            # Elsewhere, so that the session has no change of the host's to catch up with.
            lambda: timed(lambda: harness.call(argv, harness.root / "bare"), pause),
            seconds=30 * pause,
        )


def first_run(harness: Harness, project: Path, files: int) -> None:
    ways = [harness.stockade("sh", "-c", f"echo >> {FILE}", flags=it) for it in ([], UNRECORDED)]
    times: list[list[float]] = [[], []]
    for _ in range(15):
        for way, kept in zip(ways, times, strict=True):
            for history in harness.root.glob("home/.local/state/stockade/workspaces/*/history"):
                shutil.rmtree(history)
            started = time.perf_counter()
            harness.call(way, project)
            kept.append(1000 * (time.perf_counter() - started))
    ours, plain = (sorted(kept)[len(kept) // 2] for kept in times)
    name = f"first recorded run in {files:,} files / plain"
    row(name, ours / plain, 1.15, "x", f"{ours:.1f} ms, {plain:.1f} ms")


def at_size(harness: Harness, files: int) -> None:
    project = harness.project(files, tracks_all=True)
    harness.call(["sh", "-c", "sleep 1; git status"], project)
    harness.call(harness.stockade("true"), project)
    first_run(harness, project, files)
    for script, flags in ("true", ["--record"]), ("true", []), (f"echo >> {FILE}", []):
        ours, plain = compare_with_unrecorded(harness, project, script, flags)
        name = f"{' '.join([*flags, script[:4]])} in {files:,} files / plain"
        row(name, ours / plain, 1.15, "x", f"{ours:.2f} ms, {plain:.2f} ms")

    (harness.root / "bare" / FILE).parent.mkdir(parents=True, exist_ok=True)
    scripts = {"true": "true", "mkdir": "mkdir t; rmdir t", "append": f"echo >> {FILE}"}
    pause = 0.03 + files / 500_000
    times = {name: compare_with_spawn(harness, project, it, pause) for name, it in scripts.items()}
    idle = times.pop("true")
    for name, (ours, bare) in times.items():
        title, added = f"session {name} in {files:,} files adds", ours - bare - idle[0] + idle[1]
        row(title, added, 2, "ms", f"{ours:.2f} ms, {bare:.2f} ms")
    ours, plain = compare_with_unrecorded(harness, project, "git status", [])
    row(f"git status in {files:,} files adds", ours - plain, 2, "ms", f"{ours:.1f} ms")


def deep_tree(harness: Harness) -> None:
    project, seconds = harness.project(100), {}
    for depth in 900, 1800:
        for flags in [], UNRECORDED:
            started = time.perf_counter()
            harness.call(
                harness.stockade("python3", "-c", DEEP.format(depth), flags=flags), project
            )
            seconds[depth, not flags] = time.perf_counter() - started
            harness.call(["rm", "-r", "d"], project)
    half, whole = (seconds[depth, True] - seconds[depth, False] for depth in (900, 1800))
    detail = f"{1000 * whole:.0f} ms, {1000 * half:.0f} ms added"
    row("recording 1,800 folders deep / 900", whole / half, 2, "x", detail)


def undo(harness: Harness) -> None:
    at_size(harness, 100)
    at_size(harness, 100_000)
    deep_tree(harness)


def undo_large(harness: Harness) -> None:
    at_size(harness, 1_000_000)
