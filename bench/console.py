"""The web console in Chromium, with 10,000 runs and under a flood of output."""

import json
import os
import subprocess

from harness import Harness, row


def console(harness: Harness) -> None:
    install = [".ci/support/install-console-tools", "--browser"]
    subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    env = {**os.environ, "STOCKADE_BINARY": harness.binary, "TMPDIR": str(harness.root)}
    argv = ["node", "crates/cli/console/test/measure.js"]
    ms = json.loads(subprocess.run(argv, env=env, check=True, stdout=subprocess.PIPE).stdout)
    for name, key in (("a session", "many"), ("a workspace", "kept")):
        detail = f"{ms[key] / ms['few']:.2f}x a page of 4 runs"
        row(f"first page of {name} of 10,000 runs", ms[key], 300, " ms", detail)
    detail = f"{ms['first']:.0f} ms the first time; {ms['inSession']:.0f} ms in the session"
    row("search of a workspace of 10,000 runs", ms["again"], 300, " ms", detail)
    row("longest pause of the page under 1 GiB", ms["stall"], 200, " ms")
    detail = f"{ms['watched']} ms, {ms['unwatched']} ms"
    row("printing 1 GiB, watched / unwatched", ms["watched"] / ms["unwatched"], 2, "x", detail)
