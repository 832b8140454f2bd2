//! Recognises what git writes when it merges trusted versions of a protected file.

use std::collections::BTreeSet;
use std::path::Path;

use diffy::{ConflictStyle, MergeOptions};
use stockade_fs::Content;

use super::JudgeState;
use crate::git::Repository;
use crate::protected::{CONFIG, HOOKS, ProtectedPath};

/// A merge is looked for among so many versions of a file.
const MAX_VERSIONS: usize = 24;

/// A merged text. The error has conflict markers.
type MergeResult = Result<Vec<u8>, Vec<u8>>;

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

pub(super) fn is_conflicted(content: &Content) -> bool {
    lines(&content.bytes).any(|line| line.starts_with(b"<<<<<<< "))
}

/// The text with each conflict settled for our side, and for theirs.
fn sides(text: &[u8]) -> [Vec<u8>; 2] {
    let (mut sides, mut takes) = ([Vec::new(), Vec::new()], [true; 2]);
    for line in lines(text) {
        match line.first_chunk() {
            Some(b"<<<<<<<") => takes = [true, false],
            Some(b"|||||||") if takes != [true; 2] => takes = [false, false],
            Some(b"=======") if takes != [true; 2] => takes = [false, true],
            Some(b">>>>>>>") => takes = [true; 2],
            _ => (0..2).filter(|&side| takes[side]).for_each(|side| sides[side].extend(line)),
        }
    }
    sides
}

impl JudgeState {
    /// Whether it is what the file holds, merged with a change between two trusted versions.
    pub(super) fn is_merge(
        &mut self,
        common: &Path,
        file: (&Path, &Path),
        item: &ProtectedPath,
        merged: &Content,
    ) -> bool {
        let is_it = |it: &MergeResult| it.as_ref() == Ok(&merged.bytes);
        !merged.is_symlink() && self.find_merge(common, file, item, is_it).is_some()
    }

    /// If `written` shows the conflicts of such a merge: the same, made from trusted lines alone.
    /// Without the markers, the next `git add` would drop the other side's change unseen.
    pub(super) fn conflict_like(
        &mut self,
        path: &Path,
        item: &ProtectedPath,
        written: &Content,
    ) -> Option<Content> {
        let Repository { work_tree, common, .. } = Repository::of(&self.protected.work_tree)?;
        let relative = path.strip_prefix(work_tree).ok().filter(|_| self.is_reviewed(&common))?;
        let wanted = sides(&written.bytes);
        let is_it = |it: &MergeResult| it.as_ref().is_err_and(|text| sides(text) == wanted);
        let text = self.find_merge(&common, (path, relative), item, is_it)?.err()?;
        Some(self.read(path).ok()?.with_bytes(text))
    }

    fn find_merge(
        &mut self,
        common: &Path,
        (path, relative): (&Path, &Path),
        item: &ProtectedPath,
        wanted: impl Fn(&MergeResult) -> bool,
    ) -> Option<MergeResult> {
        let is_plain = ![HOOKS, CONFIG].contains(&&*item.rule);
        let ours = self.read(path).ok().filter(|it| is_plain && !it.is_symlink())?;
        let (history, mut ids) = (self.with_refs(common), BTreeSet::new());
        history.has(relative, |_, id| ids.insert(id.clone()) && ids.len() == MAX_VERSIONS);
        let versions =
            Vec::from_iter(ids.iter().filter_map(|id| Some(history.objects.read(id)?.1)));
        // Two sides that both add the file have no base.
        let bases = versions.iter().map(Vec::as_slice).chain([&[][..]]);
        let pairs = bases.flat_map(|base| versions.iter().map(move |theirs| (base, &theirs[..])));
        let mut options = MergeOptions::new();
        options.set_conflict_style(ConflictStyle::Merge);
        let merge = |(base, theirs)| options.merge_bytes(base, &ours.bytes, theirs);
        pairs.filter(|(base, theirs)| base != theirs).map(merge).find(wanted)
    }
}
