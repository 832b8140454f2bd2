"""Features beside their peers. Each function gives our time and the peer's, in ms."""

import os
import tempfile

from clients import Server
from command_rows import run
from harness import Argv, alternate, timed
from workspace import Workspace

REFS = [f"refs/{kind}/r{n}" for kind in ("heads", "tags") for n in range(25_000)]
COMMIT = "git commit -qam edit"


def search(at: Workspace, method: str, pattern: str, *flags: str) -> list[float]:
    rg = ["rg", *flags, pattern, "."]
    with Server(at.harness, at.project) as server:
        session = server.open()

        def count() -> int:
            found = server.call(method, session=session, pattern=pattern, limit=100_000)
            return len(found["matches" if method == "fs.search" else "paths"])

        assert count() == at.call(rg).count("\n"), "rg finds something else"
        return alternate(lambda: timed(count), at.sample(rg), warm_ups=0)


def log(at: Workspace) -> list[float]:
    """Each lists twenty entries or more."""
    for _ in range(20):
        at.call(at.stockade("run", "-c", at.edit_script(1)))
        at.call(["git", "commit", "-qm", "edit", at.sources[0]])
    return alternate(at.sample(at.stockade("log")), at.sample(["git", "log", "--oneline"]))


def diff(at: Workspace) -> list[float]:
    at.call(["git", "checkout", "-q", "."])
    at.call(at.stockade("run", "-c", at.edit_script(20)))
    return alternate(at.sample(at.stockade("diff")), at.sample(["git", "diff"]))


def undo(at: Workspace) -> list[float]:
    edit = at.edit_script(20)
    return alternate(
        at.sample(at.stockade("undo"), first=at.stockade("run", "-c", edit)),
        at.sample(["git", "checkout", "-q", "."], first=["sh", "-c", edit]),
        warm_ups=1,
    )


def fork(at: Workspace) -> list[float]:
    """The project's only fork, up to the end of its first command."""

    def settled(argv: Argv) -> float:
        # So that neither waits for the other's writes.
        os.sync()
        return at.sample(argv)()

    def ours() -> float:
        took = settled(at.stockade("run", "--fork", "a", "-c", "true"))
        at.call(at.stockade("fork", "drop", "a"))
        return took

    def peer() -> float:
        tree = tempfile.mkdtemp(dir=at.harness.root)
        return settled(["git", "worktree", "add", "-q", "--detach", tree])

    return alternate(ours, peer, warm_ups=0)


def make_refs(at: Workspace, is_packed: bool) -> None:
    """Git itself would take many seconds. The loose ones stay, so their rows come last."""
    git, commit = at.project / ".git", at.call(["git", "rev-parse", "HEAD"]).strip()
    packed = git / "packed-refs"
    if is_packed:
        lines = "".join(f"{commit} {name}\n" for name in sorted(REFS))
        packed.write_text(f"# pack-refs with: peeled fully-peeled sorted \n{lines}")
    elif not (git / REFS[-1]).exists():
        packed.unlink(missing_ok=True)
        for name in REFS:
            (git / name).write_text(f"{commit}\n")
        os.sync()


def start_among_refs(at: Workspace, is_packed: bool) -> list[float]:
    make_refs(at, is_packed)
    return run(at)


def commit_among_refs(at: Workspace, is_packed: bool) -> list[float]:
    make_refs(at, is_packed)
    edit = ["sh", "-c", at.edit_script(1)]
    return alternate(
        at.sample(at.stockade("run", "-c", COMMIT), first=edit),
        at.sample(at.bubblewrap(COMMIT), first=edit),
        warm_ups=1,
    )
