#!/usr/bin/env python3
"""Checks that each test in docs/reference/security.md fails when its mechanism is switched off.

A copy of the source gets every switch in guarantees.toml, and is built once. Each switch reads one
byte of a static, or of a string in the console's page, which is set in a copy of the built file. A
test runs as `nobody`, with a network, processes and temporary folders of its own, so that a mutant
can reach only what the test has made.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
TESTS: dict[str, list[str]] = TABLE["tests"]
SWITCHES: dict[str, list[str]] = TABLE["switches"]
# What a mutant may ask for besides switches, and the words that then go before its test.
SETTINGS = {
    "as_root": ["unshare", "-r", "env", "STOCKADE_TEST_AS_ROOT=1"],
    "in_basic": ["env", "STOCKADE_TEST_BASIC=1"],
}
NOBODY = 65534
TIMEOUT_S = 600

MARK = "stockade-switches:"
ALL_ON = MARK + "0" * len(SWITCHES)
STATIC = f"""
static SWITCHES: [u8; {len(ALL_ON)}] = *b"{ALL_ON}";
pub fn is_off(switch: usize) -> bool {{
    std::hint::black_box(&SWITCHES)[{len(MARK)} + switch] == b'1'
}}
"""
SUITES = ["confined", "egress", "guard", "sessions", "policy"]
# `--lib` would build every crate's unit tests, and `-p` its dependencies with other features.
POLICY_SUITE = '[[test]]\nname = "policy"\npath = "src/lib.rs"\n'

CONTAINED = f"""
mount --bind . /tmp && mount -t tmpfs own /var/tmp && mount -t tmpfs own /dev/shm && cd /tmp &&
ip link set lo up && setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "$@"
exit $?"""
NAMESPACES = ["unshare", "--net", "--ipc", "--pid", "--mount-proc", "--kill-child"]
# A mutant that can run nothing would fail any test, and so prove nothing.
WORKS_THEN_TEST = """
mkdir home work; (cd work; "$STOCKADE_TEST_BINARY" run -- true) || exit
exec "$@" """
BROWSER_TESTS = ROOT / "crates/cli/console/test"
# The name of a test in a browser is its start, and then this.
ELLIPSIS = "…"


@dataclass(frozen=True)
class Test:
    file: Path
    name: str


def check_rows() -> None:
    """Exits unless the table and the document agree."""
    blocks = (ROOT / "docs/reference/security.md").read_text().split("\n\n")
    tables = [block for block in blocks if block.startswith("| Guarantee |")]
    lines = [line for table in tables for line in table.splitlines()[2:]]
    named: set[str] = set()
    for guarantee, _, cell in (line.strip("| ").split(" | ") for line in lines):
        tests = re.findall(rf"`(?:\w+::)*(\w+|[^`]+{ELLIPSIS})`", cell)
        if not tests or not all(TESTS.get(test) for test in tests):
            sys.exit(f"guarantees.toml has no mutant for a test of: {guarantee}")
        named.update(tests)
    used = {name for mutants in TESTS.values() for it in mutants for name in it.split(" + ")}
    if odd := (TESTS.keys() - named) | (SWITCHES.keys() ^ (used - SETTINGS.keys())):
        sys.exit(f"unused or undefined in guarantees.toml: {', '.join(sorted(odd))}")


def switched_source() -> dict[str, bytes]:
    """The files that a build needs, by path."""
    listing = subprocess.check_output(
        ["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True
    )
    files = {
        name: (ROOT / name).read_bytes() for name in listing.split("\0") if (ROOT / name).is_file()
    }
    unmatched = []
    for number, (name, (file, old, new)) in enumerate(SWITCHES.items()):
        text = files.get(f"crates/{file}", b"").decode()
        found = list(re.finditer(r"\s+".join(map(re.escape, old.split())), text))
        if len(found) != 1:
            unmatched.append(f"{name}: crates/{file} has {len(found)} of `{old}`")
            continue
        crate = {"policy": "crate", "cli": "stockade"}.get(file.split("/")[0], "stockade_policy")
        in_script = f'("{ALL_ON}"[{len(MARK) + number}] === "1")'
        is_off = in_script if file.endswith(".js") else f"{crate}::is_off({number})"
        new = re.sub(r"\bOFF\b", is_off, new).replace("@", found[0][0])
        files[f"crates/{file}"] = (text[: found[0].start()] + new + text[found[0].end() :]).encode()
    if unmatched:
        sys.exit("\n".join(unmatched))
    files["crates/policy/src/lib.rs"] += STATIC.encode()
    files["crates/stockade/src/lib.rs"] += b"pub use stockade_policy::is_off;\n"
    files["crates/policy/Cargo.toml"] += POLICY_SUITE.encode()
    # The switches live in the policy crate.
    needs = b"[dependencies]\nstockade-policy.workspace = true\n"
    for manifest in ("crates/fs/Cargo.toml", "crates/history/Cargo.toml"):
        files[manifest] = files[manifest].replace(b"[dependencies]\n", needs)
    return files


def build(files: dict[str, bytes]) -> tuple[Path, dict[str, Test]]:
    """Gives the binary, and the tests by name. Unchanged files keep their time, for Cargo."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
    tree = target / "guarantees"
    for name, content in files.items():
        if not (tree / name).is_file() or (tree / name).read_bytes() != content:
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(content)
    # With a wrapper, Cargo keeps these crates apart from the real ones, and shares the rest.
    wrapper = tree / "wrapper"
    wrapper.write_text('#!/bin/sh\nexec "$@" -C debuginfo=0 -C strip=symbols --cap-lints allow\n')
    wrapper.chmod(0o755)
    cargo = ["cargo", "build", "--workspace", "--keep-going", "--quiet"]
    built = subprocess.run(
        [*cargo, "--message-format=json-render-diagnostics", *(f"--test={it}" for it in SUITES)],
        cwd=tree,
        env=os.environ | {"CARGO_TARGET_DIR": str(target), "RUSTC_WORKSPACE_WRAPPER": str(wrapper)},
        stdout=subprocess.PIPE,
    )
    if built.returncode != 0:
        sys.exit("the switched source does not build")
    messages = map(json.loads, built.stdout.splitlines())
    made = {it["target"]["name"]: Path(it["executable"]) for it in messages if it.get("executable")}
    # The switched binary must not stay where the real one belongs.
    binary = made.pop("stockade").replace(tree / "stockade")
    tests = {}
    for executable in made.values():
        listing = subprocess.check_output([executable, "--list"], text=True)
        for path in re.findall(r"(?m)^(\S+): test$", listing):
            tests[path.split("::")[-1]] = Test(executable, path)
    for script in BROWSER_TESTS.glob("*.test.js"):
        for name in (it for it in TESTS if it.endswith(ELLIPSIS)):
            if f'test("{name.removesuffix(ELLIPSIS)}' in script.read_text():
                tests[name] = Test(script, name.removesuffix(ELLIPSIS))
    return binary, tests


