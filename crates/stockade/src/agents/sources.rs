//! Decides which of the user's files may be brought to a confined agent.
//!
//! A symlink, an import or a setting can name any file, so each is judged by where it leads.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stockade_fs::FileKind;
use stockade_guard::Deny;
use stockade_policy::files::{Effect, system};
use stockade_policy::protected_paths::fits;
use stockade_policy::{AgentFolder, AgentPreset, Base, Host, Kind, Located, Policy, within};

use super::notes::Notes;
use crate::Error;

const DOCUMENTS: &[&str] = &["adoc", "markdown", "md", "mdc", "mdx", "org", "rst", "txt"];

#[rustfmt::skip]
const PROGRAMS: &[&str] = &["bash", "cjs", "fish", "jar", "jq", "js", "lua", "mjs", "php", "pl", "py", "rb", "sh", "ts", "zsh"];

/// No agent reads these, and a repository's settings may hold a token.
const SKIPPED: &[&str] = &[".git", ".DS_Store", "__pycache__"];

/// A folder with more files than this is not an agent's set-up.
const MAX_FILES: usize = 100_000;

/// Why a file is not brought.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Denied,
    Secret,
    Private,
    Planted,
    TooWide,
}

impl Refusal {
    pub fn note(self, named: &Path, real: &Path, notes: &mut Notes) {
        let what = notes.short(named);
        let why = match self {
            Self::Denied => return notes.left_out(&what, "your policy denies it"),
            Self::TooWide => return notes.left_out(&what, "it leads to far more than a set-up"),
            Self::Secret => "it holds credentials",
            Self::Private => "it is among an agent's logins and history",
            Self::Planted => "a command could have made the link to it",
        };
        notes.needs_read(&what, why, real);
    }
}

#[derive(Clone)]
pub struct Sources<'a> {
    pub host: &'a dyn Host,
    pub policy: &'a Policy,
    /// Agents keep what they know of a linked work tree under this one's path.
    pub main_work_tree: PathBuf,
    deny: Deny,
    /// The folder of conversations, while this project's are being listed.
    history: Option<PathBuf>,
    /// Every agent's folders by real path, since people link one's instructions to another's.
    folders: Vec<(PathBuf, &'static AgentFolder)>,
}

impl<'a> Sources<'a> {
    pub fn new(host: &'a dyn Host, policy: &'a Policy) -> Result<Self, Error> {
        let (user, mut folders) = (&policy.places.user, Vec::new());
        for folder in AgentPreset::all().flat_map(|agent| agent.folders) {
            let places = [folder.of_user(host, user), folder.usual(host, user)];
            folders.extend(places.map(|path| (host.locate(&path).real, folder)));
        }
        folders.dedup_by(|a, b| a.0 == b.0 && std::ptr::eq(a.1, b.1));
        let deny = Deny::new(&policy.files.deny_globs, &policy.places.workspace);
        let main_work_tree = stockade_guard::main_work_tree(policy.places.origin());
        Ok(Self {
            host,
            policy,
            main_work_tree,
            deny: deny.map_err(Error::guarding)?,
            history: None,
            folders,
        })
    }

    /// The same, but what is in this private folder may be brought.
    pub fn with_history(&self, folder: &Path) -> Self {
        Self { history: Some(self.host.locate(folder).real), ..self.clone() }
    }

    /// Whether a command of this run could change what is at this real path.
    pub fn is_writable(&self, path: &Path) -> bool {
        within(path, &self.policy.places.workspace)
            || self.policy.files.effect_at(path) == Some(&Effect::Write)
    }

    /// Whether the user has granted this file, and with it any credential that it holds.
    pub fn is_granted(&self, real: &Path) -> bool {
        self.policy.files.is_granted(real, false)
    }

    /// The checks that even a login or a settings file must pass.
    pub fn check_route(&self, found: &Located) -> Result<(), Refusal> {
        let files = &self.policy.files;
        let is_denied = |path: &Path| {
            files.effect_at(path) == Some(&Effect::Denied)
                || files.is_user_hidden(path)
                || path.ancestors().any(|above| self.deny.matches(above))
        };
        if found.way().any(is_denied) {
            return Err(Refusal::Denied);
        }
        match found.links.iter().any(|(link, _)| self.is_writable(link)) {
            true if !files.shows_host(&found.real) => Err(Refusal::Planted),
            _ if system::is_virtual(&found.real) => Err(Refusal::TooWide),
            _ => Ok(()),
        }
    }

