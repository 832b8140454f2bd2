//! Which paths a command may not simply write. The broker, `explain` and the file tools all ask here.

pub(crate) mod git_files;
mod git_parts;
mod paths;
mod read_only;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use stockade_fs::{Identity, aliases, as_bytes, as_path};
use stockade_policy::files::Placement;
use stockade_policy::protected_paths::{self, GIT_HOOKS, Match};
use stockade_policy::within;

pub(crate) use self::git_parts::{CONFIG, GitPart, HOOKS, LINK, MARKER_NAMES, POINTER};
use self::paths::is_sample;
pub(crate) use self::paths::{Found, ProtectedPath, walk};
pub(crate) use self::read_only::ReadOnly;
use crate::area::{Area, is_installed};
use crate::git::config::{Config, ConfigJudge, Section};
use crate::git::{Repository, common_of};

/// What a run knows of the protected paths.
#[derive(Clone, Debug, Default)]
pub(crate) struct Protected {
    /// Where the command can write.
    pub area: Area,
    /// The paths that the user granted for writing.
    pub write_grants: Vec<PathBuf>,
    /// Real paths that no list of names would find: includes, hooks folders, the targets of symlinks.
    pub named: Vec<ProtectedPath>,
    /// Folders that git is led to or through. Neither they nor one above may become a symlink.
    pub routes: BTreeSet<PathBuf>,
    /// Relative hooks folders, each for one repository's common folder or for all.
    pub relative_hooks: Vec<(Option<PathBuf>, PathBuf)>,
    /// The user's templates, whose hooks `git init` copies.
    pub templates: Vec<PathBuf>,
    pub has_lfs: bool,
    /// The user's git folders.
    pub git_folders: BTreeSet<PathBuf>,
    /// Those that commands made, and that hold nothing of the user's.
    pub commands: BTreeSet<Identity>,
    /// Each `.git` that is a file, and each protected symlink. Moved, they would lead elsewhere.
    pub pointers: BTreeSet<PathBuf>,
    /// The work tree that the workspace is, or is a part of.
    pub work_tree: PathBuf,
    pub placement: Placement,
    /// The remotes and submodules that have a URL, each in one common folder's repository or in all.
    pub with_url: BTreeSet<(Option<PathBuf>, Section)>,
    /// The protected files that git tracks.
    pub tracked: BTreeSet<Identity>,
    /// The protected files that have another name too.
    pub linked: BTreeSet<PathBuf>,
    /// Whether the command has removed a protected file.
    pub has_removals: bool,
    pub read_only: ReadOnly,
}

/// What a path is to the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Free,
    /// A folder on the way to a protected path. A symlink here would bring other files there.
    Ancestor(ProtectedPath),
    /// A protected file, or something in a protected folder. Its `path` is that of the whole.
    File(ProtectedPath),
    /// Something in this git folder.
    Git(PathBuf, GitPart),
    /// A `.git`.
    DotGit,
}

/// The tree as it would be after a call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct After<'a> {
    /// Where a folder would be, and where it is.
    pub moved: Option<(&'a Path, &'a Path)>,
    /// A folder that would be a git folder.
    pub adopted: Option<&'a Path>,
    /// A folder that would be a work tree.
    pub work_tree: Option<&'a Path>,
    /// Whether to look for a git folder even above a name that means nothing to git.
    pub is_thorough: bool,
}

impl After<'_> {
    pub const THOROUGH: Self =
        Self { moved: None, adopted: None, work_tree: None, is_thorough: true };

    /// Where the file is now that would be at `path`.
    pub fn now<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        let moved = self.moved.and_then(|(to, from)| Some((from, path.strip_prefix(to).ok()?)));
        moved
            .map_or(path.into(), |(from, rest)| from.iter().chain(rest).collect::<PathBuf>().into())
    }

    fn has(&self, folder: &Path, name: &str) -> bool {
        self.now(&folder.join(name)).symlink_metadata().is_ok()
    }
}

impl Protected {
    pub fn classify(&self, path: &Path) -> Class {
        self.classify_after(path, After::default())
    }

    pub fn classify_after(&self, path: &Path, after: After<'_>) -> Class {
        if !self.area.contains(path) || self.write_grants.iter().any(|it| it == path) {
            return Class::Free;
        }
        let class = match self.classify_file(path, after) {
            Class::File(item) => Class::File(item),
            other => match self.git_part(path, after) {
                Some((_, GitPart::Other)) if other != Class::Free => other,
                Some((folder, part)) => Class::Git(folder, part),
                None if is_dot_git(path) => Class::DotGit,
                None => other,
            },
        };
        if self.is_granted(path, &class) { Class::Free } else { class }
    }

