"""Other sandboxes, installed beside the build, and the cold start of each in one run."""

import json
import platform
import subprocess
from pathlib import Path

from harness import Argv, Harness

NODE = f"node-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
FROM_NPM = (f"{NODE}@22", "@anthropic-ai/sandbox-runtime@0.0.78", "@openai/codex@0.177.3")
SANDLOCK = "sandlock-cli@0.9.0"


def folder(harness: Harness) -> Path:
    return Path(harness.binary).parent.parent / "peers"


def node_modules(harness: Harness) -> Path:
    modules = folder(harness) / "node_modules"
    if not (modules / ".bin/codex").exists():
        install = [
            "npm",
            "install",
            "--silent",
            "--ignore-scripts",
            "--prefix",
            str(folder(harness)),
        ]
        subprocess.run([*install, *FROM_NPM], check=True)
    return modules


def sandbox_runtime(harness: Harness) -> Argv:
    network = {"allowedDomains": ["127.0.0.1"], "deniedDomains": []}
    files: dict[str, list[str]] = {"denyRead": [], "allowWrite": [], "denyWrite": []}
    settings = harness.root / "srt.json"
    settings.write_text(json.dumps({"network": network, "filesystem": files}))
    programs = [node_modules(harness) / NODE / "bin/node", node_modules(harness) / ".bin/srt"]
    return [*map(str, programs), "--settings", str(settings), "--"]


def codex(harness: Harness) -> Argv:
    """Its own binary, without the Node script that npm puts in front of it."""
    found = node_modules(harness).glob("@openai/codex-linux-*/vendor/**/codex")
    program = next(path for path in found if path.is_file())
    return [str(program), "sandbox", "-c", "sandbox_mode=workspace-write", "--"]


def sandlock(harness: Harness, project: Path) -> Argv:
    program = folder(harness) / "bin/sandlock"
    if not program.exists():
        install = ["cargo", "install", "--quiet", "--locked", "--no-default-features"]
        subprocess.run([*install, "--root", str(folder(harness)), SANDLOCK], check=True)
    readable = [f"-r{path}" for path in ("/usr", "/lib", "/bin", "/etc")]
    return [str(program), "run", *readable, f"-w{project}", "--"]


def peers(harness: Harness) -> None:
    project = harness.project(100)
    prefixes = {
        "bubblewrap": harness.bubblewrap(project),
        "Stockade": harness.stockade(),
        "Stockade, basic isolation": harness.stockade(flags=["--isolation", "basic"]),
        "sandlock": sandlock(harness, project),
        "codex sandbox": codex(harness),
        "sandbox-runtime": sandbox_runtime(harness),
    }
    commands = [[*prefix, "/bin/true"] for prefix in prefixes.values()]
    times = harness.compare(commands, project, runs=8, rounds=6)
    for name, time in zip(prefixes, times, strict=True):
        print(f"start of {name:35} {time / times[0]:7.2f}x    {time:.2f} ms")
