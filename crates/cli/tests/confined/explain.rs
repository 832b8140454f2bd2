//! `explain` and enforcement agree, on generated trees and policies.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::fixture::Project;

const FOLDERS: &[&str] = &[
    "$WS",
    "$WS/a",
    "$WS/a/b",
    "$WS/node_modules",
    "$OUTSIDE",
    "$OUTSIDE/c",
    "$ROOT/home/.ssh",
    "$ROOT/other",
];
const NAMES: &[&str] = &["f", "x.db", ".env", ".env.example", "k.pem", ".mcp.json", "link"];

/// Prints `r` if the file's own content can be read, and tries to add a `+` to it.
const TRY: &str = r#"test "$(cat "$1")" = content && echo r; echo + >> "$1"; true"#;

fn check(files: Vec<String>, flags: Vec<(&str, Index)>, mode: &str, glob: Option<&str>) {
    let p = Project::new();
    let plain: Vec<_> = files.iter().filter(|path| !path.ends_with("link")).collect();
    let make = files.iter().map(|path| match plain.first().filter(|_| path.ends_with("link")) {
        Some(target) => format!("ln -sf {target} {path}"),
        None => format!("echo content > {path}"),
    });
    p.host(&format!("mkdir -p {}; {}", FOLDERS.join(" "), make.collect::<Vec<_>>().join("; ")));
    let places: Vec<_> =
        files.iter().map(String::as_str).chain(FOLDERS[1..].iter().copied()).collect();
    let mut options = vec!["--mode", mode];
    options.extend(flags.iter().flat_map(|(flag, place)| [*flag, *place.get(&places)]));
    options.extend(glob.into_iter().flat_map(|glob| ["--deny", glob]));

    for file in &files {
        let verdict =
            |operation| p.cli(&[&["explain", operation, file], &options[..]].concat()).code == 0;
        let explained = (verdict("read"), verdict("write"));
        let read = p
            .cli(&[&["run"], &options[..], &["--", "sh", "-c", TRY, "sh", file]].concat())
            .ok()
            .contains('r');
        let written = p.has(file) && p.read(file).contains('+');
        assert_eq!((read, written), explained, "{file} under {options:?}");
        p.host(&format!("echo content > {file}"));
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 30, ..Config::default() })]

    #[test]
    fn explain_agrees_with_enforcement(
        files in prop::collection::btree_set((select(FOLDERS), select(NAMES)).prop_map(|(folder, name)| format!("{folder}/{name}")), 3..8),
        flags in prop::collection::vec((select(&["--allow-read", "--allow-write", "--deny"][..]), any::<Index>()), 0..5),
        mode in select(&["read-only", "workspace-write", "workspace-write", "full-access"][..]),
        glob in prop::option::of(select(&["*.db", "a/**", "**/c/*"][..])),
    ) {
        check(files.into_iter().collect(), flags, mode, glob);
    }
}
