"""What an SDK adds to a command, beside a bare client of `serve` in the same language."""

import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from harness import Harness, row

SDK = Path(__file__).resolve().parent.parent / "sdk"
RUNS, PAUSE_MS = 300, 20


def sdks(harness: Harness) -> None:
    subprocess.run("./install >&2 && npx tsc", shell=True, cwd=SDK / "typescript", check=True)
    env = ["env", f"STOCKADE_BINARY={harness.binary}", f"PYTHONPATH={SDK}/python/src"]
    for program in (
        [sys.executable, f"{SDK}/python/overhead.py"],
        [shutil.which("node") or "node", f"{SDK}/typescript/build/bench/overhead.js"],
    ):
        output = harness.call(
            [*env, *program, str(RUNS), str(PAUSE_MS)], harness.project(100)
        ).stdout
        medians = {way: statistics.median(times) for way, times in json.loads(output).items()}
        bare = medians.pop("serve")
        for way, ours in medians.items():
            row(f"command in {way} - serve", ours - bare, 1, " ms", f"{ours:.2f} ms, {bare:.2f} ms")
