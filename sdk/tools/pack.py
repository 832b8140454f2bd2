#!/usr/bin/env python3
"""Builds the wheel and the npm tarball, each with the binary in it, and prints their paths."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from executable import FOR_WINDOWS, ROOT, WINDOWS, build, platform_of


def run(*argv: str | Path, cwd: Path, env: dict[str, str] | None = None) -> None:
    subprocess.run(argv, cwd=cwd, env=os.environ | (env or {}), check=True, stdout=sys.stderr)


def wheel(binary: Path | None, stage: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "."]
    env = {"STOCKADE_BINARY": str(binary)} if binary else {FOR_WINDOWS: "1"}
    run(*pip, ROOT / "sdk/python", cwd=stage, env=env)
    return next(stage.glob("*.whl"))


def npm(binary: Path | None, stage: Path) -> Path:
    source, platform = ROOT / "sdk/typescript", platform_of(binary) if binary else WINDOWS
    run(source / "install", cwd=source)
    run("npm", "run", "--silent", "build", "--", "--outDir", stage / "dist", cwd=source)
    for file in [*ROOT.glob("LICENSE-*"), source / "README.md"]:
        shutil.copy(file, stage)
    manifest = json.loads((source / "package.json").read_bytes())
    for key in ("devDependencies", "prettier", "private", "scripts"):
        del manifest[key]
    version = re.findall(r'(?m)^version = "(.+)"', (ROOT / "Cargo.toml").read_text())[0]
    manifest |= {"version": version, "os": [platform.node_os]}
    if binary:
        (stage / "bin").mkdir()
        shutil.copyfile(binary, stage / "bin/stockade")
        (stage / "bin/stockade").chmod(0o755)
        manifest |= {"bin": {"stockade": "bin/stockade"}, "cpu": [platform.node_cpu]}
    (stage / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")
    run("npm", "pack", "--silent", cwd=stage)
    name = f"stockade-{version}-{platform.node_os}-{platform.node_cpu}.tgz"
    return next(stage.glob("*.tgz")).rename(stage / name)


def main() -> None:
    packers = {"wheel": wheel, "npm": npm}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=packers)
    parser.add_argument("--out", type=Path, default=ROOT / "target/dist")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--binary", type=Path, help="a binary that is already built")
    source.add_argument("--profile", default="release", help="the cargo profile to build with")
    source.add_argument("--windows", action="store_true", help="no binary, which is WSL's there")
    arguments = parser.parse_args()
    try:
        binary = None
        if not arguments.windows:
            binary = (arguments.binary or build(arguments.profile)).resolve()
            platform_of(binary)
        arguments.out.mkdir(parents=True, exist_ok=True)
        for kind in [arguments.only] if arguments.only else packers:
            with tempfile.TemporaryDirectory() as stage:
                print(shutil.copy(packers[kind](binary, Path(stage)), arguments.out), flush=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot pack: {error}")


if __name__ == "__main__":
    main()
