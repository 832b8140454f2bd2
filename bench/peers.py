"""Other sandboxes, installed beside the build, and the cold start of each in one run."""

import json
import platform
import subprocess
from pathlib import Path

from rig import Argv, Rig

NODE = f"node-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
FROM_NPM = (f"{NODE}@22", "@anthropic-ai/sandbox-runtime@0.0.78", "@openai/codex@0.177.3")
SANDLOCK = "sandlock-cli@0.9.0"


def folder(rig: Rig) -> Path:
    return Path(rig.binary).parent.parent / "peers"


def node_modules(rig: Rig) -> Path:
    modules = folder(rig) / "node_modules"
    if not (modules / ".bin/codex").exists():
        install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(folder(rig))]
        subprocess.run([*install, *FROM_NPM], check=True)
    return modules


def sandbox_runtime(rig: Rig) -> Argv:
    network = {"allowedDomains": ["127.0.0.1"], "deniedDomains": []}
    files: dict[str, list[str]] = {"denyRead": [], "allowWrite": [], "denyWrite": []}
    settings = rig.root / "srt.json"
    settings.write_text(json.dumps({"network": network, "filesystem": files}))
    programs = [node_modules(rig) / NODE / "bin/node", node_modules(rig) / ".bin/srt"]
    return [*map(str, programs), "--settings", str(settings), "--"]


def codex(rig: Rig) -> Argv:
    """Its own binary, without the Node script that npm puts in front of it."""
    found = node_modules(rig).glob("@openai/codex-linux-*/vendor/**/codex")
    program = next(path for path in found if path.is_file())
    return [str(program), "sandbox", "-c", "sandbox_mode=workspace-write", "--"]


def sandlock(rig: Rig, project: Path) -> Argv:
    program = folder(rig) / "bin/sandlock"
    if not program.exists():
        install = ["cargo", "install", "--quiet", "--locked", "--no-default-features"]
        subprocess.run([*install, "--root", str(folder(rig)), SANDLOCK], check=True)
    readable = [f"-r{path}" for path in ("/usr", "/lib", "/bin", "/etc")]
    return [str(program), "run", *readable, f"-w{project}", "--"]


def peers(rig: Rig) -> None:
    project = rig.project(100)
    prefixes = {
        "bubblewrap": rig.bubblewrap(project),
        "Stockade": rig.stockade(),
        "Stockade, basic isolation": rig.stockade(flags=["--isolation", "basic"]),
        "sandlock": sandlock(rig, project),
        "codex sandbox": codex(rig),
        "sandbox-runtime": sandbox_runtime(rig),
    }
    commands = [[*prefix, "/bin/true"] for prefix in prefixes.values()]
    times = rig.compare(commands, project, runs=8, rounds=6)
    for name, time in zip(prefixes, times, strict=True):
        print(f"start of {name:35} {time / times[0]:7.2f}x    {time:.2f} ms")
