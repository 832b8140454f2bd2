//! What git wrote is read as git reads it, and no damage to it causes a panic or a false answer.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index as Place, select};
use proptest::test_runner::{RngSeed, TestRunner};

use super::{HashKind, Index, Objects, Oid, from_hex, refs, tips};
use crate::git::Repository;

/// Similar files, so that the pack has deltas and version 4 of the index has shared prefixes.
const HISTORY: &str = "
    mkdir -p src/deep
    for round in 1 2 3; do
        for name in .env src/a src/ab src/deep/é; do { seq 40; echo $name $round; } > $name; done
        git add -A; git commit -qm $round; git branch b/$round; git tag -am tag t$round
    done";

/// Enough is deleted in a row for the bitmap to have a run.
const SPLIT: &str = "
    mkdir many; (cd many; touch $(seq 150)); git add -A; git commit -qm many
    git config splitIndex.maxPercentChange 100; git update-index --split-index
    echo new | tee new src/ab; git add -A; git rm -qr --cached .env many";

/// Where to write which bytes, and where to cut the file off.
type Damage = (Vec<(Place, Vec<u8>)>, Option<Place>);

struct Sample(tempfile::TempDir);

impl Sample {
    fn new(format: &str, script: &str) -> Self {
        let sample = Self(tempfile::tempdir().unwrap());
        sample.sh(&format!("git init -q --object-format={format}; {HISTORY}; {script}"));
        sample
    }

    fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.0).env_clear().env("PATH", "/usr/bin:/bin");
        // Fixed ids, so that a seed always damages the same bytes.
        for role in ["AUTHOR", "COMMITTER"] {
            let parts = [("NAME", "T"), ("EMAIL", "t@example.invalid"), ("DATE", "@1 +0000")];
            shell.envs(parts.map(|(part, value)| (format!("GIT_{role}_{part}"), value)));
        }
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn ids(&self, script: &str) -> Vec<Oid> {
        self.sh(script).lines().map(|line| from_hex(line.as_bytes()).unwrap()).collect()
    }

    fn git_folder(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(".git")
    }

    /// Calls `check` with one of the files that a pattern names damaged, many times over.
    fn damage(&self, pattern: &str, cases: u32, check: impl Fn()) {
        let listed = self.sh(&format!("chmod u+w {pattern}; ls {pattern}"));
        let files: Vec<_> = listed.lines().map(|name| self.0.path().join(name)).collect();
        let bytes =
            prop_oneof![vec(any::<u8>(), 1..3), vec(select(&[0, 0x7f, 0x80, 0xff][..]), 1..12)];
        let damage =
            (vec((any::<Place>(), bytes), 1..4), proptest::option::weighted(0.2, any::<Place>()));
        let config = ProptestConfig {
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::with_cases(cases)
        };
        let outcome = TestRunner::new(config).run(&(select(files), damage), |(file, damage)| {
            let _restore = Damaged::new(&file, &damage);
            check();
            Ok(())
        });
        outcome.unwrap();
    }
}

/// Restores the file when dropped.
struct Damaged<'a>(&'a Path, Vec<u8>);

impl<'a> Damaged<'a> {
    fn new(file: &'a Path, (writes, cut): &Damage) -> Self {
        let whole = fs::read(file).unwrap();
        let mut bytes = whole.clone();
        for (place, written) in writes {
            let rest = &mut bytes[place.index(whole.len())..];
            rest.iter_mut().zip(written).for_each(|(old, new)| *old = *new);
        }
        bytes.truncate(cut.map_or(whole.len(), |cut| cut.index(whole.len())));
        replace(file, &bytes);
        Self(file, whole)
    }
}

impl Drop for Damaged<'_> {
    fn drop(&mut self) {
        replace(self.0, &self.1);
    }
}

/// ext4 flushes a file that is truncated and written again, but not a new one.
fn replace(file: &Path, bytes: &[u8]) {
    fs::remove_file(file).and_then(|()| fs::write(file, bytes)).unwrap();
}

