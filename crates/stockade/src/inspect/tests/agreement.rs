//! The profile and `explain` agree, on generated policies, trees and names.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use stockade_jail::seatbelt::{ProfileContext, profile};
use stockade_policy::files::Access;
use stockade_policy::{Kind, Mode, SeatbeltBase, Settings};

use super::evaluator::Profile;
use super::mac::{Mac, text};
use crate::Sandbox;
use crate::inspect::{decide_file, surveyed};

const MODES: &[Mode] =
    &[Mode::ReadOnly, Mode::WorkspaceWrite, Mode::WorkspaceWrite, Mode::FullAccess];
const OPERATIONS: [(Access, &str); 2] =
    [(Access::Read, "file-read-data"), (Access::Write, "file-write-data")];

/// What would end a string, a rule or a pattern, or mean something in one.
const PIECES: &[&[u8]] = &[
    b"\"",
    b"\\",
    b"\\\"",
    b"\\x22",
    b"\") (subpath \"",
    b"\"))(allow default)((\"",
    b"\n",
    b";",
    b"#\"",
    b")",
    b"(",
    b"|",
    b".*",
    b"+",
    b"^",
    b"$",
    b"[a]",
    b"{a,b}",
    b" ",
    b"a",
    b"\x1b",
    b"\xc3\xa9",
    b"\xe2\x80\xae",
    // A Mac's file systems take only UTF-8.
    #[cfg(target_os = "linux")]
    b"\xff",
];
const FOLDERS: &[&str] =
    &["ws", "ws/a", "ws/a/b", "ws/node_modules", "ws/.git/hooks", "out", "out/c"];
const NAMES: &[&str] =
    &["f", "x.db", "y1.c", ".env", ".env.example", "k.pem", ".mcp.json", "a\"b)\\"];
const GLOBS: &[&str] =
    &["*.db", "a/**", "a/**/f", "**/b/*", "*/{f,x.*}", "[x-y]?.c", "[!f]", "*\"*"];

fn config(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    }
}

fn add(settings: &mut Settings, kind: usize, path: &Path) {
    let Settings { read, write, deny, hide, read_only, .. } = settings;
    [read, write, deny, hide, read_only][kind].push(path.into());
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn the_profile_agrees_with_explain_on_a_mac(
        rules in prop::collection::vec((0..5usize, any::<Index>()), 0..7),
        mode in select(MODES),
        base in select(&[SeatbeltBase::Deny, SeatbeltBase::Allow][..]),
    ) {
        let mac = Mac::new();
        let paths: Vec<_> = mac.paths().filter(|(_, kind)| *kind != Kind::Link).map(|(path, _)| path).collect();
        let mut settings = Settings { mode: Some(mode), seatbelt_base: Some(base), ..Settings::default() };
        rules.iter().for_each(|(kind, place)| add(&mut settings, *kind, place.get::<&Path>(&paths)));
        let policy = mac.resolve(settings);
        prop_assume!(policy.is_some());
        let policy = policy.unwrap();
        let profile = Profile::parse(&text(&policy));
        // The root folder is listed for the loader.
        for path in &paths[1..] {
            for (access, operation) in OPERATIONS {
                let decision = policy.decide_file(&mac, access, path).1;
                prop_assert_eq!(profile.allows_at(operation, path), decision.allowed, "{} {:?}: {:?}", operation, path, decision);
            }
            if !policy.decide_file(&mac, Access::Remove, path).1.allowed {
                prop_assert!(!profile.allows_at("file-write-unlink", path), "{:?} can be moved", path);
            }
        }
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn the_profile_agrees_with_explain_on_surveyed_trees_with_any_name(
        pieces in prop::collection::vec(select(PIECES), 1..5),
        files in prop::collection::btree_set((select(FOLDERS), select(NAMES)), 4..16),
        rules in prop::collection::vec((0..3usize, any::<Index>()), 0..4),
        mode in select(MODES),
        glob in prop::option::of(select(GLOBS)),
    ) {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        let root = top.join(OsStr::from_bytes(&pieces.concat()));
        FOLDERS.iter().for_each(|folder| fs::create_dir_all(root.join(folder)).unwrap());
        let files: Vec<_> = files.iter().map(|(folder, name)| root.join(folder).join(name)).collect();
        files.iter().for_each(|file| fs::write(file, "content").unwrap());
        let places: Vec<_> = FOLDERS[1..].iter().map(|folder| root.join(folder)).chain(files.clone()).collect();
        let sandbox = Sandbox::new().workspace(root.join("ws")).state_folder(top.join("state")).mode(mode);
        let sandbox = sandbox.with(|settings| {
            rules.iter().for_each(|(kind, place)| add(settings, *kind, place.get::<PathBuf>(&places)));
        });
        // A glob is text, so it can't start in a folder whose name isn't.
        if let Some(glob) = glob.filter(|glob| root.to_str().is_some() || !glob.contains('/')) {
            fs::write(root.join("ws/stockade.toml"), format!("files.deny = ['{glob}']")).unwrap();
        }

        let (config, policy, found) = surveyed(crate::config::Config::load(&sandbox).unwrap().for_macos()).unwrap();
        let text = profile(&policy, &ProfileContext::default());
        prop_assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n' || letter == '\u{202e}'), "{:?}", text);
        let profile = Profile::parse(&text);
        let unmade = FOLDERS[..3].iter().flat_map(|folder| ["new", "new.db", "x2.c"].map(|name| root.join(folder).join(name)));
        for path in files.iter().cloned().chain(unmade).chain([top.join("a/ws/f")]) {
            for (access, operation) in OPERATIONS {
                let decision = decide_file(&config.host, &policy, found.as_ref(), access, &path);
                // What the guard refuses by its name is no rule of the policy's table.
                let is_guarded = access == Access::Write && found.as_ref().is_some_and(|found| found.would_protect(&path).is_some());
                let allowed = profile.allows_at(operation, &path);
                prop_assert!(allowed == decision.allowed || is_guarded, "{} {:?}: {:?}\n{}", operation, path, decision, text);
            }
            let is_hidden = path.exists() && !profile.allows_at("file-read-data", &path);
            let moves = path.ancestors().find(|above| is_hidden && profile.allows_at("file-write-unlink", above));
            prop_assert_eq!(moves, None, "{:?} can be moved into view", path);
        }
    }
}
