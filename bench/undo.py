"""What recording costs: one-shot beside `git status`, and in a session beside a bare spawn."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rig import Rig, row

FILE = "group0/folder0/file0.c"


def tracked(rig: Rig, files: int) -> Path:
    """A copy of the usual project, with every file tracked."""
    project = rig.root / f"home/tracked-{files}"
    rig.call(["cp", "-a", str(rig.project(files)), str(project)], rig.root)
    script = "git add -A && git -c gc.auto=0 commit -qm all && sync && git status"
    rig.call(["sh", "-c", script], project)
    return project


def one_shot(rig: Rig, project: Path, files: int) -> None:
    recorded = rig.stockade("sh", "-c", f"echo >> {FILE}", flags=["--record"])
    ours, git = rig.compare([recorded, ["git", "status"]], project, 1, rounds=9)
    name = f"--record in {files:,} files / git status"
    row(name, ours / git, 1.5, "x", f"{ours:.0f} ms, {git:.0f} ms")


def timed(act: Callable[[], object], pause: float) -> float:
    time.sleep(pause)
    start = time.perf_counter()
    act()
    return 1000 * (time.perf_counter() - start)


def session(rig: Rig, project: Path, files: int, scripts: dict[str, str], target: float) -> None:
    argv, pipe = [rig.binary, "serve"], subprocess.PIPE
    with subprocess.Popen(argv, cwd=project, env=rig.env, stdin=pipe, stdout=pipe) as server:

        def call(method: str, **params: object) -> dict[str, object]:
            assert server.stdin and server.stdout
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()
            answers = (json.loads(line) for line in server.stdout)
            return dict(next(answer for answer in answers if "id" in answer)["result"])

        opened = call("session.open", approval="allow")["session"]
        pause = 0.03 + files / 500_000
        for name, script in scripts.items():
            command = ["sh", "-c", script]
            confined = partial(call, "exec", session=opened, argv=command)
            spawned = partial(rig.call, command, project)
            pairs = [(timed(confined, pause), timed(spawned, pause)) for _ in range(15)]
            ours, bare = map(statistics.median, zip(*pairs, strict=True))
            title = f"session {name} in {files:,} files / bare"
            row(title, ours / bare, target, "x", f"{ours:.2f} ms, {bare:.2f} ms")


def at_size(rig: Rig, files: int, target: float) -> None:
    project = tracked(rig, files)
    one_shot(rig, project, files)
    scripts = {"append": f"echo >> {FILE}", "sed -i": f"sed -i s/^/x/ {FILE}"}
    session(rig, project, files, scripts, target)


def undo(rig: Rig) -> None:
    session(rig, tracked(rig, 100), 100, {"true": "true", "append": f"echo >> {FILE}"}, 2)
    at_size(rig, 100_000, 8)


def undo_large(rig: Rig) -> None:
    at_size(rig, 1_000_000, 80)
