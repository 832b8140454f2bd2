//! Random trees and random operations. `SEEDS=5000` runs more of them, from `FIRST_SEED`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use stockade_history::{Error, Recording, Target, Watching};
use stockade_jail::Operation;

use crate::fixture::{FORKS, Project, contents, finish};

const BROKER: Watching<'_> = Watching::Broker { is_background: false, describe_call: |_| None };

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

    /// Makes one change, through the recording as a broker would if there is one.
    fn operate(&mut self, root: &Path, by: Option<&Recording>) -> io::Result<()> {
        let (path, other) = (&self.path(root), &self.path(root));
        let bytes = vec![self.below(256) as u8; [0, 1, 1, 100, 70_000][self.below(5)]];
        let call = |path: &Path,
                    operation: Operation<'_>,
                    make: &mut dyn FnMut() -> io::Result<()>| match by {
            Some(recording) => recording.record(path, operation, make),
            None => make(),
        };
        let open = |options: &mut fs::OpenOptions, truncates| {
            let operation =
                if path.exists() { Operation::Open { truncates } } else { Operation::OpenNew };
            let (options, mut file) = (options.write(true).truncate(truncates), None);
            call(path, operation, &mut || options.open(path).map(|it| file = Some(it)))?;
            io::Result::Ok(file.unwrap())
        };
        let remove = |path: &Path| {
            call(path, Operation::Replace, &mut || {
                fs::remove_file(path).or_else(|_| fs::remove_dir(path))
            })
        };
        match self.below(13) {
            0 | 1 => call(path, Operation::Create, &mut || fs::create_dir(path)),
            2 => call(other, Operation::Rename(path), &mut || fs::rename(path, other)),
            3 if path.is_dir() && !path.is_symlink() => {
                contents(path).keys().rev().try_for_each(|name| remove(&path.join(name)))?;
                remove(path)
            }
            3 => remove(path),
            4 => call(path, Operation::Create, &mut || symlink(other.file_name().unwrap(), path)),
            _ if path.is_symlink() => remove(path),
            5 => call(other, Operation::Link(path), &mut || fs::hard_link(path, other)),
            6 => {
                let modes =
                    if path.is_dir() { [0o700, 0o555, 0o1777] } else { [0o400, 0o755, 0o1711] };
                let mode = Permissions::from_mode(modes[self.below(3)]);
                call(path, Operation::Attributes, &mut || fs::set_permissions(path, mode.clone()))
            }
            7 => open(File::options().append(true), false)?.write_all(&bytes),
            8 => {
                let (old, mut file) = (path.metadata()?, open(&mut File::options(), false)?);
                file.write_all(&vec![self.below(256) as u8; old.len() as usize])?;
                file.set_modified(old.modified()?)
            }
            9 => call(other, Operation::Exchange(path), &mut || {
                let (from, flags) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
                Ok(rustix::fs::renameat_with(from, path, from, other, flags)?)
            }),
            _ => open(File::options().create(true), true)?.write_all(&bytes),
        }
    }

    fn scramble(&mut self, root: &Path, most: usize, by: Option<&Recording>) {
        (0..=self.below(most)).for_each(|_| drop(self.operate(root, by)));
    }
}

fn seeds() -> impl Iterator<Item = (u64, Project, Random)> {
    let count = std::env::var("SEEDS").map_or(60, |count| count.parse().unwrap());
    (std::env::var("FIRST_SEED").map_or(0, |seed| seed.parse().unwrap())..count).map(|seed| {
        let (project, mut random) = (Project::new(""), Random(seed));
        random.scramble(&project.root, 80, None);
        (seed, project, random)
    })
}

#[track_caller]
fn assert_same(root: &Path, expected: &BTreeMap<PathBuf, (u32, Vec<u8>)>, seed: u64) {
    let found = contents(root);
    let differing = BTreeSet::from_iter(
        found.keys().chain(expected.keys()).filter(|it| found.get(*it) != expected.get(*it)),
    );
    assert!(differing.is_empty(), "seed {seed}: {differing:?}");
}

fn inodes(root: &Path) -> BTreeMap<PathBuf, u64> {
    let inode = |name: &Path| root.join(name).symlink_metadata().unwrap().ino();
    contents(root).into_keys().map(|name| (name.clone(), inode(&name))).collect()
}

/// The sets of names that are one file.
fn links(root: &Path) -> BTreeSet<Vec<PathBuf>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    inodes(root).into_iter().for_each(|(name, inode)| files.entry(inode).or_default().push(name));
    files.into_values().filter(|names| names.len() > 1).collect()
}

