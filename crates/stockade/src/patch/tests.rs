use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{Action, apply, parse};

fn patched(content: &str, patch: &str) -> Result<String, String> {
    let bytes = apply(&parse(patch.as_bytes())?[0], content.as_bytes())?;
    Ok(String::from_utf8(bytes).unwrap())
}

fn unified(content: &str, hunks: &str) -> Result<String, String> {
    patched(content, &format!("--- a/f\n+++ b/f\n{hunks}"))
}

fn codex(content: &str, hunks: &str) -> Result<String, String> {
    patched(content, &format!("*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch"))
}

#[test]
fn a_hunk_is_found_by_its_lines_whatever_its_header_says() {
    for (content, hunks, expected) in [
        ("a\nb\nc\n", "@@ -70,9 +1,1 @@\n a\n-b\n+B\n c\n", "a\nB\nc\n"),
        ("a\nb\nc\n", "@@ -1,1 +1,1 @@\n a\n-b\n+B\n\n", "a\nB\nc\n"),
        ("a\n\nb\n", "@@ -1 +1 @@\n a\n\n-b\n", "a\n\n"),
        ("a\nb\nc\n", "@@ ... @@\n-c\n+C\n\n@@\n-a\n+A\n```\n- Done.", "A\nb\nC\n"),
        ("x\ny\nx\ny\nx\n", "@@ -3 +3 @@\n-x\n+X\n", "x\ny\nX\ny\nx\n"),
        ("0\n0\na\nx\nx\n", "@@ -1 +1 @@\n-a\n+A\n@@ -3 +3 @@\n-x\n+X\n", "0\n0\nA\nx\nX\n"),
        ("a\nb\n", "@@ -1,0 +2 @@\n+new\n-- \n2.0\n", "a\nnew\nb\n"),
        ("f:\nx\ng:\nx\n", "@@ g:\n-x\n+y\n", "f:\nx\ng:\ny\n"),
        ("f:\nx\ng:\nx\n", "@@ ... @@ g:\n-x\n+y\n", "f:\nx\ng:\ny\n"),
        ("a\n", "@@ -1 +1 @@\n-a\n+b\nThat fixes it.\n", "b\n"),
        ("a \nb\n", "@@ -1,2 +1,2 @@\n a\n-b\n+B\n", "a \nB\n"),
    ] {
        assert_eq!(unified(content, hunks).as_deref(), Ok(expected), "{hunks}");
    }
}

#[test]
fn a_hunk_that_could_lose_lines_or_land_elsewhere_is_refused() {
    for (content, hunks, cause) in [
        ("a\nb\nc\n", "@@ -1,2 +1,4 @@\n a\n-b\n+B\nx\ny\n", "lacks its space"),
        ("a\n", "@@\n-a\n+b\nc\n", "lacks its space"),
        ("x\ny\nx\n", "@@\n-x\n+z\n", "matches at lines 1 and 3"),
    ] {
        assert!(unified(content, hunks).unwrap_err().contains(cause), "{hunks}");
    }
    let new = "--- /dev/null\n+++ b/f\n@@ -0,0 +1,2 @@\n+a\n\n+b\n";
    assert_eq!(patched("", new).unwrap(), "a\n\nb\n");
}

#[test]
fn a_file_keeps_its_line_ends_and_its_mark() {
    let hunk = "@@ -1,2 +1,3 @@\n-a\n+A\n b\n+c\n";
    for apply in [unified, codex] {
        assert_eq!(apply("\u{feff}a\r\nb\r\n", hunk).unwrap(), "\u{feff}A\r\nb\r\nc\r\n");
        assert_eq!(apply("a\r\nb", hunk).unwrap(), "A\r\nb\r\nc\r\n");
    }
    let saved = format!("\u{feff}--- a/f\n+++ b/f\n{hunk}").replace('\n', "\r\n");
    assert_eq!(patched("a\nb\n", &saved).unwrap(), "A\nb\nc\n");
    assert_eq!(unified("a\r\n", "@@ -1 +1 @@\n-a\r\n+a\n").unwrap(), "a\n");
    assert_eq!(unified("a\na", "@@ -1 +1 @@\n-a\n\\ Kein Zeilenumbruch\n+b\n").unwrap(), "a\nb\n");
}

