//! Git's index and refs. A checkout on the host would put whatever they record in place, so they
//! may record at a protected path only what could be written there.

use std::collections::HashSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use stockade_fs::{Content, as_path};
use stockade_jail::{Source, Write};

use super::JudgeState;
use super::source::read_source;
use crate::caller;
use crate::git::copied_index::stat_fields;
use crate::git::store::{self, GITLINK, HashKind, Index, Oid, RefValue, TREE, from_hex, to_hex};
use crate::protected::{Class, GitPart, Protected};
use crate::state::Fact;

/// No index is larger.
pub(super) const MAX_BYTES: u64 = 512 << 20;

/// Git puts this where older versions of itself look for branches.
const REFTABLE_NOTE: &[u8] = b"this repository uses the reftable format\n";

/// The id of the loose object that git is putting in place.
pub(super) fn new_object(path: &Path, from: &Path) -> Option<Oid> {
    from.file_name().filter(|name| name.as_bytes().starts_with(b"tmp_obj_"))?;
    from_hex(&[path.parent()?.file_name()?.as_bytes(), path.file_name()?.as_bytes()].concat())
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

/// Git stages no such name, but checks one out wherever it leads.
fn is_malformed(name: &[u8], mode: u32) -> bool {
    let name = name.strip_suffix(b"/").filter(|_| mode == TREE).unwrap_or(name);
    let mut parts = name.split(|&byte| byte == b'/');
    parts.any(|it| matches!(it, b"" | b"." | b"..") || it.eq_ignore_ascii_case(b".git"))
}

/// Each id that a file of refs names and `earlier` doesn't, with the name of its ref. `None` if git
/// might read it otherwise.
fn named(rest: &Path, text: &[u8], earlier: &[u8]) -> Option<Vec<(Vec<u8>, Oid)>> {
    let (own, known) = (rest.as_os_str().as_bytes(), HashSet::<_>::from_iter(lines(earlier)));
    if own.ends_with(b".ref") && rest.starts_with("reftable") {
        let ids = store::reftable_records(text)?.into_iter().map(|record| match record.value {
            RefValue::Id(id) => Some(Some((record.name, id))),
            RefValue::Symbolic(name) => store::is_ref_name(&name).then_some(None),
            RefValue::Deleted => Some(None),
        });
        return Some(ids.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect());
    }
    let mut ids = Vec::new();
    for line in lines(text).filter(|line| !known.contains(line) && text != REFTABLE_NOTE) {
        let mut words = line.split(|&byte| byte == b' ');
        let (name, id) = match own {
            b"reftable/tables.list" if line.ends_with(b".ref") && !line.contains(&b'/') => continue,
            b"packed-refs" if line.starts_with(b"#") => continue,
            b"packed-refs" if line.starts_with(b"^") => (own, &line[1..]),
            b"packed-refs" => words.next().zip(words.next()).map(|(id, name)| (name, id))?,
            _ if own == store::STASH_LIST.as_bytes() => (own, words.nth(1)?),
            _ if line.strip_prefix(b"ref: ").is_some_and(store::is_ref_name) => continue,
            _ => (own, line.trim_ascii()),
        };
        ids.push((name.into(), from_hex(id)?));
    }
    Some(ids)
}

impl JudgeState {
    /// Remembers each commit that the command writes, in any repository, since it may push it.
    pub(super) fn note_authored(
        &mut self,
        write: &Write<'_>,
        source: &Source<'_>,
    ) -> io::Result<()> {
        let Some(id) = new_object(write.path, source.path) else { return Ok(()) };
        let Ok((start, _)) = read_source(source, 512) else { return Ok(()) };
        let header = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&start.bytes, 16);
        let header = header.unwrap_or_else(|partial| partial.output);
        if header.starts_with(b"commit ") && !caller::is_receiving_objects(write.thread) {
            self.log.provenance.add(Fact::Authored(&id))?;
            self.remotes.authored.insert(id);
        }
        Ok(())
    }

    /// Checks the new `bytes` of a ref, a list of commits to apply, or a shared index.
    pub(super) fn admit_records(
        &mut self,
        path: &Path,
        (folder, part): (&Path, GitPart),
        bytes: &[u8],
        earlier: &[u8],
    ) -> io::Result<()> {
        let (common, rest) = (Protected::common(folder), path.strip_prefix(folder).unwrap_or(path));
        let ids = match part {
            // Its name is its checksum, so an index that has been judged with it stays as it is.
            GitPart::SharedIndex => {
                let hash = HashKind::used_in(&common);
                let sum = hash.digest(&[], &bytes[..bytes.len().saturating_sub(hash.width())]);
                path.extension().is_some_and(|it| *it == *to_hex(&sum)).then(Vec::new)
            }
            GitPart::Instructions if store::LISTS.iter().any(|list| rest == Path::new(list)) => {
                let objects = &mut self.known(&common).history.objects;
                let words = lines(bytes).map(store::without_subject).flat_map(store::words);
                let ids = words.flat_map(|word| objects.starting_with(word));
                Some(ids.map(|id| (Vec::new(), id)).collect())
            }
            GitPart::Instructions => Some(Vec::new()),
            _ => named(rest, bytes, earlier),
        };
        let ids = ids.ok_or_else(|| self.refuse(path, &Class::Git(folder.into(), part)))?;
        // What the ref has now is trusted, and stays so for this run after it has moved on.
        let before = lines(earlier).filter(|_| part == GitPart::Ref).filter_map(from_hex);
        self.known(&common).history.add(before.chain(store::head(folder, &common)));
        for (name, id) in ids.into_iter().filter(|(_, id)| id.iter().any(|&byte| byte != 0)) {
            let objects = &mut self.known(&common).history.objects;
            // With a blob or a tree, it could give any commit any content.
            if name.starts_with(b"refs/replace/")
                && objects.read(&id).is_none_or(|it| it.0 != "commit")
            {
                return Err(self.refuse(path, &Class::Git(folder.into(), part)));
            }
            if name == b"refs/stash" && self.remotes.authored.contains(&id) {
                self.admit_stash(&common, &id)?;
            }
            self.review(&common, &id).map_err(|error| self.refuse_record(path, error))?;
        }
        Ok(())
    }

    pub(super) fn admit_index(
        &mut self,
        path: &Path,
        folder: &Path,
        new: Content,
    ) -> io::Result<Content> {
        let (common, protected) = (Protected::common(folder), self.protected.clone());
        let (hash, length) = (HashKind::used_in(&common), new.bytes.len());
        let is_well_formed = |index: &Index| index.entries(&is_malformed).is_empty();
        let Some(index) = Index::of(new.bytes, folder, hash).filter(is_well_formed) else {
            return Err(self.refuse(path, &Class::Git(folder.into(), GitPart::Index)));
        };
        let trees = self.work_trees(&common);
        let tests = Vec::from_iter(trees.iter().map(|tree| protected.may_matter(tree)));
        let matters = |name: &[u8], mode| {
            matches!(mode, TREE | GITLINK) || tests.iter().any(|test| test(name))
        };
        let mut entries = index.entries(&matters);
        entries.retain(|entry| {
            matches!(entry.mode, TREE | GITLINK) || self.recorded_class(&trees, entry).is_some()
        });
        if !entries.is_empty() {
            let before = Index::read(folder, hash, true).map(|it| it.entries(&matters));
            let before = std::collections::BTreeSet::from_iter(before.into_iter().flatten());
            entries.retain(|entry| !before.contains(entry));
            self.review_staged(folder, entries).map_err(|error| self.refuse_record(path, error))?;
        }
        // Git has noted the inode and the times of the staged file, and would take the copy for an edit.
        let published = |name: &[u8], inode: u32| {
            let mut files = trees.iter().map(|tree| tree.join(as_path(name)));
            let file = files
                .find(|it| self.staging.inodes.get(it).is_some_and(|it| *it as u32 == inode))?;
            Some(stat_fields(&rustix::fs::lstat(file).ok()?))
        };
        let staged =
            HashSet::<_>::from_iter(self.staging.inodes.values().map(|&inode| inode as u32));
        let changed =
            |name: &[u8], inode| staged.contains(&inode).then(|| published(name, inode))?;
        let restated =
            (!staged.is_empty()).then(|| index.restated(length, hash, changed)).flatten();
        Ok(Content { bytes: restated.unwrap_or_else(|| index.into_file(length)), mode: new.mode })
    }
}
