"""Installs, builds and tests real projects bare and under Stockade, and compares the two."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

NOBODY = 65534
PROGRAMS = Path(__file__).parent / "programs"
CRATES = "https://static.crates.io/crates"
DEBIAN = "http://deb.debian.org/debian/pool/main"
NPM = "https://registry.npmjs.org"
JUNIT = ":".join(f"/usr/share/java/{jar}.jar" for jar in ("junit4", "hamcrest", "commons-lang3"))
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
PASSED_ON = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "REQUESTS_CA_BUNDLE")
LEVEL = os.environ.get("STOCKADE_ISOLATION", "full")


@dataclass(frozen=True)
class Project:
    name: str
    preset: str
    install: str
    # Builds from scratch and tests. It is timed, and gets no network.
    test: str
    # Matches one test's name and result.
    result: str
    # Rust's toolchain is in the caller's home. The others run as an ordinary user.
    as_caller: bool = False


def unpack(url: str) -> str:
    return f"curl -fsSL {url} -o source; tar xf source --strip-components 1"


def sdist(name: str, extra: str = "") -> str:
    download = f"pip download -q --no-deps --no-binary {name.split('=')[0]} -d dl {name}"
    steps = f"{download}; tar xf dl/* --strip-components 1; pip install -q pytest==8.* {extra}"
    return f"python3 -m venv .venv; . .venv/bin/activate; {steps}"


PYTEST = ".venv/bin/pytest -v -p no:cacheprovider"
PYTEST_LINE = r"^\S+::.* (?:PASSED|FAILED|SKIPPED|ERROR|XFAIL)"
QS_NEEDS = (
    "es-value-fixtures for-each has-bigints has-override-mistake has-property-descriptors"
    " has-proto has-symbols iconv-lite@0.5 mock-property object-inspect safer-buffer tape@5"
)
OWN_LINE = r"^(?:not )?ok .*"
PROJECTS = [
    Project(
        "semver (Rust)",
        "@crates",
        unpack(f"{CRATES}/semver/semver-1.0.26.crate") + "; cargo fetch -q",
        "rm -rf target; cargo test --offline --tests",
        r"^test \S+ \.\.\. \w+",
        as_caller=True,
    ),
    Project("click (Python)", "@pypi", sdist("click==8.1.8", "-e ."), PYTEST, PYTEST_LINE),
    Project(
        "psutil (Python and C)",
        "@pypi",
        sdist("psutil==7.0.0", "setuptools"),
        f".venv/bin/python setup.py -q build_ext -if; {PYTEST} psutil/tests/test_unicode.py"
        " psutil/tests/test_connections.py -k 'not SystemWide'",
        PYTEST_LINE,
    ),
    Project(
        "qs (Node)",
        "@npm",
        unpack(f"{NPM}/qs/-/qs-6.14.0.tgz")
        + f"; npm pkg delete devDependencies; npm install --ignore-scripts {QS_NEEDS}",
        "npx --no tape 'test/**/*.js'",
        OWN_LINE,
    ),
    Project(
        "go-cmp (Go)",
        "@debian",
        unpack(
            f"{DEBIAN}/g/golang-github-google-go-cmp/golang-github-google-go-cmp_0.5.9.orig.tar.gz"
        ),
        "touch cmp/*.go; go test -count 1 -v ./...",
        r"--- \w+: \S+",
    ),
    Project(
        "commons-codec (Java)",
        "@debian",
        unpack(f"{DEBIAN}/libc/libcommons-codec-java/libcommons-codec-java_1.15.orig.tar.xz"),
        f"rm -rf out; javac -encoding UTF-8 -nowarn -d out -cp {JUNIT}"
        " $(find src -name '*.java') Each.java;"
        f" java -cp out:src/main/resources:src/test/resources:{JUNIT} Each",
        OWN_LINE,
    ),
    Project(
        "zlib (C)",
        "@debian",
        unpack(f"{DEBIAN}/z/zlib/zlib_1.2.13.dfsg.orig.tar.bz2"),
        "./configure; make -sB test",
        r"^.*(?:\(\)|_inflate|with dictionary): .*|\*\*\* .* \*\*\*",
    ),
    Project(
        "Chromium under Playwright",
        "@npm",
        "npm install --silent --prefix . playwright-core@1",
        "node browser.mjs",
        OWN_LINE,
    ),
    Project(
        "Vite, watching files",
        "@npm",
        "npm install --silent --prefix . vite@7",
        "node watching.mjs",
        OWN_LINE,
    ),
    Project("PostgreSQL", "@debian", ":", "bash postgres.sh", OWN_LINE),
]


# The project becomes a repository, with a teammate who has a clone.
SET_UP_TEAM = """git config --global user.name A; git config --global user.email a@example.invalid
git init -qb main; mkdir -p .vscode .claude; echo 0 | tee {.vscode,.claude}/settings.json
git add -f .vscode .claude; git commit -qm start; git clone -q . ../team"""
# One round of the user's work on the host, and the check that all rounds have stayed.
HOST_EDITS = """
echo {round} | tee .vscode/settings.json .envrc; git commit -qm mine .vscode/settings.json
(cd ../team; echo {round} > .claude/settings.json; git commit -qam theirs)
git pull -q --no-rebase --no-edit ../team main; sleep 0.1"""
CHECK_HOST_EDITS = """
test "$(cat .vscode/settings.json .claude/settings.json .envrc | uniq)" = {round}
test $(git rev-list --count --no-merges HEAD) = $((2 * {round} + 1))"""


class Checkout:
    """One project in a home folder of its own, run bare or through `stockade`."""

    def __init__(self, project: Project, home: Path, stockade: str | None) -> None:
        self.stockade = stockade
        self.folder = home / "project"
        self.user = NOBODY if os.geteuid() == 0 and not project.as_caller else None
        self.env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        self.env |= {"HOME": str(home), "LANG": "C.UTF-8", "PATH": SYSTEM_PATH}
        if project.as_caller:
            rustup = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
            self.env |= {"PATH": os.environ["PATH"], "RUSTUP_HOME": rustup}
        shutil.copytree(PROGRAMS, self.folder)
        if self.user:
            subprocess.run(["chown", "-R", f"{self.user}:{self.user}", home], check=True)

    def run(
        self, script: str, *flags: str, on_host: bool = False
    ) -> tuple[subprocess.CompletedProcess[str], float]:
        stockade = None if on_host else self.stockade
        prefix = [stockade, "run", "--isolation", LEVEL, *flags, "--"] if stockade else []
        start = time.perf_counter()
        done = subprocess.run(
            [*prefix, "bash", "-ec", script],
            cwd=self.folder,
            env=self.env,
            user=self.user,
            group=self.user,
            extra_groups=[] if self.user else None,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        return done, time.perf_counter() - start

    def work_beside(self, command: Future[tuple[subprocess.CompletedProcess[str], float]]) -> bool:
        """Edits, commits and pulls until the command ends, and says whether all of it stayed."""
        rounds = 0
        while not rounds or not command.done():
            rounds += 1
            self.run(HOST_EDITS.format(round=rounds), on_host=True)
        return self.run(CHECK_HOST_EDITS.format(round=rounds), on_host=True)[0].returncode == 0


def compare(project: Project, root: Path, stockade: str, rounds: int) -> bool:
    """Prints one line, and says whether the results match."""
    copies = [Checkout(project, root / "bare", None), Checkout(project, root / "kept", stockade)]
    results: list[list[str]] = []
    for copy in copies:
        installed, _ = copy.run(project.install, "--allow-host", project.preset)
        copy.run(SET_UP_TEAM, on_host=True)
        with ThreadPoolExecutor() as pool:
            running = pool.submit(copy.run, project.test)
            if not copy.work_beside(running):
                print(f"{project.name}: the host's work was LOST")
                return False
        tested, _ = running.result()
        text = tested.stdout.replace(str(copy.folder), "")
        found = re.findall(project.result, text, re.MULTILINE)
        if installed.returncode or not found:
            print(f"{project.name}: FAILED\n{installed.stdout[-2000:]}{text[-2000:]}")
            return False
        results.append(sorted([*found, f"exit {tested.returncode}"]))
    bare, confined = results
    verdict = "same" if bare == confined else "DIFFERENT"
    line = f"{project.name:28} {len(bare) - 1:5} results, {verdict}"
    if times := [[copy.run(project.test)[1] for copy in copies] for _ in range(rounds)]:
        ratio = statistics.median(ours / theirs for theirs, ours in times)
        line += f"  {ratio:.2f}x of {times[0][0]:.1f} s, {'met' if ratio <= 1.05 else 'MISSED'}"
    print(line, *sorted(set(bare) ^ set(confined)), sep="\n    ", flush=True)
    return bare == confined


def main() -> None:
    binary, *chosen = sys.argv[1:]
    rounds = int(os.environ.get("ROUNDS", "5"))
    with tempfile.TemporaryDirectory(prefix="stockade-trial", dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        stockade = shutil.copy(binary, folder)
        matched = [
            compare(project, Path(folder, str(index)), stockade, rounds)
            for index, project in enumerate(PROJECTS)
            if not chosen or any(word in project.name for word in chosen)
        ]
    sys.exit(not (matched and all(matched)))


if __name__ == "__main__":
    main()