#[test]
fn apply_patch_matches_as_codex_does() {
    for (content, hunks, expected) in [
        ("f\nx\ng\nx\n", "@@ g\n-x\n+y", "f\nx\ng\ny\n"),
        ("A\n f\nx\nB\n f\nx\n", "@@ B\n@@  f\n-x\n+y", "A\n f\nx\nB\n f\ny\n"),
        ("f\nx\ng\nx\n", "@@ g\n g\n-x\n+y", "f\nx\ng\ny\n"),
        ("x\nx\n", "-x\n+y\n*** End of File", "x\ny\n"),
        ("  x\nx\n", "@@\n-x\n+y", "  x\ny\n"),
        ("\ta\n\tb\n", "@@\n a\n-b\n+c\n", "\ta\nc\n"),
        ("it\u{2019}s \u{2013}\n", "@@\n-it's -\n+y", "y\n"),
        ("a\nb\n", "@@\n+c", "a\nb\nc\n"),
        ("a\n*** Add File: g\n", "@@\n-a\n *** Add File: g", "*** Add File: g\n"),
    ] {
        assert_eq!(codex(content, hunks).as_deref(), Ok(expected), "{hunks}");
    }
    let wrapped =
        "apply_patch <<'EOF'\n*** Begin Patch\n *** Add File: f \n+a\n\n+b\n\n*** End Patch\nEOF";
    assert_eq!(patched("", wrapped).unwrap(), "a\n\nb\n");
}

#[test]
fn an_error_names_the_hunk_or_the_line() {
    for (outcome, cause) in [
        (
            unified("a\nb\nc\n", "@@\n-a\n@@\n b\n-x\n"),
            r#"hunk 2 of 2 does not match: it expects "x", and line 3 is "c""#,
        ),
        (unified("  a\n", "@@ -1 +1 @@\n-a\n+b\n"), r#"has no line "a""#),
        (unified("a\n", "@@ -1 +1 @@\n-a\n+b\n@@ -1 +1 @@\n-a\n+c\n"), "earlier hunk"),
        (
            unified("a\nb\n", "@@ -1,2 +1,2 @@\n-a\nb\n+c\n"),
            r#"line 5 of the patch ("b") lacks its space"#,
        ),
        (unified("a\n", "@@ -5,0 +6 @@\n+b\n"), "past the end"),
        (codex("a\n", "@@ def f():\n-a"), r#"follows "def f():""#),
        (codex("a\n", "@@\na"), "line 4 of the patch"),
        (patched("", "*** Begin Patch\n*** Add File: f\n+cut"), "*** End Patch"),
        (patched("", "diff --git a/f b/f\nGIT binary patch\n"), "binary"),
        (patched("", "hello"), "neither"),
    ] {
        assert!(outcome.as_ref().is_err_and(|error| error.contains(cause)), "{cause}: {outcome:?}");
    }
}

#[test]
fn names_lose_only_a_prefix_that_a_diff_has_added() {
    for (old, new, path, action) in [
        ("a/a/f", "b/a/f", "a/f", Action::Update),
        ("a/f", "a/f", "a/f", Action::Update),
        ("old/f g\t2020-01-01", "new/f g\t2020-01-02", "f g", Action::Update),
        ("/dev/null", "src/f", "src/f", Action::Create),
        ("a/f", "/dev/null", "f", Action::Delete),
        ("a/f", "b/g", "g", Action::MoveFrom("f".into())),
        ("f.orig", "f", "f", Action::UpdateOr("f.orig".into())),
    ] {
        // The first hunk's counts would take in the second file's names.
        let patch = format!("--- x\n+++ x\n@@ -1,2 +1,2 @@\n a\n--- {old}\n+++ {new}\n@@\n a\n");
        let change = parse(patch.as_bytes()).unwrap().remove(1);
        assert_eq!((change.path, change.action), (path.into(), action));
    }
}

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "--- a/f\n+++ b/f\n", "diff --git a/f b/f\n", "*** Begin Patch\n*** Update File: f\n", "*** End Patch\n",
    "@@\n", "@@ a\n", "@@ -1 +1 @@\n", "@@ -2,0 +1,2 @@\n", "@@ -18446744073709551615,0 +0 @@\n", " a\n", "-a\n",
    "+a\n", " b\r\n", "-b\n", "+\n", "\n", "\\\n", "*** End of File\n",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn no_patch_loses_or_invents_a_line(
        start in select(&PIECES[..3]), pieces in vec(select(&PIECES[4..]), 0..9), content in "([ab]\r?\n|\n){0,6}a?",
    ) {
        let end = if start.starts_with('*') { PIECES[3] } else { "" };
        crate::fuzz::patch(format!("{content}\0{start}{}{end}", pieces.concat()).as_bytes());
    }
}