    /// The same for a path that git has recorded, which could be checked out in any work tree.
    /// `None` if the user has granted it.
    pub fn classify_recorded(&self, work_tree: &Path, relative: &Path) -> Option<Class> {
        let path = PathBuf::from_iter(work_tree.join(relative).components());
        let after = After { work_tree: Some(work_tree), ..After::default() };
        let alone = Area { roots: vec![work_tree.into()], skip: Vec::new() };
        let class = match self.classify_file(&path, after) {
            Class::File(item) => Class::File(item),
            _ if aliases::covers(work_tree) && relative.iter().any(aliases::is_reserved) => {
                Class::File(ProtectedPath::new(path.clone(), aliases::AMBIGUOUS, work_tree))
            }
            other => closer(listed(&path, &alone), other),
        };
        (!self.write_grants.contains(&path) && !self.is_granted(&path, &class)).then_some(class)
    }

    /// Whether [`Self::classify_recorded`] could say anything but [`Class::Free`]. It is quick.
    pub fn may_matter<'a>(&'a self, work_tree: &'a Path) -> impl Fn(&[u8]) -> bool + 'a {
        let named = self.named.iter().filter_map(|it| it.path.strip_prefix(work_tree).ok());
        let hooks = self.relative_hooks.iter().map(|(_, relative)| relative.as_path());
        let firsts = Vec::from_iter(named.chain(hooks).map(|path| path.iter().next()));
        let is_all = listed(work_tree, &self.area) != Class::Free
            || matches!(self.classify(&work_tree.join("file")), Class::File(_));
        let has_aliases = aliases::covers(work_tree);
        move |name| {
            let mut names = name.split(|&byte| byte == b'/');
            let first = names.clone().next().unwrap_or_default();
            is_all
                || has_aliases && as_path(name).iter().any(aliases::is_reserved)
                || firsts
                    .iter()
                    .any(|it| it.is_none_or(|it| first.eq_ignore_ascii_case(it.as_bytes())))
                || names.any(|name| protected_paths::starting_with(name).next().is_some())
        }
    }

    /// The grant of a protected folder, or of the tool's own folder above it, covers all that is in it.
    fn is_granted(&self, path: &Path, class: &Class) -> bool {
        let top = match class {
            Class::File(item) | Class::Ancestor(item) => item.tool_folder(),
            Class::Git(folder, _) => {
                path.ancestors().find(|it| it.parent() == Some(folder)).unwrap_or(path)
            }
            _ => return false,
        };
        self.write_grants.iter().any(|grant| within(path, grant) && within(grant, top))
    }

    fn classify_file(&self, path: &Path, after: After<'_>) -> Class {
        let mut class = listed(path, &self.area);
        for item in &self.named {
            if lies_in(path, &item.path) && !(item.rule == HOOKS && is_sample(path)) {
                return Class::File(item.clone());
            } else if class == Class::Free && lies_in(&item.path, path) {
                class = Class::Ancestor(item.clone());
            }
        }
        if class == Class::Free && self.routes.iter().any(|route| within(route, path)) {
            class = Class::Ancestor(ProtectedPath::new(path.into(), POINTER, path));
        }
        let hooks = self.relative_hooks.iter().map(|hooks| self.in_hooks(path, hooks, after));
        hooks.fold(class, closer)
    }

    /// Git runs hooks from the work tree's root, or from the git folder when it receives a push.
    fn in_hooks(
        &self,
        path: &Path,
        (only, relative): &(Option<PathBuf>, PathBuf),
        after: After<'_>,
    ) -> Class {
        let is_start = |start: &Path| {
            let common = || Repository::of(&after.now(start)).map(|it| it.common);
            let is_new = after.work_tree == Some(start) && common().is_none();
            let is_tree = after.has(start, ".git")
                && only.as_ref().is_none_or(|it| Some(it) == common().as_ref());
            is_new
                || is_tree
                || self.is_git_folder(start, after) && only.as_ref().is_none_or(|it| it == start)
        };
        let is_hook =
            || path.file_name().is_some_and(|name| GIT_HOOKS.iter().any(|it| name == *it));
        let Some(first) = relative.iter().next() else {
            let start = path.parent().filter(|start| is_hook() && is_start(start));
            return start
                .map_or(Class::Free, |it| Class::File(ProtectedPath::new(path.into(), HOOKS, it)));
        };
        let tops = path
            .ancestors()
            .filter(|it| it.file_name().is_some_and(|it| it.eq_ignore_ascii_case(first)));
        let classes = tops.filter_map(Path::parent).map(|start| {
            let item = ProtectedPath::new(start.join(relative), HOOKS, start);
            match (lies_in(path, &item.path), lies_in(&item.path, path)) {
                (true, _) if !is_sample(path) && is_start(start) => Class::File(item),
                (false, true) if is_start(start) => Class::Ancestor(item),
                _ => Class::Free,
            }
        });
        classes.fold(Class::Free, closer)
    }

