"""The wheel and the npm tarball, installed outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import DEVELOPER_ENV
from stockade import binary

PACK = Path(__file__).parents[2] / "tools/pack.py"
PYTHON = """
from stockade import Client
print(Client().open(approval="allow").exec("echo ran")["stdout"]["text"], end="")"""
NODE = """
import { Client } from "stockade";
const session = await new Client().open({ approval: "allow" });
process.stdout.write((await session.exec("echo ran")).stdout.text);"""


@pytest.mark.parametrize(
    ("kind", "install", "use", "program"),
    [
        (
            "wheel",
            [sys.executable, "-m", "pip", "install", "--no-index", "--target", "."],
            [sys.executable, "-S", "-c", PYTHON],
            "bin/stockade",
        ),
        (
            "npm",
            ["npm", "install", "--offline", "--no-audit", "--prefix", "."],
            ["node", "--input-type=module", "-e", NODE],
            "node_modules/.bin/stockade",
        ),
    ],
)
def test_package_carries_its_binary(workspace, home, kind, install, use, program):
    def run(*argv, env=DEVELOPER_ENV):
        return subprocess.check_output(argv, cwd=workspace, env=env, text=True)

    # The real one is large when it is built for debugging, and slow to compress.
    stripped = home / "stripped"
    run("strip", "-o", stripped, binary())
    packed = run(sys.executable, PACK, "--only", kind, "--binary", stripped, "--out", home)
    run(*install, packed.strip())
    env = {"HOME": str(home), "PATH": os.pathsep.join([os.defpath, DEVELOPER_ENV["PATH"]])}
    assert run(*use, env=env) == "ran\n"
    assert run(workspace / program, "run", "--", "echo", "ran", env=env) == "ran\n"


@pytest.mark.parametrize(
    ("kind", "install", "module"),
    [
        (
            "wheel",
            [
                sys.executable,
                "-m",
                "pip",
                "install",
                "--no-index",
                "--platform=win_amd64",
                "--only-binary=:all:",
                "--target=.",
            ],
            "stockade/_wsl.py",
        ),
        # This npm is not Windows'.
        (
            "npm",
            ["npm", "install", "--offline", "--no-audit", "--force", "--prefix", "."],
            "node_modules/stockade/dist/wsl.js",
        ),
    ],
)
def test_package_for_windows_needs_no_binary(workspace, home, kind, install, module):
    def run(*argv):
        return subprocess.check_output(argv, cwd=workspace, env=DEVELOPER_ENV, text=True)

    packed = run(sys.executable, PACK, "--only", kind, "--windows", "--out", home).strip()
    assert "-win" in Path(packed).name
    run(*install, packed)
    assert (workspace / module).exists()
    assert not list(workspace.glob("**/bin/stockade"))
