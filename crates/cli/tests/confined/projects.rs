//! Real toolchains build and test small projects, with no flags.

use std::process::Command;

use crate::fixture::{Project, finish};

/// The folder of the Rust toolchain that runs these tests.
pub fn sysroot() -> String {
    finish(Command::new("rustc").args(["--print", "sysroot"])).ok().trim().into()
}

/// A project whose PATH has that toolchain.
pub fn with_rust() -> Project {
    Project::as_caller().env("PATH", &format!("{}/bin:$ROOT/bin:/usr/bin:/bin", sysroot()))
}

#[test]
fn cargo_tests_a_crate() {
    let p = with_rust();
    p.host("cargo init -q --lib");
    assert!(p.cli(&["run", "--", "cargo", "test", "--offline"]).ok().contains("1 passed"));
}

#[test]
fn make_builds_a_c_program() {
    let p = Project::new();
    p.write("m.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }");
    p.cli(&["run", "--", "make", "-j2", "m"]).ok();
    assert_eq!(p.host("./m"), "built\n");
}

#[test]
fn unittest_runs_a_suite() {
    let p = Project::new();
    p.write("test_it.py", "import tempfile, unittest\nclass T(unittest.TestCase):\n    def test(self): tempfile.TemporaryFile().close()");
    let done = p.cli(&["run", "--", "python3", "-m", "unittest"]);
    assert!(done.code == 0 && done.err.contains("Ran 1 test"), "{done:?}");
}
