"""Lists the functions that a start runs, for the linker to put side by side.

Run `python3 bench/start_path.py`, which rewrites `crates/cli/start-path.txt`. It needs `perf` and
hyperfine, and builds the release binary with its symbols.
"""

import collections
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from rig import Rig

ROOT = Path(__file__).resolve().parent.parent


def build() -> Path:
    argv = ["cargo", "rustc", "--quiet", "--release", "--locked", "-p", "stockade-cli"]
    subprocess.run([*argv, "--bin", "stockade", "--", "-Cstrip=none"], cwd=ROOT, check=True)
    return ROOT / "target/release/stockade"


def sampled(rig: Rig) -> set[str]:
    """Every start runs its code cold, so even a short function is met in this many."""
    project, data = rig.project(100), str(rig.root / "perf.data")
    starts = ["hyperfine", "-N", "--runs=5000", shlex.join(rig.stockade("/bin/true"))]
    rig.call(["perf", "record", "-q", "-F20000", "-o", data, "--", *starts], project)
    samples = ["perf", "script", "-i", data, "--no-demangle", "-Fip,sym", "--dsos", rig.binary]
    return set(rig.call(samples, project).stdout.split()[1::2])


def functions(binary: Path, *options: str) -> list[tuple[str, int]]:
    """Each one's name and size, in the order of the symbol table."""
    argv = ["nm", "--no-sort", "--print-size", *options, str(binary)]
    table = subprocess.run(argv, check=True, capture_output=True, text=True).stdout
    return [(name, int(size, 16)) for size, name in re.findall(r"(?m)^\w+ (\w+) [tT] (.*)", table)]


def main() -> None:
    binary = build()
    with tempfile.TemporaryDirectory(prefix="stockade-bench", dir="/var/tmp") as root:
        met = sampled(Rig(Path(root), binary))
    used: collections.Counter[str] = collections.Counter()
    whole: collections.Counter[str] = collections.Counter()
    for (symbol, size), (name, _) in zip(functions(binary), functions(binary, "-C"), strict=True):
        name = re.sub(r"( \()?\.llvm.*", "", name)
        whole[name] += size
        if symbol in met and "::" in name:
            used[name] += size
    # A generic function's name brings all of its instances, so the least used go last.
    names = sorted(used, key=lambda name: (-round(used[name] / whole[name], 1), name))
    if not names:
        sys.exit("perf took no samples in the binary")
    (ROOT / "crates/cli/start-path.txt").write_text("\n".join(names) + "\n")


if __name__ == "__main__":
    main()
