//! Works out the user's set-up of an agent: its settings, its instructions, and what those name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use stockade_policy::files::Effect;
use stockade_policy::{AgentPreset, Kind, Located, within};

use super::folders::KeptFolder;
use super::notes::Notes;
use super::references::{self, Named};
use super::settings::{self, UsersSettings};
use super::sources::{Sources, is_document, is_program};
use super::tokens::without_tokens;
use crate::state::WorkspaceState;

/// No script or file of instructions is larger. A compiled program is not searched.
const MAX_TEXT: u64 = 4 << 20;
/// Each file outside the agent's folder costs a mount.
const MAX_SHOWN: usize = 200;
/// A program needs the rest of the package that has one of these.
const PACKAGE_FILES: [&str; 3] = ["package.json", "pyproject.toml", "pyvenv.cfg"];

pub struct Setup {
    pub folders: Vec<FolderSetup>,
    /// The files elsewhere that are shown in place, each with its text if that had tokens.
    pub shown: Vec<(PathBuf, Option<Vec<u8>>)>,
    pub notes: Notes,
}

pub struct FolderSetup {
    pub folder: KeptFolder,
    pub settings: Vec<UsersSettings>,
    /// The real path of each file to copy besides the preset's `copied`, by its path in the folder.
    pub files: BTreeMap<PathBuf, PathBuf>,
}

/// Who could have written a file of instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    User,
    /// A command, which must not gain a file by importing it.
    Anyone,
}

struct Finder<'a> {
    sources: &'a Sources<'a>,
    setup: Setup,
    seen: BTreeSet<PathBuf>,
}

impl Setup {
    pub fn find(agent: &'static AgentPreset, sources: &Sources<'_>) -> Self {
        let Sources { host, policy, .. } = *sources;
        let mut notes = Notes::new(agent.name, &policy.places.user.home);
        let (mut folders, mut instructions, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for folder in KeptFolder::all(agent, host, policy) {
            let read = |preset| UsersSettings::read(preset, &folder, sources, &mut notes);
            let settings = Vec::from_iter(folder.preset.settings.iter().map(read));
            instructions.extend(folder.preset.instructions.iter().map(|it| folder.users.join(it)));
            for file in &settings {
                let Some(table) = &file.table else { continue };
                references::note_servers(table, sources, &mut notes);
                let variable = folder.preset.variable.filter(|_| !folder.preset.names_parent);
                let named = Named::find(table, (variable, &folder.users), &policy.places.user);
                instructions.extend(named.instructions);
                arguments.extend(named.arguments);
            }
            folders.push(FolderSetup { folder, settings, files: BTreeMap::new() });
        }
        for path in agent.project_servers.iter().map(|name| policy.places.workspace.join(name)) {
            let content =
                stockade_fs::read(&path, MAX_TEXT).ok().filter(|_| policy.files.shows_host(&path));
            if let Some(table) = content.and_then(|content| settings::parse(&path, &content).ok()) {
                references::note_servers(&table, sources, &mut notes);
            }
        }
        let setup = Self { folders, shown: Vec::new(), notes };
        let mut finder = Finder { sources, setup, seen: BTreeSet::new() };
        instructions.iter().for_each(|path| finder.instructions(path, Author::User));
        finder.project_instructions(agent);
        arguments.iter().for_each(|path| finder.argument(path));
        finder.setup
    }
}

impl Finder<'_> {
    fn project_instructions(&mut self, agent: &AgentPreset) {
        let places = &self.sources.policy.places;
        let was_workspace = |folder| WorkspaceState::at(&places.state, folder).folder.exists();
        let mut author = Author::User;
        for folder in Vec::from_iter(places.origin().ancestors()).into_iter().rev() {
            let paths =
                agent.project_instructions.iter().map(|name| places.to_fork(&folder.join(name)));
            if folder == places.origin() || was_workspace(folder) {
                author = Author::Anyone;
            }
            for path in paths {
                let found = self.sources.host.locate(&path);
                let leads_out = found.kind.is_some() && !within(&found.real, folder);
                match author {
                    Author::Anyone if leads_out => self.untrusted(&path, &found),
                    _ => self.instructions(&path, author),
                }
            }
        }
    }

    fn instructions(&mut self, top: &Path, author: Author) {
        let is_own = |path: &Path| within(path, &self.sources.policy.places.workspace);
        let mut unheard = Notes::new("", top);
        // The project's own files are there already, and hidden by the usual rules.
        let notes = if is_own(top) { &mut unheard } else { &mut self.setup.notes };
        for (named, real) in self.sources.files(top, notes) {
            if !self.seen.insert(named.clone()) || self.seen.len() > 10 * MAX_SHOWN {
                continue;
            }
            let leads_out = !within(&real, &self.sources.host.locate(top).real);
            if author == Author::Anyone && leads_out {
                self.untrusted(&named, &self.sources.host.locate(&named));
                continue;
            }
            self.bring(&named, &real);
            let author = if self.sources.is_writable(&real) { Author::Anyone } else { author };
            let text = stockade_fs::read(&real, MAX_TEXT).unwrap_or_default();
            for path in self.imports(&String::from_utf8_lossy(&text), &named, &real) {
                let found = self.sources.host.locate(&path);
                let is_near = named.parent().is_some_and(|it| within(&found.real, it));
                let is_safe = is_own(&found.real)
                    || is_document(&found.real)
                        && (is_near || self.folder_of(&found.real).is_some())
                        && found.links.is_empty();
                match author {
                    Author::Anyone if !is_safe => self.untrusted(&path, &found),
                    _ => self.instructions(&path, author),
                }
            }
        }
    }

