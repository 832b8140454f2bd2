//! Turns a survey into what the jail must protect, and what the broker must.

mod excludes;
mod external;
mod planner;
mod queries;
mod repositories;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use excludes::excludes;
use external::ExternalRepository;
use planner::Planner;
use stockade_fs::{Identity, resolve_from};
use stockade_policy::protected_paths::PROTECTED_AT_HOME;
use stockade_policy::within;

use crate::area::Area;
use crate::git::Tracking;
use crate::protected::{CONFIG, Protected, ProtectedPath, ReadOnly};
use crate::state::KnownFiles;
use crate::survey::{Repositories, SessionWatch, Survey};
use crate::{Deny, GrantedPath, Hidden, Kind, Protection, Result, Scope, secrets};

/// Only the first few folders of an installation are surveyed, since it can have thousands.
const MAX_PROGRAM_FOLDERS: usize = 16;

/// What a command run in a scope would be kept from.
#[derive(Debug)]
pub struct ProtectionPlan {
    protections: Vec<Protection>,
    git_folders: Vec<GrantedPath>,
    git_excludes: Option<Vec<u8>>,
    pub(crate) area: Area,
    pub(crate) deny: Deny,
    pub(crate) protected: Protected,
    /// The config files that get a private copy, each with the identity of its folder.
    pub(crate) copies: BTreeMap<PathBuf, Identity>,
    /// The protected files that exist.
    pub(crate) files: BTreeSet<PathBuf>,
    pub(crate) secrets: secrets::Findings,
}

/// A scope's survey, and the git folders outside it that were added to it.
pub(crate) struct Surveys {
    pub survey: Survey,
    /// Of the folders that are shown for PATH's sake.
    pub programs: Survey,
    external: ExternalRepository,
}

impl Surveys {
    pub fn new(scope: &Scope, session: Option<&Arc<SessionWatch>>) -> Result<Self> {
        let external = ExternalRepository::of(scope);
        let granted = scope.grants.iter().filter(|grant| grant.path.is_dir());
        let others = granted.chain(&external.folders).map(|grant| grant.path.clone());
        let area = Area {
            roots: [scope.workspace.clone()].into_iter().chain(others).collect(),
            skip: scope.skip.clone(),
        };
        let roots = scope.program_folders.iter().filter(|it| !area.contains(it)).cloned().collect();
        let program_area = Area { roots, skip: area.roots.clone() };
        let programs = Survey::new(
            program_area,
            Default::default(),
            (&scope.shared_state, MAX_PROGRAM_FOLDERS),
            None,
        );
        let deny = Deny::new(&scope.deny, &scope.workspace)?;
        let survey = Survey::new(
            area,
            [deny, Deny::new(&scope.read_only, &scope.workspace)?],
            (&scope.state, usize::MAX),
            session,
        );
        Ok(Self { survey, programs, external })
    }

    pub fn plan(&self, scope: &Scope, known_files: &mut KnownFiles) -> Result<ProtectionPlan> {
        let Self { survey, programs, external } = self;
        let mut found = Repositories::in_survey(survey);
        found.work_trees.extend(external.enclosing.clone());
        let mut tracking = Tracking::new(found.work_trees.clone());
        let mut protections = secrets::unconditional(scope, survey);
        let protected =
            Protected { read_only: ReadOnly::new(scope)?, ..self.writable(scope, &protections) };
        let (hidden, secrets) = secrets::hidden(scope, survey, &found, &mut tracking, known_files);
        protections.extend(hidden.into_iter().chain(secrets::in_program_folders(scope, programs)));
        let mut planner = Planner {
            scope,
            area: &survey.area,
            tracking,
            protected,
            protections,
            named: Vec::new(),
            copies: BTreeMap::new(),
            files: BTreeSet::new(),
            refusal: None,
        };
        planner.repositories(&mut found, known_files, external);
        if !planner.protected.area.roots.is_empty() {
            planner.user_settings();
            planner.walk(planner.named.clone());
            planner.walk(planner.candidates(survey, &found));
            planner.read_only(survey);
        }
        let Planner { tracking, protected, protections, copies, files, refusal, .. } = planner;
        refusal.map_or(Ok(()), Err)?;
        let protections = strongest(protections);
        let git_excludes =
            excludes(scope, &protections, &tracking, &protected.area, &secrets.untracked);
        let (area, deny) = (survey.area.clone(), survey.deny.clone());
        Ok(ProtectionPlan {
            protections,
            git_folders: external.folders.clone(),
            git_excludes,
            area,
            deny,
            protected,
            copies,
            files,
            secrets,
        })
    }