    pub fn check(&self, found: &Located) -> Result<(), Refusal> {
        self.check_route(found)?;
        let (real, is_folder) = (&found.real, found.kind == Some(Kind::Folder));
        if is_folder && self.is_too_wide(real) {
            return Err(Refusal::TooWide);
        }
        if self.is_granted(real) {
            return Ok(());
        }
        let holders = || self.folders.iter().filter(|(folder, _)| within(real, folder));
        let is_closed = self.policy.files.rule_for(real).is_some_and(|(at, rule)| {
            let is_scrubbed = matches!(rule.effect, Effect::Generated(_) | Effect::PrivateCopy(_));
            // An agent's whole folder is a credential store, of which some parts are harmless.
            is_scrubbed && !is_document(real)
                || rule.effect == Effect::Secret && !holders().any(|(folder, _)| folder == at)
        });
        if is_closed || !is_folder && stockade_guard::is_secret_by_name(real) {
            return Err(Refusal::Secret);
        }
        let lists = |list: &[&str], top: &Path| {
            let rest = real.strip_prefix(top).unwrap_or(real);
            list.iter().any(|entry| begins_with(rest, entry))
        };
        let is_listed =
            holders().any(|(top, it)| lists(it.instructions, top) || lists(it.copied, top));
        let is_harmless = || {
            !holders().any(|(top, it)| lists(it.private, top) || lists(it.logins, top))
                && (is_folder || is_document(real) || is_program(real))
        };
        let is_history = self.history.as_ref().is_some_and(|folder| within(real, folder));
        match is_listed || is_history || holders().next().is_none() || is_harmless() {
            true => Ok(()),
            false => Err(Refusal::Private),
        }
    }

    fn is_too_wide(&self, folder: &Path) -> bool {
        let user = &self.policy.places.user;
        let bases = [Base::Config, Base::Data].map(|base| user.folder(self.host, base));
        let agents = self.folders.iter().map(|(folder, _)| folder);
        system::is_reserved(folder)
            || user.homes.iter().chain(&bases).chain(agents).any(|it| within(it, folder))
    }

    /// The real path of each file at or under `top` that may be brought, with its path as named.
    pub fn files(&self, top: &Path, notes: &mut Notes) -> Vec<(PathBuf, PathBuf)> {
        let mut files = Vec::new();
        self.add_files(top.into(), self.host.locate(top), &mut Vec::new(), &mut files, notes);
        if files.len() >= MAX_FILES {
            notes.left_out(&format!("some of {}", notes.short(top)), "it has too many files");
        }
        files
    }

    fn add_files(
        &self,
        named: PathBuf,
        found: Located,
        above: &mut Vec<PathBuf>,
        files: &mut Vec<(PathBuf, PathBuf)>,
        notes: &mut Notes,
    ) {
        if !matches!(found.kind, Some(Kind::File | Kind::Folder)) || files.len() >= MAX_FILES {
            return;
        }
        let is_linked_secret = named.file_name() != found.real.file_name()
            && stockade_guard::has_secret_name(&named)
            && !self.is_granted(&found.real);
        match self.check(&found) {
            Err(refusal) => refusal.note(&named, &found.real, notes),
            Ok(()) if is_linked_secret => Refusal::Secret.note(&named, &found.real, notes),
            Ok(()) if found.kind == Some(Kind::File) => files.push((named, found.real)),
            // A link back to a folder above would never end.
            Ok(()) if above.iter().any(|it| within(it, &found.real)) => {}
            Ok(()) => {
                let entries = stockade_fs::list(&found.real).unwrap_or_else(|error| {
                    notes.left_out(&notes.short(&named), &error.to_string());
                    Vec::new()
                });
                above.push(found.real.clone());
                for (name, kind) in entries {
                    let real = found.real.join(&name);
                    let plain =
                        |kind| Located { real: real.clone(), kind: Some(kind), links: Vec::new() };
                    let inner = match kind {
                        _ if SKIPPED.iter().any(|skipped| name == *skipped) => continue,
                        FileKind::Socket | FileKind::Other => continue,
                        FileKind::File => plain(Kind::File),
                        FileKind::Folder => plain(Kind::Folder),
                        FileKind::Symlink => self.host.locate(&real),
                    };
                    self.add_files(named.join(name), inner, above, files, notes);
                }
                above.pop();
            }
        }
    }
}

/// Whether a relative path is, or lies under, an entry of a preset's list.
fn begins_with(path: &Path, entry: &str) -> bool {
    let mut names = path.iter();
    entry.split('/').all(|part| names.next().is_some_and(|it| fits(part, it.as_encoded_bytes())))
}

fn has_extension(path: &Path, list: &[&str]) -> bool {
    path.extension().is_some_and(|it| list.iter().any(|known| it.eq_ignore_ascii_case(known)))
}

pub fn is_document(path: &Path) -> bool {
    has_extension(path, DOCUMENTS)
}

/// On some file systems every file is executable, so a mode counts only with no extension.
pub fn is_program(path: &Path) -> bool {
    let is_executable = || path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o100 != 0);
    has_extension(path, PROGRAMS) || path.extension().is_none() && is_executable()
}