def install(built: Path, copy: Path, off: list[str]) -> None:
    switches = "".join("1" if name in off else "0" for name in SWITCHES)
    copy.write_bytes(built.read_bytes().replace(ALL_ON.encode(), (MARK + switches).encode()))
    copy.chmod(0o755)


def install_test(test: Test, folder: Path, off: list[str]) -> list[str]:
    """Gives the words that run it there."""
    if test.file.parent != BROWSER_TESTS:
        install(test.file, folder / "test", off)
        return ["./test", "--exact", test.name]
    for part in ("test", "node_modules/playwright-core"):
        shutil.copytree(BROWSER_TESTS.parent / part, folder / part)
    shutil.copy(BROWSER_TESTS.parent / "package.json", folder)
    pattern = f"--test-name-pattern=^{test.name}"
    return ["node", "--test-reporter=tap", pattern, f"test/{test.file.name}"]


def run(binary: Path, test: Test, off: list[str]) -> tuple[str, str]:
    """Gives `passed`, `failed` or what else happened, and the output."""
    with tempfile.TemporaryDirectory(prefix="mutant") as name:
        folder = Path(name)
        install(binary, folder / "stockade", off)
        test_words = install_test(test, folder, off)
        folder.chmod(0o1777)
        os.chown(folder / "stockade", NOBODY, NOBODY)
        env = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin", "HOME": "/tmp/home"}
        env |= {"STOCKADE_TEST_BINARY": "/tmp/stockade", "STOCKADE_BINARY": "/tmp/stockade"}
        words = [word for it in off for word in SETTINGS.get(it, [])]
        command = [*NAMESPACES, "sh", "-c", CONTAINED, "sh", *words, "sh", "-c", WORKS_THEN_TEST]
        try:
            done = subprocess.run(
                [*command, "sh", *test_words],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                timeout=TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            return "hung", ""
    output = done.stdout.decode(errors="replace")
    ended = re.search(r"(?m)^test result: .* 1 (pass|fail)ed;|^# (pass|fail) 1$", output)
    return (f"{ended[1] or ended[2]}ed" if ended else "did not run"), output


def try_mutants(binary: Path, name: str, test: Test, is_verbose: bool) -> int:
    """Runs a test with everything on, and then with each mutant. Counts what went wrong."""
    mutants = [mutant.split(" + ") for mutant in TESTS[name]]
    controls = sorted({tuple(it for it in off if it in SETTINGS) for off in mutants})
    faults = 0
    for off, wanted in [([*it], "passed") for it in controls] + [(it, "failed") for it in mutants]:
        outcome, output = run(binary, test, off)
        faults += outcome != wanted
        if outcome != wanted or wanted == "failed":
            verdict = "ok   " if outcome == wanted else "WRONG"
            what = f"without {' + '.join(off)}" if wanted == "failed" else "with everything on"
            shown = f"\n{output}" if is_verbose or outcome not in (wanted, "passed") else ""
            print(f"{verdict} {name} {outcome} {what}{shown}", flush=True)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="try only the tests whose names hold one of these")
    parser.add_argument("--check", action="store_true", help="only check that the table fits")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="show how each test fails")
    options = parser.parse_args()
    check_rows()
    files = switched_source()
    names = [name for name in TESTS if any(word in name for word in options.words or [""])]
    if not names:
        sys.exit("no test has such a name")
    if options.check:
        return
    if os.geteuid() != 0 or not shutil.which("ip"):
        sys.exit("this needs root and iproute2, to run each test as `nobody` in its own network")
    if any(name.endswith(ELLIPSIS) for name in names):
        subprocess.run([ROOT / ".ci/support/install-console-tools", "--browser"], check=True)
    binary, tests = build(files)
    if missing := set(names) - tests.keys():
        sys.exit(f"no suite has {', '.join(sorted(missing))}")
    # Not threads: one's child would hold open a file that another has just written and must run.
    with ProcessPoolExecutor(options.jobs) as pool:
        tried = [pool.submit(try_mutants, binary, it, tests[it], options.verbose) for it in names]
        faults = sum(it.result() for it in tried)
    print(f"{len(names)} tests, {sum(len(TESTS[name]) for name in names)} mutants, {faults} wrong")
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
