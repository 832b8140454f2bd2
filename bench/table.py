"""One table of ratios: every interface and feature, in each kind of project and at each level."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import command_rows as commands
import feature_rows as features
from clients import stage_library, stage_python, stage_typescript
from harness import Harness
from processes import ending_descendants, occupy_other_cores, ordinary_user
from real_projects import check_out, stage_project
from walks import WALKS, compare_walk
from workspace import Workspace


@dataclass(frozen=True)
class Column:
    # A real project's name, or the number of files to generate.
    project: str | int
    level: str
    is_busy: bool = False

    @property
    def title(self) -> str:
        project = self.project if isinstance(self.project, str) else f"{self.project:,} files"
        return f"{project}, {self.level}{', busy' * self.is_busy}"

    @property
    def is_large(self) -> bool:
        return self.project not in ("small", 100)


@dataclass(frozen=True)
class Row:
    title: str
    baseline: str
    target: float
    measure: Callable[[Workspace], list[float]]
    large_target: float | None = None
    # Puts its driver in a folder, since `nobody` may not be able to read the checkout.
    stage: Callable[[Path], None] | None = None

    def target_in(self, column: Column) -> float:
        return self.large_target if column.is_large and self.large_target else self.target


def search(title: str, method: str, pattern: str, *flags: str) -> Row:
    return Row(title, "`rg`", 1, lambda at: features.search(at, method, pattern, *flags))


def walk(title: str, script: str) -> Row:
    baseline = "a seccomp filter that allows all"
    return Row(title, baseline, 1.03, lambda at: compare_walk(at.harness, at.project, script))


def refs(kind: str) -> list[Row]:
    start = partial(features.start_among_refs, is_packed=kind == "packed")
    commit = partial(features.commit_among_refs, is_packed=kind == "packed")
    return [
        Row(f"`run -c true` with 50,000 {kind} refs", BWRAP, 0.8, start, large_target=1.5),
        Row(f"`git commit` with 50,000 {kind} refs", BWRAP, 1, commit),
    ]


BWRAP, SPAWN = "bubblewrap", "a bare spawn"
HEADLINE = [
    Row("`run --session NAME -c true`", BWRAP, 0.5, lambda at: commands.run(at, "--session=a")),
    Row("`run -c true`", BWRAP, 0.8, commands.run, large_target=1.5),
    Row("`true` in a warm session of `serve`", SPAWN, 1.3, commands.serve),
    Row("A session command after a host edit", SPAWN, 1.6, commands.after_host_edit),
    Row("A session command after a file-tool edit", SPAWN, 1.6, commands.after_tool_edit),
]
# Those that add forks and refs to the project come last.
ROWS = [
    *HEADLINE,
    Row("A second run of jest", "bare", 1.05, commands.jest),
    Row("A hook's answer", BWRAP, 0.5, commands.hook),
    Row("The command that a hook has rewritten", BWRAP, 0.5, commands.hooked_command),
    Row("A library run", BWRAP, 0.8, commands.library_run, large_target=1.5, stage=stage_library),
    Row("A library session", SPAWN, 1.3, commands.library, stage=stage_library),
    Row("MCP's `bash`", SPAWN, 1.3, commands.mcp),
    Row("The Python SDK", SPAWN, 1.3, commands.python, stage=stage_python),
    Row(
        "The Python SDK, async",
        SPAWN,
        1.3,
        partial(commands.python, action="async session"),
        stage=stage_python,
    ),
    Row("The TypeScript SDK", SPAWN, 1.3, commands.typescript, stage=stage_typescript),
    search("`fs.search` for a word", "fs.search", "overflow", "-n"),
    search("`fs.search` for an expression", "fs.search", r"\w+Timeout\(\w+\)", "-n"),
    search("`fs.glob`", "fs.glob", "*.md", "--files", "-g"),
    *(walk(title, script) for title, script in WALKS.items()),
    Row("`log`", "`git log`", 1, features.log),
    Row("`diff` of 20 files", "`git diff`", 1, features.diff),
    Row("`undo` of 20 files", "`git checkout`", 1, features.undo),
    Row("200 runs at once", "200 bubblewraps", 1, commands.at_once),
    Row("A first fork", "`git worktree add`", 1, features.fork),
    *refs("packed"),
    *refs("loose"),
]
LEVELS = ("full", "basic")
FAILED = "**failed**"
Titled = TypeVar("Titled", Row, Column)


def chosen(variable: str, items: Sequence[Titled]) -> list[Titled]:
    pattern = os.environ.get(variable, "")
    found = [item for item in items if re.search(pattern, item.title, re.IGNORECASE)]
    return found or sys.exit(f"{variable} matches nothing")


def workspace(staged: Path, column: Column) -> Workspace:
    harness = Harness(Path(tempfile.mkdtemp(dir=staged)), staged / "stockade")
    harness.env |= {"STOCKADE_ISOLATION": column.level, "STOCKADE_BINARY": harness.binary}
    if isinstance(column.project, str):
        return Workspace(harness, check_out(harness, staged, column.project), staged)
    return Workspace(harness, harness.project(column.project), staged)


def cell(row: Row, column: Column, at: Workspace) -> str:
    """Also prints the times behind it to stderr."""
    name, start = f"{column.title}: {row.title}", time.monotonic()
    try:
        with ending_descendants():
            if column.is_busy:
                occupy_other_cores()
            ours, baseline = row.measure(at)
    except (AssertionError, OSError, subprocess.CalledProcessError) as error:
        print(f"{name} failed: {error!r} {getattr(error, 'stderr', '')}", file=sys.stderr)
        return FAILED
    ratio, took = ours / baseline, time.monotonic() - start
    print(f"{name:64} {ours:8.2f} ms / {baseline:8.2f} ms, in {took:.0f} s", file=sys.stderr)
    return f"{ratio:.2f}×" if ratio <= row.target_in(column) else f"**{ratio:.2f}×**"


def print_table(harness: Harness, rows: Sequence[Row], columns: Sequence[Column]) -> None:
    """A ratio that misses its target is bold."""
    rows, columns = chosen("BENCH_ROWS", rows), chosen("BENCH_COLUMNS", columns)
    staged = Path(tempfile.mkdtemp(dir=harness.root))
    shutil.copy(harness.binary, staged / "stockade")
    for stage in {row.stage for row in rows if row.stage}:
        stage(staged)
    for size in {column.project for column in columns if isinstance(column.project, str)}:
        stage_project(staged, size)
    measured = []
    with ordinary_user(staged):
        for column in columns:
            at = workspace(staged, column)
            measured.append([cell(row, column, at) for row in rows])
    lines = [["Measure", "Against", "Target", *(column.title for column in columns)]]
    lines.append(["---"] * len(lines[0]))
    for row, *cells in zip(rows, *measured, strict=True):
        large = f", large {row.large_target:g}×" if row.large_target else ""
        lines.append([row.title, row.baseline, f"{row.target:g}×{large}", *cells])
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
    if any(FAILED in cells for cells in measured):
        sys.exit("some cells failed")


def table(harness: Harness) -> None:
    columns = [Column(size, level) for size in ("small", "large") for level in LEVELS]
    print_table(harness, ROWS, [*columns, Column("small", "full", is_busy=True)])


def headline(harness: Harness) -> None:
    columns = [Column(files, level) for files in (100, 100_000) for level in LEVELS]
    print_table(harness, HEADLINE, columns)
