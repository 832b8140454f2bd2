"""`fs.search` and `fs.glob` through `stockade serve`, beside ripgrep."""

import random
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from harness import Harness, row
from sessions import Server

FILES = 50_000
CASES: list[tuple[str, str, str, Sequence[str]]] = [
    ("search for a word", "fs.search", "needle", ["-n", "needle"]),
    ("search for an expression", "fs.search", r"\w+_\d{4}\(", ["-n", r"\w+_\d{4}\("]),
    ("glob", "fs.glob", "file7.c", ["--files", "-g", "file7.c"]),
]


def fill(project: Path) -> None:
    """Gives the files 8 KiB of text on average, and one in a hundred a line to find."""
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghilmnoprstu", k=3 + n % 8)) for n in range(5000)]
    lines = [f"    {' '.join(chance.choices(words, k=6))};\n" for _ in range(20_000)]
    for number, path in enumerate(sorted(project.glob("group*/*/*.c"))):
        start = chance.randrange(len(lines))
        text = "".join(lines[start : start + int(chance.expovariate(1 / 165))])
        path.write_text(text + ("needle_2048();\n" if number % 100 == 0 else ""))


def search(harness: Harness) -> None:
    own = Harness(harness.root / "search", Path(harness.binary))
    project = own.project(FILES)
    fill(project)
    with Server(own, project) as server:
        session = server.open()
        for name, method, pattern, flags in CASES:
            pairs = []
            for _ in range(13):
                start = time.perf_counter()
                found = server.call(method, session=session, pattern=pattern, limit=FILES)
                middle = time.perf_counter()
                printed = subprocess.check_output(["rg", *flags, "."], cwd=project, env=own.env)
                pairs.append((1000 * (middle - start), 1000 * (time.perf_counter() - middle)))
                assert len(found.get("matches") or found["paths"]) == printed.count(b"\n")
            ours, peer = map(statistics.median, zip(*pairs[2:], strict=True))
            detail = f"{ours:.0f} ms, {peer:.0f} ms"
            row(f"{name} in {FILES:,} files / rg", ours / peer, 1.3, "x", detail)
