//! Keeps a later checkout from planting what the command could not write itself.
//!
//! This matters where git obeys files of the work tree: a hooks folder, a hook's target, an include.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::files::Past;
use super::{Baseline, Finding};
use crate::confined::{self, Content};
use crate::git::{self, Found, History, Repository, Review, Version, common_of, is_in_dot_git};

/// A stash can't stand on another commit, so its ref goes with its list.
const STASH: [&str; 2] = [git::STASH_LIST, "refs/stash"];

/// The mode of a submodule.
const SUBMODULE: u32 = 0o160000;

const REPLACE: &str = "refs/replace/";

#[derive(Clone, Copy, PartialEq)]
enum Repair {
    Rewind,
    DropLine,
    Remove,
    RemoveIfNew,
}

/// A repository's work trees, and the paths from their roots that git obeys.
type Reviewed<'a> = (Vec<&'a PathBuf>, BTreeSet<PathBuf>);

/// The writable repositories that hold some of the `obeyed` paths, by common folder.
pub(crate) fn reviewed<'a>(
    obeyed: &BTreeSet<PathBuf>,
    found: &'a Found,
    baseline: &Baseline,
) -> BTreeMap<PathBuf, Reviewed<'a>> {
    let mut repositories = BTreeMap::<_, Reviewed<'_>>::new();
    for tree in &found.work_trees {
        let inside = obeyed
            .iter()
            .filter(|path| !baseline.is_lifted(path))
            .filter_map(|path| path.strip_prefix(tree).ok());
        let mut inside =
            inside.filter(|path| path.file_name().is_some() && !is_in_dot_git(path)).peekable();
        if let Some(repository) = inside.peek().and_then(|_| Repository::of(tree)) {
            let (trees, paths) = repositories.entry(repository.common).or_default();
            trees.push(tree);
            paths.extend(inside.map(Path::to_owned));
        }
    }
    repositories.retain(|common, _| baseline.area.contains(common));
    repositories
}

/// `obeyed` holds the paths that git obeys. Their files have been checked already.
pub(super) fn inspect(
    obeyed: &BTreeSet<PathBuf>,
    found: &Found,
    baseline: &Baseline,
    past: &mut Past,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let all = reviewed(obeyed, found, baseline);
    for (common, (trees, paths)) in &all {
        let Some(history) = past.history(common, baseline) else { continue };
        let accepted = |path: &Path, version: &Version, is_same: &dyn Fn(&Content) -> bool| {
            is_accepted(&all, baseline, &[common], (path, version), is_same)
        };
        let mut review = Review::new(history, paths, &accepted);
        let is_part = |folder: &&PathBuf| common_of(folder) == *common;
        for folder in found.git_folders.iter().filter(is_part) {
            let repository = Repository {
                work_tree: trees[0].clone(),
                git_folder: folder.clone(),
                common: common.clone(),
            };
            findings.extend(in_git_folder(&repository, &mut review));
        }
    }
    findings.retain(|finding| baseline.is_open(&finding.path));
    findings
}

/// Whether a repository may record this version of an obeyed path, new as it is. `way` has the common
/// folders of its superprojects, and then its own.
fn is_accepted(
    all: &BTreeMap<PathBuf, Reviewed<'_>>,
    baseline: &Baseline,
    way: &[&PathBuf],
    (path, version): (&Path, &Version),
    is_same: &dyn Fn(&Content) -> bool,
) -> bool {
    let Some(&common) = way.last() else { return false };
    // A submodule's commit is judged by the paths that git obeys in that repository.
    let is_sound_submodule = |tree: &PathBuf| {
        let (inner, (_, paths)) =
            all.iter().find(|(inner, (trees, _))| !way.contains(inner) && trees.contains(&tree))?;
        let mut history = History::new(inner, baseline.tips.get(inner).map_or(&[], |tips| tips));
        let accepted = |path: &Path, version: &Version, is_same: &dyn Fn(&Content) -> bool| {
            is_accepted(all, baseline, &[way, &[inner]].concat(), (path, version), is_same)
        };
        Some(Review::new(&mut history, paths, &accepted).is_sound(&version.1))
    };
    baseline.staged.contains(&(common.join(path), version.clone()))
        || all[common].0.iter().map(|tree| tree.join(path)).any(|file| {
            baseline.is_lifted(&file)
                || version.0 == SUBMODULE && is_sound_submodule(&file) == Some(true)
                || Content::read(&file).is_ok_and(|it| is_same(&it))
        })
}