#[test]
fn random_changes_are_listed_exactly_and_undone_in_turn() {
    for (seed, project, mut random) in seeds() {
        let (root, is_brokered, mut kept) = (&project.root, seed % 3 > 0, Vec::new());
        let first = (contents(root), links(root));
        project.history.checkpoint("start").unwrap();
        for _ in 0..5 {
            let (before, numbers) = (contents(root), inodes(root));
            let recording = if is_brokered { project.begin_with(BROKER) } else { project.begin() };
            for _ in 0..=random.below(3) {
                let most = [2, 30][random.below(2)];
                random.scramble(root, most, is_brokered.then_some(&recording));
                drop(
                    recording
                        .recorder()
                        .filter(|_| random.below(2) == 0)
                        .map(|it| it.mark_call(false)),
                );
            }
            let (summary, after) = (finish(recording), contents(root));
            let paths = before.keys().chain(after.keys());
            let differing =
                BTreeSet::from_iter(paths.filter(|it| before.get(*it) != after.get(*it)));
            let mut listed = BTreeSet::from_iter(summary.changes.iter().map(|it| &it.path));
            // One that another file with the same bytes has been moved or linked to may be listed.
            let now = inodes(root);
            listed.retain(|path| differing.contains(path) || numbers.get(*path) == now.get(*path));
            assert_eq!(differing, listed, "seed {seed}");
            if !differing.is_empty() {
                kept.push((project.ids().remove(0), before, after));
            }
        }
        if seed % 2 == 0 {
            let undone = project.apply(project.plan(Target::Since("start"), false, false));
            undone.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            assert_same(root, &first.0, seed);
            assert!(!is_brokered || links(root) == first.1, "seed {seed}");
            continue;
        }
        for (id, before, after) in kept.iter().rev() {
            for (id, expected) in [(Some(&**id), before), (None, after), (None, before)] {
                project.undo(id, false).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
                assert_same(root, expected, seed);
            }
        }
    }
}

/// Two runs and the host take turns, each in a folder of its own.
#[test]
fn overlapping_runs_and_the_host_each_keep_their_own_changes() {
    for (seed, project, mut random) in seeds() {
        let folders = ["one", "two", "host"].map(|name| project.root.join(name));
        for folder in &folders {
            fs::create_dir(folder).unwrap();
            random.scramble(folder, 40, None);
        }
        let mut expected = folders.each_ref().map(|folder| contents(folder));
        let runs = [project.begin_with(BROKER), project.begin_with(BROKER)];
        for _ in 0..20 {
            let who = random.below(3);
            random.scramble(&folders[who], 4, runs.get(who));
        }
        let before = std::mem::replace(&mut expected, folders.each_ref().map(|it| contents(it)));
        let summaries = runs.map(finish);
        for who in [[0, 1], [1, 0]][random.below(2)] {
            let own = |path: &Path| project.root.join(path).starts_with(&folders[who]);
            assert!(summaries[who].changes.iter().all(|it| own(&it.path)), "seed {seed}");
            if !summaries[who].changes.is_empty() {
                let undone = project.undo(Some(["R01", "R02"][who]), false);
                undone.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            }
            expected[who] = before[who].clone();
            assert!(folders.each_ref().map(|it| contents(it)) == expected, "seed {seed}");
        }
    }
}

/// The host changes the run's own paths, during it and after it.
#[test]
fn no_undo_loses_what_the_host_wrote_to_the_same_paths() {
    for (seed, project, mut random) in seeds() {
        let (root, recording) = (&project.root, project.begin_with(BROKER));
        let mut hosts = BTreeSet::new();
        let mut edit = |random: &mut Random| {
            let (path, text) = (random.path(root), format!("host {}", hosts.len()).into_bytes());
            if !path.is_symlink() && fs::write(path, &text).is_ok() {
                hosts.insert(text);
            }
        };
        let (marker, no_forks) = (root.join("marker"), FORKS.read());
        recording.record(&marker, Operation::Create, || fs::write(&marker, "")).unwrap();
        random.scramble(root, 30, Some(&recording));
        (0..3).for_each(|_| edit(&mut random));
        finish(recording);
        (0..3).for_each(|_| edit(&mut random));
        drop(no_forks);
        let edited = contents(root);
        let texts = || BTreeSet::from_iter(contents(root).into_values().map(|it| it.1));
        let theirs = &hosts & &texts();
        match project.undo(None, false) {
            Err(Error::Conflicts(_) | Error::Incomplete(_)) => {
                assert!(contents(root) == edited, "seed {seed}")
            }
            undone => {
                undone.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
                assert!(texts().is_superset(&theirs), "seed {seed}");
                continue;
            }
        }
        let force = seed % 2 == 0;
        let undone = project.apply(project.plan(Target::Latest, force, true));
        undone.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(!marker.exists() && (force || texts().is_superset(&theirs)), "seed {seed}");
        project.undo(None, false).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(contents(root) == edited, "seed {seed}");
    }
}
