"""Programs that answer line by line: `serve`, `mcp`, and the drivers of the library and SDKs."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any, Self

from harness import CHECKOUT, PAUSE, Argv, Harness


class Child:
    def __init__(self, harness: Harness, project: Path, argv: Argv) -> None:
        pipe = subprocess.PIPE
        self.child = subprocess.Popen(argv, cwd=project, env=harness.env, stdin=pipe, stdout=pipe)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.child.communicate()

    def send(self, line: str) -> None:
        assert self.child.stdin
        self.child.stdin.write(f"{line}\n".encode())
        self.child.stdin.flush()

    def receive(self) -> Any:
        assert self.child.stdout
        line = self.child.stdout.readline()
        assert line, f"{self.child.args!r} has ended"
        return json.loads(line)


class Server(Child):
    """`stockade serve` or `stockade mcp`, one request at a time."""

    def __init__(self, harness: Harness, project: Path, command: str = "serve") -> None:
        super().__init__(harness, project, [harness.binary, command])

    def call(self, method: str, **params: object) -> Any:
        self.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
        while "id" not in (reply := self.receive()):
            pass
        assert "result" in reply, reply
        return reply["result"]

    def open(self) -> str:
        return str(self.call("session.open", approval="allow")["session"])

    def exec(self, session: str, argv: Argv) -> None:
        report = self.call("exec", session=session, argv=argv)
        assert report["exit_code"] == 0, report


class Driver(Child):
    """It times each action itself, in its own language."""

    def time(self, action: str) -> float:
        time.sleep(PAUSE)
        self.send(action)
        return float(self.receive())


def stage_library(folder: Path) -> None:
    if not (driver := os.environ.get("BENCH_DRIVER")):
        build = "cargo bench --quiet --locked -p stockade --bench driver --no-run"
        printed = subprocess.check_output([*build.split(), "--message-format=json"], cwd=CHECKOUT)
        artifacts = map(json.loads, printed.splitlines())
        driver = next(it["executable"] for it in artifacts if it.get("executable"))
    shutil.copy(driver, folder / "library")


def stage_python(folder: Path) -> None:
    shutil.copytree(CHECKOUT / "sdk/python/src", folder / "python")
    shutil.copy(CHECKOUT / "bench/python_driver.py", folder / "python")


def stage_typescript(folder: Path) -> None:
    sdk, built = CHECKOUT / "sdk/typescript", folder / "typescript"
    script = './install >&2 && npx tsc --noCheck --outDir "$0" && cp package.json "$0"'
    subprocess.run(["sh", "-c", script, built], cwd=sdk, check=True)
