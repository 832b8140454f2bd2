//! Random trees and random operations. `SEEDS=5000` runs more of them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::fixture::{Project, contents, finish};

/// Few, so that operations collide.
/// A Mac's file systems take only UTF-8.
const ODD: &[u8] = if cfg!(target_os = "macos") { "\u{df}".as_bytes() } else { b"\xff\xfe" };
const NAMES: &[&[u8]] = &[b"a", b"a.b", b"a0", b"b", b"sp ace", b"new\nline", ODD, b"-rf"];

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % bound
    }

    /// A path with no symlink above it, which may or may not exist.
    fn path(&mut self, root: &Path) -> PathBuf {
        let mut path = root.to_owned();
        loop {
            path.push(OsStr::from_bytes(NAMES[self.below(NAMES.len())]));
            if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) || self.below(4) == 0 {
                return path;
            }
        }
    }

    fn operate(&mut self, root: &Path) -> io::Result<()> {
        let (path, other) = (self.path(root), self.path(root));
        let bytes = vec![self.below(256) as u8; [0, 1, 1, 100, 70_000][self.below(5)]];
        match self.below(12) {
            0 | 1 => fs::create_dir(path),
            2 => fs::rename(path, other),
            3 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(path)),
            4 => symlink(other.file_name().unwrap(), path),
            5 => fs::hard_link(path, other),
            _ if path.is_symlink() => fs::remove_file(path),
            6 => {
                let modes =
                    if path.is_dir() { [0o700, 0o555, 0o1777] } else { [0o400, 0o755, 0o4711] };
                fs::set_permissions(path, Permissions::from_mode(modes[self.below(3)]))
            }
            7 => File::options().append(true).open(path)?.write_all(&bytes),
            8 => {
                let (old, mut file) = (path.metadata()?, File::options().write(true).open(path)?);
                file.write_all(&vec![self.below(256) as u8; old.len() as usize])?;
                file.set_modified(old.modified()?)
            }
            _ => fs::write(path, bytes),
        }
    }

    fn scramble(&mut self, root: &Path, most: usize) {
        (0..=self.below(most)).for_each(|_| drop(self.operate(root)));
    }
}

#[test]
fn random_changes_are_listed_exactly_and_undone_in_turn() {
    for seed in 0..std::env::var("SEEDS").map_or(60, |count| count.parse().unwrap()) {
        let (project, mut random) = (Project::new("", seed % 2 == 0), Random(seed));
        let (root, mut kept) = (&project.root, Vec::new());
        random.scramble(root, 80);
        for _ in 0..5 {
            let (before, recording) = (contents(root), project.begin());
            let most = [2, 30][random.below(2)];
            random.scramble(root, most);
            let (summary, after) = (finish(recording), contents(root));
            let paths = before.keys().chain(after.keys());
            let differing: BTreeSet<_> =
                paths.filter(|it| before.get(*it) != after.get(*it)).collect();
            assert_eq!(
                differing,
                summary.changes.iter().map(|it| &it.path).collect(),
                "seed {seed}"
            );
            if !differing.is_empty() {
                kept.push((project.ids().remove(0), before, after));
            }
        }
        for (id, before, after) in kept.iter().rev() {
            for (id, expected) in [(Some(&**id), before), (None, after), (None, before)] {
                project.undo(id, false).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
                assert!(contents(root) == *expected, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_forced_undo_after_random_edits_restores_the_run_and_loses_nothing() {
    for seed in 0..std::env::var("SEEDS").map_or(60, |count| count.parse().unwrap()) {
        let (project, mut random) = (Project::new("", seed % 2 == 0), Random(seed));
        let root = &project.root;
        random.scramble(root, 80);
        let (before, recording) = (contents(root), project.begin());
        random.scramble(root, 30);
        project.sh(": > marker");
        let summary = finish(recording);
        random.scramble(root, 30);
        let edited = contents(root);
        project.undo(None, true).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let undone = contents(root);
        for path in summary.changes.iter().map(|change| &change.path) {
            assert!(undone.get(path) == before.get(path), "seed {seed}: {path:?}");
        }
        project.undo(None, false).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(contents(root) == edited, "seed {seed}");
    }
}