fn in_git_folder(repository: &Repository, review: &mut Review<'_>) -> Vec<Finding> {
    let folder = &repository.git_folder;
    let finding = |path: &Path, plant: &Path, bytes: Option<Vec<u8>>| Finding {
        replacement: bytes
            .map(|bytes| Content { bytes, mode: confined::status(path).ok().map(|it| it.mode) }),
        grant: Some(repository.work_tree.join(plant)),
        ..Finding::new(path, &format!("checking it out would change {plant:?}, which git obeys"))
    };
    let named =
        |names: &'static [&str], repair| names.iter().map(move |name| (folder.join(name), repair));
    let refs =
        git::loose_refs(folder, usize::MAX).into_iter().filter(|path| !path.ends_with(STASH[1]));
    let repair = |path: &Path| match path.starts_with(folder.join(REPLACE)) {
        true => Repair::RemoveIfNew,
        false => Repair::Rewind,
    };
    let files = refs
        .map(|path| (path.clone(), repair(&path)))
        .chain(named(&git::POINTERS, Repair::Rewind))
        .chain(named(&["packed-refs"], Repair::Rewind));
    let mut findings = Vec::new();
    for (path, repair) in
        files.chain(named(&git::LISTS, Repair::DropLine)).chain(named(&STASH, Repair::Remove))
    {
        if let Some((plant, kept)) = confined::read(&path, git::LONGEST_LIST)
            .ok()
            .and_then(|text| sift(&text, repair, review))
        {
            // Git can't go on with a rebase that has no list.
            let stays = repair == Repair::DropLine || repair != Repair::Remove && !kept.is_empty();
            findings.push(finding(&path, &plant, stays.then_some(kept)));
        }
    }
    // The index is put right from `HEAD`, so it waits for the next round.
    if findings.is_empty() {
        let planted = review.index(folder, git::head(repository));
        findings.extend(planted.map(|(plant, kept)| finding(&folder.join("index"), &plant, kept)));
    }
    findings
}

/// If `text` names a commit that plants something: the path, and the text without that commit.
fn sift(text: &[u8], repair: Repair, review: &mut Review<'_>) -> Option<(PathBuf, Vec<u8>)> {
    // Only what lies under `refs` is reviewed, and `ORIG_HEAD` and its like don't.
    if text.strip_prefix(b"ref:").is_some_and(|name| !name.trim_ascii().starts_with(b"refs/")) {
        return Some((review.any_obeyed()?, Vec::new()));
    }
    let (mut first, mut kept) = (None, Vec::new());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let mut words =
            git::words(if repair == Repair::DropLine { git::without_subject(line) } else { line });
        let is_replacement = repair == Repair::RemoveIfNew
            || line
                .split(|&byte| byte == b' ')
                .nth(1)
                .is_some_and(|name| name.starts_with(REPLACE.as_bytes()));
        let judge = match repair {
            Repair::DropLine => Review::abbreviated,
            _ if is_replacement => Review::replacement,
            _ => Review::commit,
        };
        match words.find_map(|word| Some((word.len(), judge(review, word)?))) {
            None => kept.extend(line),
            Some((length, (plant, sound))) => {
                first.get_or_insert(plant);
                // In `packed-refs`, a tag's commit follows it on a line of its own.
                if let Some(sound) =
                    sound.filter(|_| repair == Repair::Rewind && line[0].is_ascii_hexdigit())
                {
                    kept.extend([sound.as_bytes(), &line[length..]].concat());
                }
            }
        }
    }
    Some((first?, kept))
}