    fn writable(&self, scope: &Scope, unconditional: &[Protection]) -> Protected {
        let written = |grants: &[GrantedPath]| {
            grants.iter().filter(|it| it.writable).map(|it| it.path.clone()).collect::<Vec<_>>()
        };
        let write_grants = written(&scope.grants);
        let mut roots: Vec<_> =
            scope.writable.then(|| scope.workspace.clone()).into_iter().collect();
        // One that is not there yet may become a folder.
        let is_root = |path: &&PathBuf| {
            self.survey.area.roots.contains(path)
                || !self.survey.area.contains(path) && !path.exists()
        };
        roots.extend(write_grants.iter().filter(is_root).cloned());
        roots.extend(written(&self.external.folders));
        let hidden = unconditional.iter().filter(|it| it.is_hidden() && it.path.is_dir());
        let skip = scope.skip.iter().cloned().chain(hidden.map(|it| it.path.clone())).collect();
        let work_tree = self.external.enclosing.as_ref().unwrap_or(&scope.workspace).clone();
        let templates = scope
            .git
            .templates
            .iter()
            .map(|folder| resolve_from(&scope.workspace, folder).end)
            .collect();
        let (area, has_lfs) = (Area { roots, skip }, scope.git.has_lfs);
        let placement = scope.placement.clone();
        Protected {
            area,
            write_grants,
            work_tree,
            placement,
            templates,
            has_lfs,
            ..Protected::default()
        }
    }
}

impl Planner<'_> {
    /// The user's own settings, where they lie in a writable folder or lead into one.
    fn user_settings(&mut self) {
        let (scope, protected) = (self.scope, &mut self.protected);
        let in_workspace =
            |path: &PathBuf, rule| ProtectedPath::new(path.clone(), rule, &scope.workspace);
        let mut named = Vec::from_iter(scope.git.sources.iter().map(|it| in_workspace(it, CONFIG)));
        named.extend(scope.protected.iter().map(|(path, rule)| in_workspace(path, rule)));
        for folder in &scope.git.hooks {
            if folder.is_relative() {
                protected.relative_hooks.push((None, folder.clone()));
            } else {
                named.extend(ProtectedPath::hooks(folder.clone(), &scope.workspace));
            }
        }
        protected.with_url.extend(scope.git.with_url.iter().map(|section| (None, section.clone())));
        named.extend(scope.git.templates.iter().map(|it| in_workspace(it, "git's template")));
        if let Some(home) = scope.home.as_deref() {
            // Dotfiles are often links into a project.
            let is_open =
                protected.area.contains(home) || protected.area.contains(&home.join(".config"));
            let may_reach = |path: &PathBuf| is_open || path.is_symlink();
            let paths = PROTECTED_AT_HOME.iter().map(|name| home.join(name)).filter(may_reach);
            named.extend(paths.map(|path| ProtectedPath::new(path, "the user's settings", home)));
        }
        named.retain(|item| {
            let route = resolve_from(&scope.workspace, &item.path);
            route.links.iter().chain([&route.end]).any(|step| protected.area.contains(step))
        });
        self.named.extend(named);
    }
}

impl ProtectionPlan {
    /// Surveys `scope` as a run would, but records nothing.
    pub fn new(scope: &Scope) -> Result<Self> {
        Surveys::new(scope, None)?.plan(scope, &mut KnownFiles::load(&scope.state)?)
    }

    /// What to mount: one entry a path, parents first, and nothing below a hidden folder.
    pub fn protections(&self) -> &[Protection] {
        &self.protections
    }

    /// The folders outside the workspace that git needs, and that really belong to it.
    pub fn git_folders(&self) -> &[GrantedPath] {
        &self.git_folders
    }

    /// The content for `core.excludesFile`, if a work tree has hidden files that git doesn't track.
    pub fn git_excludes(&self) -> Option<&[u8]> {
        self.git_excludes.as_deref()
    }
}

/// Keeps one protection for each path, and none below a hidden folder.
fn strongest(mut all: Vec<Protection>) -> Vec<Protection> {
    all.sort_by_key(|protection| match protection.kind {
        Kind::Hidden(Hidden::Denied) => 0,
        Kind::Hidden(_) | Kind::Socket => 1,
        Kind::PrivateCopy { .. } => 2,
        Kind::Redacted { .. } => 3,
        Kind::ReadOnly => 4,
        Kind::Pinned => 5,
    });
    let mut by_path = BTreeMap::<PathBuf, Protection>::new();
    for protection in all {
        let Some(stronger) = by_path.get(&protection.path) else {
            by_path.insert(protection.path.clone(), protection);
            continue;
        };
        // The folder of a hidden file can be moved, which would free a protected name.
        let is_needed = stronger.is_hidden() && !protection.is_hidden();
        if let Some(parent) = protection.path.parent().filter(|_| is_needed) {
            let pin = Protection::new(parent, Kind::Pinned, protection.rule);
            by_path.entry(parent.into()).or_insert(pin);
        }
    }
    let (mut kept, mut hidden) = (Vec::new(), None::<PathBuf>);
    for (path, protection) in by_path {
        if !hidden.as_ref().is_some_and(|hidden| within(&path, hidden)) {
            hidden = protection.is_hidden().then_some(path);
            kept.push(protection);
        }
    }
    kept
}