    /// Whether commands made this git folder, and it holds nothing of the user's.
    pub fn is_commands(&self, folder: &Path) -> bool {
        stockade_fs::status(folder).is_ok_and(|status| self.commands.contains(&status.identity))
    }

    /// Judges the step from `trusted` to `proposed` in a config file of `git_folder`. Without the
    /// former, a command made the repository.
    pub fn judge<'a>(
        &'a self,
        git_folder: &'a Path,
        trusted: Option<&'a Config>,
        proposed: &'a Config,
    ) -> ConfigJudge<'a> {
        self.judge_with_own(git_folder, trusted, proposed, &BTreeSet::new())
    }

    /// The same, where the `own` remotes and submodules in `trusted` are the command's.
    pub fn judge_with_own<'a>(
        &'a self,
        git_folder: &'a Path,
        trusted: Option<&'a Config>,
        proposed: &'a Config,
        own: &BTreeSet<Section>,
    ) -> ConfigJudge<'a> {
        // Git adds up all its files, so a URL in this one would be a second for any of these.
        let common = common_of(git_folder);
        let applies = |only: &Option<PathBuf>| only.as_ref().is_none_or(|only| *only == common);
        let elsewhere = self.with_url.iter().filter(|(only, _)| applies(only));
        let existing = trusted.map(|trusted| {
            let all = trusted.with_url().chain(elsewhere.map(|(_, section)| section.clone()));
            all.filter(|section| !own.contains(section)).collect()
        });
        ConfigJudge::new(git_folder, &self.area, existing, proposed)
    }

    pub fn add_named(&mut self, item: ProtectedPath) {
        // A symlink to the project itself doesn't make all of it a setting.
        let is_covered = |known: &ProtectedPath| within(&item.path, &known.path);
        if !within(&item.owner, &item.path) && !self.named.iter().any(is_covered) {
            self.named.push(item);
        }
    }

    /// Adds what a later survey has found.
    pub fn extend(&mut self, later: Self) {
        later.named.into_iter().for_each(|item| self.add_named(item));
        self.relative_hooks.extend(later.relative_hooks);
        self.relative_hooks.sort();
        self.relative_hooks.dedup();
        self.routes.extend(later.routes);
        self.pointers.extend(later.pointers);
        self.with_url.extend(later.with_url);
        self.tracked.extend(later.tracked);
        self.linked.extend(later.linked);
        self.read_only = later.read_only;
    }
}

pub(crate) fn is_dot_git(path: &Path) -> bool {
    as_bytes(path).last_chunk().is_some_and(|end: &[u8; 5]| end.eq_ignore_ascii_case(b"/.git"))
}

/// As [`within`], in any case, since a file system may not tell the two apart.
fn lies_in(path: &Path, folder: &Path) -> bool {
    let (path, folder) = (as_bytes(path), as_bytes(folder));
    path.split_at_checked(folder.len()).is_some_and(|(start, rest)| {
        matches!(rest, [] | [b'/', ..]) && start.eq_ignore_ascii_case(folder)
    })
}

fn closer(one: Class, other: Class) -> Class {
    match (&one, &other) {
        (Class::File(_), _) | (_, Class::Free) | (Class::Ancestor(_), Class::Ancestor(_)) => one,
        _ => other,
    }
}

/// By the list of names, which holds in every folder of `area` but those of installed dependencies.
fn listed(path: &Path, area: &Area) -> Class {
    let names = Vec::from_iter(as_bytes(path).split(|&byte| byte == b'/'));
    let above = |count: usize| path.ancestors().nth(names.len() - count).unwrap_or(path);
    let classes = (1..names.len()).map(|at| {
        let counts = || area.contains(above(at)) && !is_installed(above(at + 1), area);
        match protected_paths::match_at(&names[at..]).filter(|_| counts()) {
            Some(Match::Within(length, rule)) => {
                Class::File(ProtectedPath::new(above(at + length).into(), rule, above(at)))
            }
            Some(Match::Leading(rule)) => {
                Class::Ancestor(ProtectedPath::new(path.into(), rule, above(at)))
            }
            None => Class::Free,
        }
    });
    classes.fold(Class::Free, closer)
}
