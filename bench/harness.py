"""A throwaway home and projects, and timing of commands side by side."""

import json
import os
import random
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

Argv = Sequence[str]
# Does something once, and gives the ms that it took.
Sample = Callable[[], float]
CHECKOUT = Path(__file__).resolve().parent.parent
SECONDS = float(os.environ.get("BENCH_SECONDS", "0.7"))
# An agent's calls never follow each other at once.
PAUSE = 0.03
# Git would otherwise go on packing new objects in the background.
GIT_CONFIG = """[user]
name = Bench
email = bench@example.invalid
[maintenance]
auto = false
[gc]
auto = 0
"""
TOOLS = (".cache/pip", ".cargo/bin", ".cargo/registry", ".npm/_cacache", ".rustup")
BUBBLEWRAP = (
    "bwrap --unshare-all --die-with-parent --new-session --ro-bind / / "
    "--dev /dev --proc /proc --tmpfs /tmp"
)


class Harness:
    """Runs commands in a home folder of its own, laid out like a developer's."""

    def __init__(self, root: Path, binary: Path, tools: Argv = TOOLS) -> None:
        self.root = root
        self.binary = str(binary)
        home = root / "home"
        home.mkdir(parents=True)
        for folder in tools:
            (home / folder).mkdir(parents=True)
        (home / ".gitconfig").write_text(GIT_CONFIG)
        self.env = {"HOME": str(home), "PATH": f"{home}/.cargo/bin:/usr/local/bin:/usr/bin:/bin"}
        self.env["SHELL"] = "/bin/bash"

    def call(self, argv: Argv, cwd: Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            argv, cwd=cwd, env=self.env, input=stdin, check=True, capture_output=True, text=True
        )

    def project(self, files: int, tracks_all: bool = False) -> Path:
        """A repository with twenty files a folder, and one secret. It tracks 100 files, or all."""
        project = self.root / f"home/{'tracked' if tracks_all else 'project'}-{files}"
        if project.exists():
            return project
        for folder in range(files // 20):
            path = project / f"group{folder // 50}/folder{folder}"
            path.mkdir(parents=True)
            for file in range(20):
                os.close(os.open(path / f"file{file}.c", os.O_CREAT | os.O_WRONLY))
        (project / ".gitignore").write_text(".env\n")
        (project / ".env").write_text("KEY=value\n")
        tracked = "." if tracks_all else ".gitignore group0/folder[0-4]"
        script = f"git init -q && git add {tracked} && git commit -qm start"
        self.call(["sh", "-c", script], project)
        os.sync()
        return project

    def c_project(self) -> Path:
        project = self.root / "home/c-project"
        if project.exists():
            return project
        project.mkdir()
        names = ("stdio", "stdlib", "string", "math")
        headers = "".join(f"#include <{name}.h>\n" for name in names)
        for unit in range(40):
            body = f'int f{unit}(char *s) {{ return printf("%f", sqrt(atoi(s) + strlen(s))); }}\n'
            (project / f"unit{unit}.c").write_text(headers + body)
        (project / "main.c").write_text("int main(void) { return 0; }\n")
        rules = "app: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^ -lm\n"
        (project / "Makefile").write_text(rules)
        return project

    def stockade(self, *command: str, flags: Argv = ()) -> Argv:
        return [self.binary, "run", *flags, "--", *command]

    def bubblewrap(self, project: Path, *command: str) -> Argv:
        return [*BUBBLEWRAP.split(), "--bind", str(project), str(project), *command]

    def compare(self, commands: Sequence[Argv], cwd: Path, runs: int, rounds: int) -> list[float]:
        """Each command's median in ms. They take turns, so that drift affects them alike."""
        export = self.root / "times.json"
        times: list[list[float]] = [[] for _ in commands]
        for index in range(rounds):
            warmup = 2 if runs > 1 or index == 0 else 0
            options = ["-N", f"--runs={runs}", f"--warmup={warmup}", f"--export-json={export}"]
            self.call(["hyperfine", *options, *map(shlex.join, commands)], cwd)
            for kept, result in zip(times, json.loads(export.read_text())["results"], strict=True):
                kept.extend(result["times"])
        return [1000 * statistics.median(kept) for kept in times]


def fill(project: Path) -> None:
    """Gives the files 8 KiB of text on average, and one in a hundred a line to find."""
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghilmnoprstu", k=3 + n % 8)) for n in range(5000)]
    lines = [f"    {' '.join(chance.choices(words, k=6))};\n" for _ in range(20_000)]
    for number, path in enumerate(sorted(project.glob("group*/*/*.c"))):
        start = chance.randrange(len(lines))
        text = "".join(lines[start : start + int(chance.expovariate(1 / 165))])
        path.write_text(text + ("needle_2048();\n" if number % 100 == 0 else ""))


def timed(work: Callable[[], object], pause: float = PAUSE) -> float:
    """In ms, after a pause."""
    time.sleep(pause)
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def alternate(*samples: Sample, seconds: float = SECONDS, warm_ups: int = 2) -> list[float]:
    """Each one's median. They take turns for so long, and at least three times."""
    for sample in samples * warm_ups:
        sample()
    rounds: list[list[float]] = []
    end = time.monotonic() + seconds
    while len(rounds) < 3 or time.monotonic() < end:
        rounds.append([sample() for sample in samples])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def row(name: str, value: float, target: float, unit: str, detail: str = "") -> None:
    """Prints one figure, and whether it is at most its target."""
    verdict = "met" if value <= target else "MISSED"
    print(
        f"{name:44} {value:7.2f}{unit:4} target {target:g}{unit:4} {verdict:6} {detail}", flush=True
    )
