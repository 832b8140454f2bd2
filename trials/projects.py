"""Installs, builds and tests real projects bare and under Stockade, and compares the two."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

NOBODY = 65534
PROGRAMS = Path(__file__).parent / "programs"
CRATES = "https://static.crates.io/crates"
DEBIAN = "http://deb.debian.org/debian/pool/main"
NPM = "https://registry.npmjs.org"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
PASSED_ON = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "REQUESTS_CA_BUNDLE")
LEVELS = os.environ.get("STOCKADE_ISOLATION", "full basic").split()
TARGETS = {"full": 1.05, "basic": 1.15}
CLIENTS = os.environ["STOCKADE_TEST_CLIENTS"]
MIRROR = "unshare --map-current-user --keep-caps --net --mount python3 mirror.py".split()
MIRRORED = ["--add-host=proxy.golang.org=127.0.0.1", "--add-host=repo.maven.apache.org=127.0.0.1"]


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
    # Its toolchain is not Debian's.
    needs_clients: bool = False
    # A preset, and what it downloads from mirror.py after the installation.
    mirrored: tuple[str, str] | None = None
    # The user runs this on the host at the end.
    afterwards: str = ":"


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
QS = unpack(f"{NPM}/qs/-/qs-6.14.0.tgz") + "; npm pkg delete devDependencies"
CODEC = unpack(f"{DEBIAN}/libc/libcommons-codec-java/libcommons-codec-java_1.15.orig.tar.xz")
GO_CMP = "github.com/google/go-cmp"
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
        f"{QS}; npm install --ignore-scripts {QS_NEEDS}",
        "npx --no tape 'test/**/*.js'",
        OWN_LINE,
    ),
    Project(
        "qs (pnpm)",
        "@npm",
        f"{QS}; pnpm add {QS_NEEDS}",
        "pnpm add --offline for-each; pnpm exec tape 'test/**/*.js'",
        OWN_LINE,
        needs_clients=True,
        afterwards="pnpm add is-number",
    ),
    Project(
        "qs (Bun)",
        "@npm",
        f"{QS}; bun add {QS_NEEDS}",
        "bun build lib/index.js --outfile out.js; bun run test/parse.js",
        OWN_LINE,
        needs_clients=True,
        afterwards="bun add is-number",
    ),
    Project(
        "go-cmp (Go)",
        "@go",
        "go mod init trial",
        f"go test -count 1 -v {GO_CMP}/...",
        r"--- \w+: \S+",
        mirrored=("@go", f"GONOSUMDB={GO_CMP} go get {GO_CMP}/...@v0.5.9"),
    ),
    Project(
        "commons-codec (Maven)",
        "@debian",
        f"{CODEC}; mv codec.pom pom.xml",
        "rm -rf target; mvn -B --offline test -Dtest=Base*Test",
        r"Running \S+|Tests run: \d+, Failures: \d+, Errors: \d+",
        mirrored=("@maven", "mvn -B -q test -Dtest=HexTest"),
    ),
    Project(
        "commons-codec (Gradle)",
        "@debian",
        f"{CODEC}; mv codec.gradle build.gradle",
        "gradle --offline clean test; gradle --stop",
        r"^\S+ > .* (?:PASSED|FAILED)",
        needs_clients=True,
        mirrored=("@maven", "gradle --no-daemon test --tests HexTest"),
    ),
    Project(
        "A console program (.NET)",
        "@nuget",
        "dotnet new console -o app; mv Program.cs app",
        "dotnet run --project app --disable-build-servers",
        OWN_LINE,
        needs_clients=True,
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
    Project("Xvfb, tmux and fakeroot", "@debian", ":", "bash desktop.sh", OWN_LINE),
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
    """One project in a home folder of its own, run bare or after the words of `stockade`."""

    def __init__(self, project: Project, home: Path, stockade: list[str]) -> None:
        self.project, self.stockade = project, stockade
        self.folder = home / "project"
        self.user = NOBODY if os.geteuid() == 0 and not project.as_caller else None
        self.env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        self.env |= {"HOME": str(home), "LANG": "C.UTF-8", "PATH": SYSTEM_PATH}
        if project.as_caller:
            rustup = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
            self.env |= {"PATH": os.environ["PATH"], "RUSTUP_HOME": rustup}
        if project.needs_clients:
            path = f"{CLIENTS}/bin:{CLIENTS}/lib/dotnet:{SYSTEM_PATH}"
            self.env |= {"PATH": path, "CONDA_PREFIX": CLIENTS}
            self.env |= {"DOTNET_ROOT": f"{CLIENTS}/lib/dotnet", "JAVA_HOME": f"{CLIENTS}/lib/jvm"}
        if "basic" not in stockade:
            # Java takes the home folder from passwd, in which basic isolation names its own.
            self.env["_JAVA_OPTIONS"] = f"-Duser.home={home}"
            self.stockade = stockade and [*stockade, "--env", "_JAVA_OPTIONS"]
        shutil.copytree(PROGRAMS, self.folder)
        if self.user:
            subprocess.run(["chown", "-R", f"{self.user}:{self.user}", home], check=True)

    def run(
        self, script: str, *flags: str, on_host: bool = False, beside: Sequence[str] = ()
    ) -> tuple[subprocess.CompletedProcess[str], float]:
        prefix = [*self.stockade, *flags, "--"] if self.stockade and not on_host else []
        start = time.perf_counter()
        done = subprocess.run(
            [*beside, *prefix, "bash", "-ec", script],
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

    def work_beside(self, command: Future[tuple[subprocess.CompletedProcess[str], float]]) -> None:
        """Edits, commits and pulls until the command ends, and checks that all of it stayed."""
        rounds = 0
        while not rounds or not command.done():
            rounds += 1
            self.run(HOST_EDITS.format(round=rounds), on_host=True)
        self.run(CHECK_HOST_EDITS.format(round=rounds), on_host=True)[0].check_returncode()

    def results(self) -> list[str]:
        """Installs and tests the project. A step that fails raises CalledProcessError."""
        project = self.project
        self.run(project.install, "--allow-host", project.preset)[0].check_returncode()
        if project.mirrored:
            preset, script = project.mirrored
            self.run(script, "--allow-host", preset, *MIRRORED, beside=MIRROR)[0].check_returncode()
        self.run(SET_UP_TEAM, on_host=True)
        with ThreadPoolExecutor() as pool:
            running = pool.submit(self.run, project.test)
            self.work_beside(running)
        tested, _ = running.result()
        text = tested.stdout.replace(str(self.folder), "")
        if not (found := re.findall(project.result, text, re.MULTILINE)):
            raise subprocess.CalledProcessError(tested.returncode, tested.args, text)
        self.run(project.afterwards, on_host=True)[0].check_returncode()
        return sorted([*found, f"exit {tested.returncode}"])


def compare(project: Project, root: Path, stockade: str, rounds: int) -> bool:
    """Prints a line for each level, and says whether the results match."""
    copies = [Checkout(project, root / "bare", [])]
    copies += [Checkout(project, root / it, [stockade, "run", "--isolation", it]) for it in LEVELS]
    try:
        bare, *confined = [copy.results() for copy in copies]
    except subprocess.CalledProcessError as error:
        print(f"{project.name}: FAILED: {error.cmd}\n{error.output[-3000:]}", flush=True)
        return False
    times = [[copy.run(project.test)[1] for copy in copies] for _ in range(rounds)]
    for index, (level, results) in enumerate(zip(LEVELS, confined, strict=True), 1):
        verdict = "same" if bare == results else "DIFFERENT"
        line = f"{project.name:28} {level:5} {len(bare) - 1:5} results, {verdict}"
        if times:
            ratio = statistics.median(each[index] / each[0] for each in times)
            is_met = ratio <= TARGETS[level]
            line += f"  {ratio:.2f}x of {times[0][0]:.1f} s, {'met' if is_met else 'MISSED'}"
        print(line, *sorted(set(bare) ^ set(results)), sep="\n    ", flush=True)
    return all(results == bare for results in confined)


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
