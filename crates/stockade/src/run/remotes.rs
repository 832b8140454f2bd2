//! Asks a repository's remote what it has, from a sandbox of its own with the run's grants.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use stockade_guard::{AskRemote, Remote};
use stockade_policy::Host;
use stockade_policy::files::Effect;

use crate::config::Config;
use crate::{Command, Mode, Sandbox};

const TIMEOUT: Duration = Duration::from_secs(20);
/// Room for a million branches and tags.
const MAX_BYTES: u64 = 256 << 20;

/// The options of the run.
pub struct Remotes(pub Sandbox);

impl AskRemote for Remotes {
    fn list(&self, Remote { git_folder, name, local }: &Remote) -> Option<Vec<u8>> {
        let sandbox = Sandbox {
            snapshot_observer: None,
            records: Some(false),
            recorder: None,
            traces: false,
            publishes: false,
            ..self.0.clone()
        };
        let config = Config::load(&sandbox).ok()?;
        let policy = config.resolve().ok()?;
        let is_beyond_commands = |path: &Path| {
            let found = config.host.locate(path);
            let mut links = found.links.iter();
            policy.files.effect_at(&found.real) == Some(&Effect::Read)
                && links.all(|(link, _)| policy.files.effect_at(link) != Some(&Effect::Write))
        };
        if !local.as_deref().is_none_or(is_beyond_commands) {
            return None;
        }
        // A project's own folders of programs are the command's to fill.
        let folders = std::env::split_paths(&policy.env.get("PATH")?.value);
        let path =
            std::env::join_paths(folders.filter(|it| it.is_absolute() && is_beyond_commands(it)));
        let target = local.as_ref().map_or(name.as_os_str(), |local| local.as_os_str());
        let list = ["ls-remote", "--heads", "--tags", "--"].map(OsStr::new);
        let git_folder = policy.places.placement.to_sandbox(git_folder);
        let arguments =
            ["git".as_ref(), "--git-dir".as_ref(), git_folder.as_os_str()].into_iter().chain(list);
        let command = Command::new(arguments.chain([target]))
            .env("PATH", path.ok().filter(|path| !path.is_empty())?)
            .env("GIT_TERMINAL_PROMPT", "0")
            .cwd(&policy.places.workspace)
            .timeout(TIMEOUT);
        let sandbox = sandbox.mode(Mode::ReadOnly).max_output(MAX_BYTES);
        let report = super::start(&sandbox, &command, (&super::Unshared, None))
            .ok()?
            .wait(None, None)
            .ok()?;
        (report.exit_code == 0).then(|| report.stdout.text.into_bytes())
    }
}
