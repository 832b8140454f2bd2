"""Work that writes many files, each of which the broker makes."""

import io
import json
import random
import statistics
import tarfile
import time
from pathlib import Path

from harness import Argv, Harness, row


def pack(archive: Path, top: str, files: int, extra: dict[str, str]) -> None:
    """Source-like files of 0.2 to 8 KiB, ten to a folder."""
    sizes = random.Random(archive.name)
    texts = {
        f"lib/part{index // 10}/file{index}.js": "".join(
            f"exports.v{sizes.getrandbits(32)} = {line};\n"
            for line in range(sizes.randrange(8, 300))
        )
        for index in range(files)
    }
    with tarfile.open(archive, "w:gz" if archive.suffix == ".tgz" else "w") as tar:
        for name, text in (extra | texts).items():
            # The archives of npm list no folders.
            if not extra and name.endswith("0.js"):
                folder = tarfile.TarInfo(f"{top}/{Path(name).parent}")
                folder.type, folder.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(folder)
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))


def against_bare(harness: Harness, name: str, command: Argv, made: Path, target: float) -> None:
    """Each run starts with `made` gone, and the disk at rest. The start is included."""
    levels = [harness.stockade(*command, flags=["--isolation", it]) for it in ("full", "basic")]
    ways = [command, *levels]
    times: list[list[float]] = [[] for _ in ways]
    for turn in range(5):
        for index, (way, kept) in enumerate(zip(ways, times, strict=True)):
            # On ext4, a folder of files that have just been removed slows down the next.
            if made.exists():
                made.rename(harness.root / f"{made.name}-{turn}-{index}")
            harness.call(["sync"], harness.root)
            started = time.perf_counter()
            harness.call(way, made.parent)
            kept.append(1000 * (time.perf_counter() - started))
    bare, full, basic = map(statistics.median, times)
    detail = f"{full:.0f} ms, {bare:.0f} ms; basic isolation {basic / bare:.2f}x"
    row(f"{name} / bare", full / bare, target, "x", detail)


def writes(harness: Harness) -> None:
    project = harness.root / "home/writes"
    (project / "vendor").mkdir(parents=True)
    harness.call(["git", "init", "-q"], project)
    pack(project / "tree.tar", "tree", 30_000, {})
    against_bare(harness, "unpacking 30,000 files", ["tar", "xf", "tree.tar"], project / "tree", 2)
    packages = {f"p{index}": f"file:vendor/p{index}.tgz" for index in range(300)}
    for name in packages:
        manifest = json.dumps({"name": name, "version": "1.0.0"})
        pack(project / f"vendor/{name}.tgz", "package", 33, {"package.json": manifest})
    (project / "package.json").write_text(json.dumps({"dependencies": packages}))
    quiet = ["--offline", "--no-audit", "--no-fund", "--no-update-notifier"]
    harness.call(["npm", "install", *quiet], project)
    against_bare(
        harness, "npm ci of 10,200 files", ["npm", "ci", *quiet], project / "node_modules", 1.1
    )
