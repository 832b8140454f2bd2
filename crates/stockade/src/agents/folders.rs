//! Where a folder of the user's is, and the version of it that a confined agent has.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use stockade_fs::{FileKind, Folder};
use stockade_policy::files::{Effect, Rule, system};
use stockade_policy::{AgentFolder, AgentPreset, Host, Kind, Policy};

use crate::state::WorkspaceState;

/// One of a preset's folders, on this host.
pub struct KeptFolder {
    pub preset: &'static AgentFolder,
    /// The user's, as they spell it.
    pub users: PathBuf,
    /// The confined agent's, in the state folder. All that is in it is the command's.
    pub kept: PathBuf,
}

impl KeptFolder {
    pub fn all(agent: &AgentPreset, host: &dyn Host, policy: &Policy) -> Vec<Self> {
        let locate = |preset: &'static AgentFolder| {
            let users = preset.of_user(host, &policy.places.user);
            let name = format!("{}{}", agent.name, preset.suffix);
            Self { preset, users, kept: WorkspaceState::of(&policy.places).agent(&name) }
        };
        agent.folders.iter().map(locate).collect()
    }

    /// Beside the agent's folder and out of its reach, this notes what came from the user's.
    pub fn given(&self, name: &str) -> PathBuf {
        self.kept.with_extension("given").join(name)
    }

    /// Where it is shown if the usual place is taken.
    fn spare_place(&self) -> PathBuf {
        Path::new(system::GENERATED).join(self.preset.suffix).join(self.preset.path)
    }

    /// Shows the agent's folder, in place of the user's where that is possible.
    pub fn show(&self, agent: &AgentPreset, host: &dyn Host, policy: &mut Policy) {
        let usual = self.preset.usual(host, &policy.places.user);
        let found = host.locate(&usual);
        // The agent's own program may be installed in there.
        let is_free = !policy.files.has_rules_under(&found.real)
            && found.real.parent().and_then(|home| policy.files.effect_at(home))
                == Some(&Effect::Discarded)
            && matches!(
                policy.files.effect_at(&found.real),
                Some(Effect::Discarded | Effect::Secret)
            );
        let kept = Effect::Kept(self.kept.clone());
        let rule = Rule::built_in(kept, Some(Kind::Folder), format!("--agent {}", agent.name));
        let place = if is_free {
            policy.files.show(found, rule);
            usual
        } else if self.preset.variable.is_some() {
            policy.files.insert(&self.spare_place(), rule);
            self.spare_place()
        } else {
            return;
        };
        if let Some(variable) = self.preset.variable {
            let named = place.parent().filter(|_| self.preset.names_parent).unwrap_or(&place);
            policy.env.set(variable, named);
        }
    }

    /// Its real path for the command, once the back end has set the variables.
    pub fn inside(&self, host: &dyn Host, policy: &Policy) -> Option<PathBuf> {
        let named = Path::new(&policy.env.get(self.preset.variable?)?.value);
        let path =
            if self.preset.names_parent { named.join(self.preset.path) } else { named.into() };
        Some(host.locate(&path).real)
    }

    /// Codex trusts a hook by its file's path, and resolves symlinks in that only at times.
    pub fn resolve_variable(&self, host: &dyn Host, policy: &mut Policy) {
        let variable = self.preset.variable.filter(|_| !self.preset.names_parent);
        if let Some((variable, inside)) = variable.zip(self.inside(host, policy)) {
            policy.env.set(variable, inside);
        }
    }

    /// The spellings of the user's folder that lead nowhere inside, and what must stand for them.
    pub fn relocation(&self, host: &dyn Host, policy: &Policy) -> Relocation {
        let Some(inside) = self.inside(host, policy) else { return Relocation::default() };
        let (user, real) = (&policy.places.user, host.locate(&self.users).real);
        let spare = self.spare_place();
        let is_usual = self.users == self.preset.usual(host, user)
            && policy.files.rule_for(&spare).is_none_or(|(at, _)| at != spare);
        let mut from = Vec::new();
        if let Some(rest) = self.users.strip_prefix(&user.home).ok().filter(|_| !is_usual) {
            from.extend(["~", "$HOME", "${HOME}"].map(|home| Path::new(home).join(rest)));
        }
        if real != inside {
            from.extend([real, self.users.clone()]);
            from.dedup();
        }
        let text = |path: &Path| format!("{}/", path.display());
        Relocation { from: from.iter().map(|path| text(path)).collect(), to: text(&inside) }
    }

    /// Opens the folder that is to hold `path`. What the command has put in its way is removed.
    pub fn folder_for<'p>(&self, path: &'p Path) -> io::Result<(Folder, &'p OsStr)> {
        let (above, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let folder = Folder::open(&self.kept.join(above)).or_else(|_| {
            let mut at = self.kept.clone();
            for part in above {
                let parent = Folder::create(&at)?;
                if parent.status(part).is_ok_and(|it| it.kind != FileKind::Folder) {
                    parent.remove(part)?;
                }
                at.push(part);
            }
            Folder::create(&at)
        })?;
        Ok((folder, name))
    }

    /// Puts a private file at `path`, in one step and through no symlink.
    pub fn write(&self, path: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
        let (folder, name) = self.folder_for(path.as_ref())?;
        folder.replace(name, |draft| folder.write_new(draft, content, 0o600))
    }
}

/// Points the paths in a text at the agent's folder.
#[derive(Clone, Default)]
pub struct Relocation {
    from: Vec<String>,
    to: String,
}

impl Relocation {
    pub fn apply(&self, text: &str) -> String {
        self.from.iter().fold(text.into(), |text, from| text.replace(from, &self.to))
    }
}
