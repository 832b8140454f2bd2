"""What recording costs: one-shot beside `git status`, and in a session beside a bare spawn."""

from pathlib import Path

from rig import Rig, row
from sessions import beside_spawn

FILE = "group0/folder0/file0.c"


def tracked(rig: Rig, files: int) -> Path:
    """A copy of the usual project, with every file tracked."""
    project = rig.root / f"home/tracked-{files}"
    rig.call(["cp", "-a", str(rig.project(files)), str(project)], rig.root)
    script = "git add -A && git -c gc.auto=0 commit --allow-empty -qm all && sync && git status"
    rig.call(["sh", "-c", script], project)
    return project


def one_shot(rig: Rig, project: Path, files: int) -> None:
    recorded = rig.stockade("sh", "-c", f"echo >> {FILE}", flags=["--record"])
    ours, git = rig.compare([recorded, ["git", "status"]], project, 1, rounds=9)
    name = f"--record in {files:,} files / git status"
    row(name, ours / git, 1.5, "x", f"{ours:.0f} ms, {git:.0f} ms")


def session(rig: Rig, project: Path, files: int, scripts: dict[str, str], target: float) -> None:
    (rig.root / "bare" / FILE).parent.mkdir(parents=True, exist_ok=True)
    (rig.root / "bare" / FILE).touch()
    for name, script in scripts.items():
        ours, bare = beside_spawn(rig, project, script, runs=15, pause=0.03 + files / 500_000)
        title = f"session {name} in {files:,} files / bare"
        row(title, ours / bare, target, "x", f"{ours:.2f} ms, {bare:.2f} ms")


def at_size(rig: Rig, files: int, target: float) -> None:
    project = tracked(rig, files)
    one_shot(rig, project, files)
    scripts = {"append": f"echo >> {FILE}", "sed -i": f"sed -i s/^/x/ {FILE}"}
    session(rig, project, files, scripts, target)


def undo(rig: Rig) -> None:
    session(rig, tracked(rig, 100), 100, {"append": f"echo >> {FILE}"}, 2)
    at_size(rig, 100_000, 8)


def undo_large(rig: Rig) -> None:
    at_size(rig, 1_000_000, 80)
