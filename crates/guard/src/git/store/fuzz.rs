//! Targets for `fuzz/run`. Each panics if a parser breaks a promise.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::pack::{self, Pack};
use super::reftable::{RefValue, crc32, records};
use super::{CommitGraph, HashKind, Index, MAX_OBJECT, Objects, head, tips, to_hex};
use crate::git::sequencer::{MARKER, sanitized};

/// Stands between the files of one input.
const NEXT_FILE: &[u8] = b"<next>";

fn halves(input: &[u8]) -> (&[u8], &[u8]) {
    let at = input.windows(NEXT_FILE.len()).position(|window| window == NEXT_FILE);
    at.map_or((input, &[]), |at| (&input[..at], &input[at + NEXT_FILE.len()..]))
}

fn git_folder() -> PathBuf {
    env::temp_dir().join(format!("stockade-fuzz-{}", std::process::id()))
}

/// A file in the git folder, until it is dropped.
struct Written(PathBuf);

impl Written {
    fn new(name: &str, bytes: &[u8]) -> Self {
        let path = git_folder().join(name);
        let again = |_| fs::create_dir_all(path.with_file_name("")).and(fs::write(&path, bytes));
        fs::write(&path, bytes).or_else(again).expect("the temp folder is writable");
        Self(path)
    }

    fn object(id: &[u8], bytes: &[u8]) -> Self {
        let name = to_hex(id);
        Self::new(&format!("objects/{}/{}", &name[..2], &name[2..]), bytes)
    }
}

impl Drop for Written {
    fn drop(&mut self) {
        fs::remove_file(&self.0).expect("it was written");
    }
}

/// An index, and the shared one that it may name. With other `stat` fields, it has the same entries.
pub fn index(input: &[u8]) {
    let (own, shared) = halves(input);
    for hash in [HashKind::Sha1, HashKind::Sha256] {
        let parse = |bytes: &[u8]| Index::parse(bytes.into(), hash.width(), false);
        let Some((mut index, link)) = parse(own) else { continue };
        if let Some(id) = link.as_ref().and_then(|link| link.get(..hash.width())) {
            let shared_name = format!("sharedindex.{}", to_hex(id));
            let _files = [Written::new("index", own), Written::new(&shared_name, shared)];
            let Some(joined) = Index::read(&git_folder(), hash, true) else { continue };
            index = joined;
        }
        let entries = index.entries(&|_, _| true);
        for entry in &entries {
            assert!(index.get(&entry.path).is_none_or(|id| id.len() == hash.width()));
            assert!(index.covers(&entry.path));
        }
        index.has_below(b"src");
        if let Some(written) = index.restated(own.len(), hash, |_, _| Some([7; 10])) {
            let listed = |bytes| parse(bytes).map(|(index, _)| index.entries(&|_, _| true));
            assert!(listed(&written) == listed(own), "it was written with other entries");
        }
    }
}

/// A pack's index and its data. A checksum guards what is deflated, so also a base and its delta.
pub fn pack(input: &[u8]) {
    let (first, second) = halves(input);
    let budget = &mut (1 << 20);
    let made = pack::apply(first, second, budget);
    assert!(made.is_none_or(|made| made.len() + *budget <= 1 << 20));
    let Some(ids) = first.get(pack::IDS as usize..) else { return };
    let files = [Written::new("a.idx", first), Written::new("a.pack", second)];
    let pack = Pack::open(&files[0].0).expect("it was written");
    for id in ids.chunks_exact(20).take(6) {
        assert!(pack.ids_from(id).take(4).all(|found| found.len() == id.len()));
        assert!(pack.read(id, budget).is_none_or(|(_, bytes)| bytes.len() <= MAX_OBJECT));
    }
}

/// The file of a loose object, and the content of a tree or a commit under its true id.
pub fn object(input: &[u8]) {
    let hash = HashKind::Sha1;
    let id = hash.of("blob", b"seed\n");
    let _file = Written::object(&id, input);
    let read = Objects::new(&git_folder(), hash).read(&id);
    assert!(read.is_none_or(|read| read == ("blob", b"seed\n".into())));

    let kind = if input.first().is_some_and(u8::is_ascii_digit) { "tree" } else { "commit" };
    let id = hash.of(kind, input);
    let whole = [format!("{kind} {}\0", input.len()).as_bytes(), input].concat();
    let _file = Written::object(&id, &miniz_oxide::deflate::compress_to_vec_zlib(&whole, 0));
    let mut history = CommitGraph::new(&git_folder());
    history.add([id.clone()]);
    if kind == "tree" {
        assert!(history.children(&id).iter().flatten().all(|child| child.id.len() == id.len()));
    } else {
        assert!(!history.has(Path::new("a"), |_, _| true), "no tree is stored");
    }
}

/// `HEAD`, and a branch's file that is `packed-refs` and a list of commits too.
pub fn refs(input: &[u8]) {
    let (first, second) = halves(input);
    let _files = [
        ("HEAD", first),
        ("packed-refs", second),
        ("refs/heads/a", second),
        ("sequencer/todo", second),
    ]
    .map(|(name, bytes)| Written::new(name, bytes));
    let folder = git_folder();
    let ids = tips(&folder).into_iter().chain(head(&folder, &folder));
    assert!(ids.into_iter().all(|id| matches!(id.len(), 20 | 32)));
}

/// A table's refs come in order, with whole names and ids. Its footer is given a true checksum.
pub fn reftable(input: &[u8]) {
    let (header, mut table) = (if input.get(4) == Some(&1) { 24 } else { 28 }, input.to_vec());
    let Some(start) = table.len().checked_sub(header + 44) else { return };
    table.copy_within(..header, start);
    let (footer, checksum) = table[start..].split_at_mut(header + 40);
    checksum.copy_from_slice(&crc32(footer).to_be_bytes());
    let found = records(&table).unwrap_or_default();
    assert!(found.iter().map(|it| &it.name).filter(|it| *it != b"logs/refs/stash").is_sorted());
    for record in found {
        assert!(!record.name.contains(&0));
        assert!(!matches!(record.value, RefValue::Id(id) if !matches!(id.len(), 20 | 32)));
    }
}

/// Each line of a rebase's list that git would run first asks whether it is confined, and only once.
pub fn todo(input: &[u8]) {
    for name in ["strategy", "strategy_opts", "apply-opt", "opts"] {
        assert!(sanitized(Path::new(name), input, b"").is_none_or(|kept| kept == input));
    }
    let sanitize = |list| sanitized(Path::new("git-rebase-todo"), list, b"").expect("it is a list");
    let kept = sanitize(input);
    assert_eq!(sanitize(&kept), kept);
    for line in String::from_utf8_lossy(&kept).split('\n') {
        let is_run =
            matches!(line.split([' ', '\t', '\r']).find(|it| !it.is_empty()), Some("x" | "exec"));
        assert!(!is_run || line.starts_with(&format!("exec test -n \"${MARKER}\" || exit 0; ")));
    }
}
