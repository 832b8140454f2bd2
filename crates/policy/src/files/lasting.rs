//! The private folders that last from one of a session's commands to the next.

use std::path::{Path, PathBuf};

use super::{Effect, Files, Rule};
use crate::decision::Source;
use crate::host::{Host, Kind, within};

/// The temporary folder that outlasts a restart, as it does on any machine.
pub const VAR_TMP: &str = "/var/tmp";

/// Where a command with mounts of its own finds the host's [`Lasting::merged`] folders.
const HOST_VIEW: &str = "/.stockade-host";

/// The folders of the home that the host may have programs in, and that commands install into.
const INSTALL_FOLDERS: &[&str] = &[".local/bin", ".local/lib"];

/// How the names of the folders in those begin, which hold many packages side by side.
const PACKAGE_FOLDERS: &[&str] = &["python", "site-packages", "node_modules", "@"];

/// `sed -i` and `ln -sf` replace a file through one beside it, named so with six more characters.
const REPLACING: &[&str] = &["sed", "Cu"];

/// How a session keeps its private folders.
#[derive(Clone, Debug, Default)]
pub struct Lasting {
    /// A folder of Stockade's that stands for `/` in their paths.
    pub root: PathBuf,
    /// False if this command gets a new home folder, and only `/var/tmp` lasts.
    pub has_home: bool,
    /// Whether this command can only read the home folder.
    pub is_read_only: bool,
    /// A `TMPDIR` that lasts. It is made when a command starts with it.
    pub tmpdir: PathBuf,
    /// The folders that are the session's own, and have a link to each of the host's entries.
    pub merged: Vec<PathBuf>,
    /// Those entries, each folder before what is in it.
    pub host_entries: Vec<(PathBuf, HostEntry)>,
}

/// What the host has in a merged folder.
#[derive(Clone, Debug)]
pub enum HostEntry {
    /// A folder that is merged in turn.
    Packages,
    /// A symlink with this text.
    Link(PathBuf),
    /// Anything else.
    Whole,
}

impl Lasting {
    /// Where the file that commands know by `path` is stored.
    pub fn place(&self, path: &Path) -> PathBuf {
        self.root.iter().chain(path.iter().skip(1)).collect()
    }

    /// Where a command with mounts of its own finds the host's side of a merged path.
    pub fn host_view(path: &Path) -> PathBuf {
        Path::new(HOST_VIEW).iter().chain(path.iter().skip(1)).collect()
    }

    fn list(&mut self, host: &dyn Host, folder: &Path) -> Option<()> {
        for (name, kind) in host.entries(folder)? {
            let begins = |start: &&str| name.as_encoded_bytes().starts_with(start.as_bytes());
            let path = folder.join(&name);
            if kind == Kind::Folder && PACKAGE_FOLDERS.iter().any(begins) {
                // The packages in `site-packages` may have such names too.
                if !folder.ends_with("site-packages")
                    && (!folder.ends_with("node_modules") || begins(&"@"))
                {
                    self.host_entries.push((path.clone(), HostEntry::Packages));
                    self.list(host, &path)?;
                    continue;
                }
            }
            let text = (kind == Kind::Link).then(|| host.link_target(&path)).flatten();
            self.host_entries.push((path, text.map_or(HostEntry::Whole, HostEntry::Link)));
        }
        Some(())
    }
}

impl Files {
    /// The `TMPDIR` that lasts, if `env` names it.
    pub fn lasting_tmpdir_in(&self, env: &crate::Environment) -> Option<&Path> {
        let tmpdir = &*self.lasting.as_ref()?.tmpdir;
        (env.get("TMPDIR")?.value == tmpdir).then_some(tmpdir)
    }

    /// Makes the home folder and `/var/tmp` the session's. Call it once all rules are there.
    pub fn make_lasting(&mut self, host: &dyn Host, lasting: &Lasting) {
        let folders = Vec::from_iter(INSTALL_FOLDERS.iter().map(|name| self.home.join(name)));
        self.merge(host, lasting, folders);
    }

    /// The same for the new rules of a running command, for which no other folder can be merged.
    pub fn follow_lasting(&mut self, host: &dyn Host, lasting: &Lasting) {
        self.merge(host, lasting, lasting.merged.clone());
    }

    fn merge(&mut self, host: &dyn Host, lasting: &Lasting, folders: Vec<PathBuf>) {
        let mut lasting =
            Lasting { merged: Vec::new(), host_entries: Vec::new(), ..lasting.clone() };
        for folder in folders {
            let is_toolchain = |rule: &Rule| {
                (&rule.effect, rule.kind, &rule.source)
                    == (&Effect::Read, Some(Kind::Folder), &Source::BuiltIn)
            };
            // The links would lead past a rule that hides something in it.
            let can_merge = lasting.has_home
                && self.rules.get(folder.as_os_str()).is_some_and(is_toolchain)
                && folder.parent().and_then(|it| self.effect_at(it)) == Some(&Effect::Discarded)
                && !self.has_rules_under(&folder)
                && self.deny_folders.iter().all(|it| !within(it, &folder) && !within(&folder, it));
            let listed = lasting.host_entries.len();
            if can_merge && lasting.list(host, &folder).is_some() {
                self.rules.remove(folder.as_os_str());
                self.links.retain(|link, _| !within(link, &folder));
                lasting.merged.push(folder);
            } else {
                lasting.host_entries.truncate(listed);
            }
        }
        self.lasting = Some(lasting);
    }

    /// The lasting folder that holds a command's file at this path, if one does.
    pub fn lasting_folder(&self, path: &Path) -> Option<&Path> {
        let lasting = self.lasting.as_ref()?;
        let (at, rule) = self.rule_for(path)?;
        match rule.effect {
            Effect::Discarded => lasting.has_home.then_some(at),
            Effect::Temporary => (at == Path::new(VAR_TMP)).then_some(at),
            // In a private folder, these put nothing of the host's at their path.
            Effect::Secret | Effect::Denied | Effect::Protected | Effect::Generated(_) => {
                self.lasting_folder(at.parent()?)
            }
            Effect::Layered if rule.kind.is_none() => self.lasting_folder(at.parent()?),
            _ => None,
        }
    }

    /// Whether this path is in a lasting home folder that this command may not change.
    pub fn is_in_read_only_home(&self, path: &Path) -> bool {
        self.lasting.as_ref().is_some_and(|it| it.is_read_only)
            && self.lasting_folder(path).is_some_and(|it| it != Path::new(VAR_TMP))
    }

    /// Whether a new name in a lasting home serves only to replace a settings file there.
    pub(super) fn replaces_settings(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_random =
            |rest: &str| rest.len() == 6 && rest.bytes().all(|it| it.is_ascii_alphanumeric());
        let is_temporary = path.parent() == Some(&self.home)
            && REPLACING.iter().any(|start| name.strip_prefix(start).is_some_and(is_random));
        // Git's file may be in `~/dotfiles`.
        let is_lock = name.ends_with(".lock")
            && matches!(self.effect_at(&path.with_extension("")), Some(Effect::Generated(_)));
        (is_temporary || is_lock) && self.lasting_folder(path).is_some()
    }

    /// The folders of [`Lasting::merged`].
    pub fn merged_folders(&self) -> impl Iterator<Item = &Path> {
        self.lasting.iter().flat_map(|it| &it.merged).map(PathBuf::as_path)
    }

    /// Whether this path is in one of them.
    pub fn is_merged(&self, path: &Path) -> bool {
        self.merged_folders().any(|folder| within(path, folder))
    }
}
