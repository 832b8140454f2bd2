#!/usr/bin/env python3
"""No two top-level modules of a crate depend on each other, directly or through others.

A module depends on another when it has a path into it, or to a name that the crate's root
re-exports from it. Every platform's code counts. Tests, comments and strings don't.
"""

import re
import tempfile
import unittest
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

CRATES = Path(__file__).resolve().parents[2] / "crates"
TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | [bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'
    | (?:r\#)?\w+ | :: | \S""",
    re.VERBOSE | re.DOTALL,
)
DEPTH = {"{": 1, "(": 1, "[": 1, "}": -1, ")": -1, "]": -1}
TEST_ONLY = re.compile(r"#\[cfg\((test\)|all\(test,)")

RustPath = tuple[str, ...]


@dataclass(frozen=True)
class Reference:
    file: Path
    module: RustPath
    target: RustPath  # From the crate's root.
    name: str  # What a `use` calls it.


def end_of_item(tokens: list[str], start: int) -> int:
    """Where the item or statement that begins at `start` ends."""
    depth = 0
    for at in range(start, len(tokens)):
        depth += DEPTH.get(tokens[at], 0)
        if depth < 0:
            return at
        if depth == 0 and tokens[at] in ("}", ";"):
            return at + 1
    return len(tokens)


def expand(tokens: list[str], at: int, path: RustPath) -> tuple[list[tuple[RustPath, str]], int]:
    """Each path of the tree `a::{b, c::d as e}` with its name, and where the tree ends."""
    if tokens[at] == "{":
        found = []
        while tokens[at] != "}" and tokens[at + 1] != "}":
            paths, at = expand(tokens, at + 1, path)
            found += paths
        return found, tokens.index("}", at) + 1
    path += (tokens[at],)
    if tokens[at + 1] == "::" and tokens[at + 2] != "<":
        return expand(tokens, at + 2, path)
    if tokens[at + 1] == "as":
        return [(path, tokens[at + 2])], at + 3
    return [(path, path[-1])], at + 1


def absolute(path: RustPath, module: RustPath) -> RustPath:
    for segment in path:
        match segment:
            case "crate":
                module = ()
            case "super":
                module = module[:-1]
            case _ if segment != "self":
                module += (segment,)
    return module


def references(file: Path, module: RustPath, folder: Path) -> Iterator[Reference]:
    """Those of a module and of the modules that it declares, whose files are in `folder`."""
    found = (match[0] for match in TOKEN.finditer(file.read_text()))
    tokens = [token for token in found if not token.startswith(("//", "/*"))]
    yield from scan(tokens, file, module, folder)


def scan(tokens: list[str], file: Path, module: RustPath, folder: Path) -> Iterator[Reference]:
    at = 0
    given_paths: list[Path] = []  # From `#[path]`, or from a `#[cfg_attr]` for each platform.
    while at < len(tokens):
        match tokens[at : at + 5]:
            case ["#", "[", "cfg", *_] if TEST_ONLY.match("".join(tokens[at : at + 8])):
                at, given_paths = end_of_item(tokens, at), []
            case ["[" | ",", "path", "=", text, _] if text.endswith('.rs"'):
                given_paths.append(file.parent / text.strip('"'))
                at += 4
            case ["mod", name, ";", *_]:
                flat, nested = folder / f"{name}.rs", folder / name / "mod.rs"
                for child in given_paths or [flat if flat.exists() else nested]:
                    children = child.parent if given_paths else folder / name
                    yield from references(child, (*module, name), children)
                at, given_paths = at + 3, []
            case ["mod", name, "{", *_]:
                end = end_of_item(tokens, at)
                yield from scan(tokens[at + 3 : end], file, (*module, name), folder / name)
                at = end
            case ["use", *_] | [_, "crate" | "super", "::", *_] if tokens[at + 1] != "<":
                paths, at = expand(tokens, at + 1, ())
                for path, name in paths:
                    yield Reference(file, module, absolute(path, module), name)
            case _:
                at += 1


def find_cycles(source: Path) -> list[str]:
    """Cycles among the top-level modules, each with a file for every step."""
    root = source / "lib.rs" if (source / "lib.rs").exists() else source / "main.rs"
    found = list(references(root, (), source))
    modules = {it.module[0] for it in found if it.module}
    exported = {it.name: it.target[0] for it in found if not it.module and it.target[0] in modules}
    uses: dict[str, dict[str, Path]] = defaultdict(dict)
    for it in found:
        if it.target == ("*",) or (not it.module and it.name == "*" and it.target[0] in modules):
            raise ValueError(f"{it.file}: a glob at the crate's root hides what depends on what")
        if it.module and it.target:
            used = it.target[0] if it.target[0] in modules else exported.get(it.target[0])
            if used and used != it.module[0]:
                uses[it.module[0]].setdefault(used, it.file.relative_to(source))
    cycles: list[str] = []
    while True:
        try:
            TopologicalSorter(uses).prepare()
            return cycles
        except CycleError as error:
            steps = list(pairwise(reversed(error.args[1])))
            cycles.append(", ".join(sorted(f"{uses[a][b]} uses {b}" for a, b in steps)))
            del uses[steps[0][0]][steps[0][1]]


class ModuleCycles(unittest.TestCase):
    def test_no_crate_has_one(self) -> None:
        sources = sorted(CRATES.glob("*/src"))
        self.assertTrue(sources)
        cycles = [f"{it.parent.name}: {cycle}" for it in sources for cycle in find_cycles(it)]
        if cycles:
            self.fail("top-level modules depend on each other\n" + "\n".join(cycles))

    def cycles_with(self, inner: str) -> list[str]:
        """In a crate where `a` uses `b`, `b` uses `c`, and `c/inner.rs` has this text."""
        source = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (source / "c").mkdir()
        for name, text in {
            "lib.rs": 'mod a; #[path = "other.rs"] mod b; mod c; pub use a::{A, B as Renamed};',
            "a.rs": "use crate::b::f;",
            "other.rs": "fn f() { super::c::g::<u8>(); }",
            "c/mod.rs": '#[cfg_attr(x, path = "x.rs")] #[cfg_attr(y, path = "inner.rs")] mod m;',
            "c/x.rs": "",
            "c/inner.rs": inner,
        }.items():
            (source / name).write_text(text)
        return find_cycles(source)

    def test_each_way_of_closing_one_is_found(self) -> None:
        for text in [
            "use crate::a;",
            "use crate::{c::{self, x}, a::{A, B},};",
            "use super::super::a::A;",
            "use crate::Renamed as Other;",
            "fn f<'a>(_: &'a u8) { let _ = ('\"', crate::A::new()); }",
            "mod deeper { use super::super::super::a; }",
            "macro_rules! m { () => { $crate::a::f() }; }",
            "#[cfg(test)] fn t() {} #[cfg(not(test))] use crate::a;",
        ]:
            with self.subTest(text):
                cycle = "a.rs uses b, c/inner.rs uses a, other.rs uses c"
                self.assertEqual(self.cycles_with(text), [cycle])

    def test_what_only_looks_like_one_is_not(self) -> None:
        for text in [
            "use super::a;",
            "use other_crate::a;",
            "/// [crate::a]\n/* crate::a */ use std::fs;",
            'const A: [&str; 2] = ["\\" crate::a", r#"" crate::a"#];',
            "#[cfg(test)] mod tests { use crate::a; }",
            "#[cfg(all(test, unix))] mod tests;",
        ]:
            with self.subTest(text):
                self.assertEqual(self.cycles_with(text), [])

    def test_glob_that_would_hide_one_is_refused(self) -> None:
        with self.assertRaisesRegex(ValueError, "inner.rs: a glob"):
            self.cycles_with("use crate::*;")


if __name__ == "__main__":
    unittest.main()
