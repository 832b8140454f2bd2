"""Walks that are all system calls, beside the least that any seccomp filter costs them."""

import struct
from pathlib import Path

from harness import SECONDS, Argv, Harness, alternate

WALKS = {"`git status`": "git status --short", "`find`": "find . -type f -size +1G"}
# BPF_RET | BPF_K, with SECCOMP_RET_ALLOW.
ALLOW_ALL = struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000)


def compare_walk(
    harness: Harness, project: Path, script: str, seconds: float = 2 * SECONDS
) -> list[float]:
    """Under Stockade, and under bubblewrap with a filter that allows everything.

    The shell inside reads the clock, which leaves out the start.
    """
    walk = ["bash", "-ec", f"start=$EPOCHREALTIME; {script} >/dev/null; echo $start $EPOCHREALTIME"]
    program = harness.root / "allow-all.bpf"
    program.write_bytes(ALLOW_ALL)
    bubblewrap = harness.bubblewrap(project, "--seccomp", "9", *walk)
    filtered = ["sh", "-c", 'exec "$@" 9< "$0"', str(program), *bubblewrap]

    def sample(argv: Argv) -> float:
        start, end = map(float, harness.call(argv, project).stdout.split())
        return 1000 * (end - start)

    ours = harness.stockade(*walk)
    return alternate(lambda: sample(ours), lambda: sample(filtered), seconds=seconds)
