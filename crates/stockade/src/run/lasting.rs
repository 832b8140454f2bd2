//! Gives a session's command the home folder and the `/var/tmp` that last.

use std::fs;
use std::sync::Arc;

use stockade_fs::CheckedPath;
use stockade_guard::OwnSecrets;
use stockade_jail::{PendingSandbox, SessionHome};
use stockade_policy::files::{Effect, Lasting, Rule};
use stockade_policy::{Base, Host, Kind, Mode, Policy};

use crate::config::Config;
use crate::{Command, Error};

/// In a home's folder, once a command that could change the workspace has used it.
const HAS_WRITER: &str = "has-writer";

/// No git config is larger.
const MAX_CONFIG_BYTES: u64 = 4 << 20;

/// The secrets that the session's commands have made, and that this one may use.
pub fn own_secrets(home: Option<&SessionHome>) -> Result<OwnSecrets, Error> {
    let own = home.map(|home| OwnSecrets::of_session(home.folder())).transpose();
    own.map(Option::unwrap_or_default).map_err(Error::io("open the session's list of its secrets"))
}

/// Call it once the policy has all its rules.
pub fn keep_home(
    home: &Arc<SessionHome>,
    (config, command): (&Config, &Command),
    policy: &mut Policy,
    jail: &mut dyn PendingSandbox,
) -> Result<(), Error> {
    let marker = home.folder().join(HAS_WRITER);
    let has_writer = config.host.kind(&marker).is_some();
    if policy.mode != Mode::ReadOnly && !has_writer {
        fs::write(&marker, "").map_err(Error::io("prepare the session's home folder"))?;
    }
    if policy.mode == Mode::FullAccess || !jail.keep_home(home).map_err(Error::confining)? {
        return Ok(());
    }
    let lasting = Lasting {
        root: home.root(),
        has_home: !command.has_new_home,
        // What a narrower command left there, a wider one would run.
        is_read_only: policy.mode == Mode::ReadOnly && has_writer,
        ..Lasting::default()
    };
    if command.has_new_home {
        add_safe_git_settings(&config.host, &lasting, policy);
    }
    policy.files.make_lasting(&config.host, &lasting);
    Ok(())
}

/// Gives a new home folder those of the session's global git settings that can't run a program.
fn add_safe_git_settings(host: &dyn Host, lasting: &Lasting, policy: &mut Policy) {
    let user = &policy.places.user;
    for path in [user.folder(host, Base::Config).join("git/config"), user.home.join(".gitconfig")] {
        let path = host.locate(&path).real;
        let users = match policy.files.effect_at(&path) {
            Some(Effect::Generated(text)) => &text[..],
            Some(Effect::Discarded) => &[],
            _ => continue,
        };
        let own = CheckedPath::new(&lasting.place(&path)).read(0, MAX_CONFIG_BYTES).ok();
        if let Some(text) = own.and_then(|it| stockade_guard::with_safe_settings(users, &it.0)) {
            let effect = Effect::Generated(text.into());
            policy.files.insert(&path, Rule::built_in(effect, Some(Kind::File), "git settings"));
        }
    }
}