#[test]
fn index_lists_what_git_lists_and_survives_damage() {
    for (format, hash, script) in [
        ("sha1", HashKind::Sha1, "touch new; git add -N new"),
        ("sha256", HashKind::Sha256, "git update-index --index-version 4"),
        ("sha1", HashKind::Sha1, SPLIT),
    ] {
        let sample = Sample::new(format, script);
        let names = sample.sh("{ git ls-files -z; git ls-tree -rz --name-only HEAD; } | sort -zu");
        let ids = sample.ids("git ls-files -s | cut -d' ' -f2");
        let read = || {
            let index = Index::read(&sample.git_folder(), hash, true)?;
            let get = |name: &str| index.get(name.as_bytes()).map(Vec::from);
            Some((index.has_below(b"src"), names.split_terminator('\0').filter_map(get).collect()))
        };
        assert_eq!(read(), Some((true, ids)), "{script}");
        sample.damage(".git/*index*", 300, || {
            assert!(read().iter().flat_map(|(_, ids)| ids).all(|id| id.len() == hash.width()));
        });
    }
}

#[test]
fn index_whose_name_has_two_lengths_is_not_read() {
    for version in [2, 4] {
        let sample = Sample::new("sha1", &format!("git update-index --index-version {version}"));
        let file = sample.git_folder().join("index");
        let mut bytes = fs::read(&file).unwrap();
        for length in 3..=5 {
            // The flags of the first entry, which is `.env`.
            bytes[73] = length;
            replace(&file, &bytes);
            assert_eq!(
                Index::read(&sample.git_folder(), HashKind::Sha1, true).is_some(),
                length == 4
            );
        }
    }
}

#[test]
fn object_is_read_whole_or_not_at_all() {
    for (format, hash, script, files) in [
        ("sha1", HashKind::Sha1, "git repack -adq", ".git/objects/pack/*.[ip]*"),
        (
            "sha256",
            HashKind::Sha256,
            "git -c repack.useDeltaBaseOffset=0 repack -adq",
            ".git/objects/pack/*.[ip]*",
        ),
        ("sha1", HashKind::Sha1, ":", ".git/objects/??/*"),
    ] {
        let sample = Sample::new(format, script);
        let ids = sample.ids("git cat-file --batch-all-objects --batch-check='%(objectname)'");
        let read = || {
            let mut objects = Objects::new(&sample.git_folder(), hash);
            ids.iter().map(|id| objects.read(id)).collect::<Vec<_>>()
        };
        let whole = read();
        let listing =
            whole.iter().flatten().map(|(kind, bytes)| format!("{kind} {}\n", bytes.len()));
        let by_git = "git cat-file --batch-all-objects --batch-check='%(objecttype) %(objectsize)'";
        assert_eq!(listing.collect::<String>(), sample.sh(by_git), "{script}");
        sample.damage(files, 60, || {
            assert!(read().iter().zip(&whole).all(|(now, was)| now.is_none() || now == was));
        });
    }
}

#[test]
fn refs_are_those_that_git_shows_and_survive_damage() {
    let sample = Sample::new("sha1", "git pack-refs --all; git branch loose b/1");
    let repository = Repository::of(sample.git_folder().parent().unwrap()).unwrap();
    let mut found = tips(&repository.common);
    found.sort();
    assert_eq!(found, sample.ids("git show-ref -s | sort -u"));
    assert_eq!(
        refs::head(&repository.git_folder, &repository.common),
        sample.ids("git rev-parse HEAD").pop()
    );
    sample.damage(".git/HEAD .git/packed-refs .git/refs/heads/loose", 500, || {
        let ids = tips(&repository.common)
            .into_iter()
            .chain(refs::head(&repository.git_folder, &repository.common));
        assert!(ids.into_iter().all(|id| matches!(id.len(), 20 | 32)));
    });
}

#[test]
fn head_names_no_file_outside_the_refs() {
    let sample = Sample::new("sha1", "git rev-parse HEAD > outside");
    let repository = Repository::of(sample.git_folder().parent().unwrap()).unwrap();
    for name in ["$(pwd -P)/outside", "../outside", "refs/../../outside"] {
        sample.sh(&format!("echo \"ref: {name}\" > .git/HEAD"));
        assert_eq!(refs::head(&repository.git_folder, &repository.common), None, "{name}");
    }
}

#[test]
fn an_index_with_no_room_for_its_checksum_is_not_rewritten() {
    let whole = [&b"DIRC\0\0\0\x02\0\0\0\x01"[..], &[1; 60], b"\0\x01a\0", &[1; 20]].concat();
    let is_rewritten = |length: usize| {
        let (index, _) = Index::parse(whole[..length].into(), 20, false).unwrap();
        index.restated(length, HashKind::Sha1, |_, _| Some([7; 10])).is_some()
    };
    assert!(is_rewritten(whole.len()) && !is_rewritten(whole.len() - 1));
}