    /// The files that exist of those that a text imports. A linked file is copied, so one that lies
    /// beside its target is copied beside the link.
    fn imports(&mut self, text: &str, named: &Path, real: &Path) -> Vec<PathBuf> {
        let Sources { host, policy, .. } = *self.sources;
        let from = |file: &Path| {
            let paths =
                references::imports(text, file.parent().unwrap_or(file), &policy.places.user);
            paths.into_iter().map(|path| crate::denials::tidy(&path))
        };
        let mut paths = Vec::new();
        for (by_link, by_target) in from(named).zip(from(real)) {
            let target = host.locate(&by_target);
            if host.locate(&by_link).kind == Some(Kind::File) {
                paths.push(by_link);
            } else if target.kind == Some(Kind::File) {
                let is_safe =
                    !self.sources.is_writable(real) || self.sources.is_writable(&target.real);
                if is_safe
                    && self.folder_of(&by_link).is_some()
                    && self.sources.check(&target).is_ok()
                {
                    self.bring(&by_link, &target.real);
                }
                paths.push(by_target);
            }
        }
        paths
    }

    fn untrusted(&mut self, named: &Path, found: &Located) {
        let notes = &mut self.setup.notes;
        match self.sources.check(found) {
            Ok(()) if self.sources.policy.files.shows_host(&found.real) => {}
            Ok(()) => {
                let why = "a command could have written the import or link that names it";
                notes.needs_read(&notes.short(named), why, &found.real)
            }
            Err(refusal) => refusal.note(named, &found.real, notes),
        }
    }

    /// A path in a command of the settings.
    fn argument(&mut self, path: &Path) {
        let Sources { host, policy, .. } = *self.sources;
        let (path, notes) = (&crate::denials::tidy(path), &mut self.setup.notes);
        let found = host.locate(path);
        let is_data = matches!(found.kind, Some(Kind::File | Kind::Folder));
        let is_own = self.setup.folders.iter().any(|it| path.starts_with(&it.folder.users));
        let is_there = policy.files.shows_host(&found.real) && found.links.is_empty()
            || policy.files.effect_at(&found.real) == Some(&Effect::Temporary)
                && !is_program(&found.real);
        if !is_data || is_there && !is_own {
            return;
        }
        if !is_own && !is_program(&found.real) && !policy.files.shows_host(&found.real) {
            return match self.sources.check(&found) {
                Ok(()) => notes.needs_read(
                    &notes.short(path),
                    "your settings name it, which grants nothing",
                    path,
                ),
                Err(refusal) => refusal.note(path, &found.real, notes),
            };
        }
        // In the agent's folder, a script comes with the subfolder that it is in.
        let top = self.folder_of(path).and_then(|(index, rest)| {
            Some(self.setup.folders[index].folder.users.join(rest.iter().next()?))
        });
        let is_copied = self.folder_of(path).is_some_and(|(index, rest)| {
            self.setup.folders[index].folder.preset.copied.iter().any(|it| rest.starts_with(it))
        });
        if is_copied {
            return;
        }
        let mut files = self.sources.files(path, &mut self.setup.notes);
        if let Some(top) = top.filter(|top| top != path && !files.is_empty()) {
            files = self.sources.files(&top, &mut Notes::new("", path));
        } else if let Some(package) = self.package_of(&found.real).filter(|_| !is_own) {
            let (notes, why) =
                (&mut self.setup.notes, "a program that your settings name is in it");
            notes.needs_read(&format!("the rest of {}", notes.short(&package)), why, &package);
        }
        files.iter().for_each(|(named, real)| self.bring(named, real));
    }

    fn package_of(&self, program: &Path) -> Option<PathBuf> {
        let Sources { host, policy, .. } = *self.sources;
        let is_package =
            |folder: &&Path| PACKAGE_FILES.iter().any(|it| host.kind(&folder.join(it)).is_some());
        let package = program.ancestors().skip(1).take(3).find(is_package)?;
        let is_missing =
            !policy.files.shows_host(package) && self.sources.check(&host.locate(package)).is_ok();
        is_missing.then(|| package.into())
    }

    /// Which of the agent's folders has this path, and the path in it.
    fn folder_of(&self, path: &Path) -> Option<(usize, PathBuf)> {
        self.setup.folders.iter().enumerate().find_map(|(index, FolderSetup { folder, .. })| {
            let real = self.sources.host.locate(&folder.users).real;
            let rest = path.strip_prefix(&folder.users).or(path.strip_prefix(real)).ok()?;
            Some((index, rest.into()))
        })
    }

    /// Has a file that passed the checks copied, or shown where it is.
    fn bring(&mut self, named: &Path, real: &Path) {
        if let Some((index, rest)) = self.folder_of(named) {
            self.setup.folders[index].files.insert(rest, real.into());
            return;
        }
        let Setup { shown, notes, .. } = &mut self.setup;
        if self.sources.is_writable(named) || shown.iter().any(|(path, _)| path == named) {
            return;
        }
        let is_shown = self.sources.policy.files.shows_host(real);
        let text = stockade_fs::read(real, MAX_TEXT).ok().filter(|_| !is_shown);
        let scrubbed = text.and_then(|text| without_tokens(&text));
        let what = notes.short(named);
        if shown.len() >= MAX_SHOWN {
            notes.needs_read(&what, "your set-up names too many files", real);
        } else if scrubbed.is_some() && !is_document(real) {
            notes.needs_read(&what, "it holds credentials", real);
        } else {
            if scrubbed.is_some() {
                notes.needs_read(
                    &format!("the tokens in {what}"),
                    "credentials are withheld",
                    real,
                );
            }
            shown.push((named.into(), scrubbed));
        }
    }
}
