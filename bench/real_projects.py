"""The table's two projects. Each is downloaded once, and kept as a bare repository."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import CHECKOUT, Harness

CACHE = CHECKOUT / "target/bench"
DEBIAN = "http://deb.debian.org/debian/pool/main"


def unpack(path: str) -> str:
    return f"curl -fsSL {DEBIAN}/{path} -o source; tar xf source --strip-components 1; rm source"


# Its own settings for jest need TypeScript, which the tests that are run do not.
COMMANDER = f"""{unpack("n/node-commander/node-commander_9.4.1.orig.tar.gz")}
rm package-lock.json; npm pkg delete devDependencies jest
npm install --silent --ignore-scripts --save-dev jest@29.7.0"""
U_BOOT = unpack("u/u-boot/u-boot_2023.01+dfsg.orig.tar.xz")
# About 4,500 and 24,000 files. The large one holds the small one, for the sake of jest.
SCRIPTS = {"small": COMMANDER, "large": f"{U_BOOT}; mkdir commander; cd commander; {COMMANDER}"}
# With `node_modules` tracked, git and `rg` have the same files to work on as Stockade.
COMMIT = """sed -i /node_modules/d .gitignore; cd "$0"; git init -qb main
git -c core.safecrlf=false add -f .
git -c user.name=Bench -c user.email=bench@example.invalid -c gc.auto=0 -c maintenance.auto=false \\
    commit -qm start
git clone -q --bare --no-local . "$1" """


def stage_project(folder: Path, size: str) -> None:
    cached = CACHE / f"{size}.git"
    if not cached.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as tree:
            script = f"{SCRIPTS[size]}\n{COMMIT}"
            env = {**os.environ, "TAR_OPTIONS": "--no-same-owner"}
            subprocess.run(["bash", "-ec", script, tree, cached], cwd=tree, env=env, check=True)
    shutil.copytree(cached, folder / cached.name)


def check_out(harness: Harness, folder: Path, size: str) -> Path:
    """A fresh clone of what was staged in the folder, with one secret."""
    project = harness.root / "home/project"
    harness.call(["git", "clone", "-q", f"{folder}/{size}.git", str(project)], harness.root)
    (project / ".env").write_text("KEY=value\n")
    # Git reads a file anew each time until the index is from a later second.
    script = "git remote remove origin; echo .env >> .git/info/exclude; sync; sleep 1; git status"
    harness.call(["sh", "-ec", script], project)
    return project
