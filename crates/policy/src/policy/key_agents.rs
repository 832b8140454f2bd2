//! What ssh and gpg need in order to use the user's agents, with no private key inside.

use std::path::{Path, PathBuf};

use super::Policy;
use crate::decision::Source;
use crate::error::{Invalid, refuse};
use crate::files::{Effect, Rule};
use crate::host::{Host, Kind, Located, within};
use crate::settings::Mode;
use crate::settings::Settings;

const SSH: &str = "--ssh-agent";
const GPG: &str = "--gpg-agent";

/// Shown from `~/.ssh`, with the public keys.
const SSH_FILES: &[&str] = &["known_hosts", "known_hosts2", "allowed_signers"];
/// These name host sockets that aren't there, or hold values that may be secret.
const DROPPED_SSH_SETTINGS: &[&str] =
    &["controlmaster", "controlpath", "controlpersist", "identityagent", "setenv"];
/// ssh itself stops at 16.
const INCLUDE_DEPTH: usize = 4;
const SYSTEM_SSH_SETTINGS: &str = "/etc/ssh/ssh_config.d";

/// Shown from GnuPG's folder. None holds a private key.
const GPG_FILES: &[&str] = &[
    "pubring.kbx",
    "pubring.gpg",
    "public-keys.d/pubring.db",
    "trustdb.gpg",
    "gpg.conf",
    "common.conf",
];
/// The agent's restricted socket. Its main one would export keys on request.
const GPG_SOCKET: &str = "S.gpg-agent.extra";

pub fn resolve(host: &dyn Host, policy: &mut Policy, layers: &[Settings]) -> Result<(), Invalid> {
    if policy.ssh_agent || policy.direct_network || !policy.network.is_closed() {
        // ssh refuses included files unless root or the user owns them, and inside, root is nobody.
        for (name, _) in host.entries(Path::new(SYSTEM_SSH_SETTINGS)).unwrap_or_default() {
            let found = host.locate(&Path::new(SYSTEM_SSH_SETTINGS).join(name));
            if let Some(text) =
                host.read(&found.real).filter(|_| policy.files.shows_host(&found.real))
            {
                policy.files.generate(found, text, "ssh settings");
            }
        }
    }
    // A remembered grant outlasts its agent, and must not stop every run.
    let is_required = |asked: fn(&Settings) -> Option<bool>| {
        layers.iter().any(|it| it.source != Source::Remembered && asked(it) == Some(true))
    };
    if policy.ssh_agent {
        policy.ssh_agent =
            optional(ssh(host, policy), is_required(|it| it.network.ssh_agent), policy)?;
    }
    if policy.gpg_agent {
        policy.gpg_agent =
            optional(gpg(host, policy), is_required(|it| it.network.gpg_agent), policy)?;
    }
    Ok(())
}

/// Whether the agent is there.
fn optional(
    found: Result<(), Invalid>,
    is_required: bool,
    policy: &mut Policy,
) -> Result<bool, Invalid> {
    match found {
        Err(why) if !is_required => policy.warnings.push(why.0),
        found => return found.map(|()| true),
    }
    Ok(false)
}

fn ssh(host: &dyn Host, policy: &mut Policy) -> Result<(), Invalid> {
    let path = host.path_variable("SSH_AUTH_SOCK");
    let Some((path, socket)) = path.and_then(|path| Some((path, socket_at(host, policy, path)?)))
    else {
        refuse!("{SSH} needs a running agent, and $SSH_AUTH_SOCK names none; start `ssh-agent`");
    };
    policy.env.set("SSH_AUTH_SOCK", path);
    policy.files.show_built_in(socket, Effect::Socket, SSH);
    if policy.mode == Mode::FullAccess {
        return Ok(());
    }
    // ssh looks in the home folder of /etc/passwd, and git and users in $HOME.
    let homes = policy.places.user.homes.clone();
    for home in &homes {
        let shown = home.join(".ssh");
        let own = if host.locate(&shown).kind.is_some() { home } else { &homes[0] };
        let real = own.join(".ssh");
        for (name, _) in host.entries(&host.locate(&real).real).unwrap_or_default() {
            if name.to_str().is_some_and(|name| name.ends_with(".pub") || SSH_FILES.contains(&name))
                && let Some(text) = read(host, policy, &real.join(&name))
            {
                policy.files.show_scrubbed(host, host.locate(&shown.join(name)), text, SSH);
            }
        }
        ssh_settings(host, policy, &real.join("config"), &shown.join("config"), 0);
    }
    Ok(())
}

/// Shows a settings file at `shown`, and those that it includes where they are.
fn ssh_settings(host: &dyn Host, policy: &mut Policy, real: &Path, shown: &Path, depth: usize) {
    let Some(text) = read(host, policy, real).filter(|_| depth <= INCLUDE_DEPTH) else { return };
    let text = String::from_utf8_lossy(&text);
    if text.contains("PRIVATE KEY-----") {
        return;
    }
    let mut kept = String::new();
    for line in text.split_inclusive('\n') {
        let mut words = line.split([' ', '\t', '=', '"', '\r', '\n']).filter(|w| !w.is_empty());
        let keyword = words.next().unwrap_or_default().to_ascii_lowercase();
        if keyword == "include" {
            let user = &policy.places.user;
            let patterns = words.map(|word| user.expand(Path::new(word), &user.home.join(".ssh")));
            for path in patterns.flat_map(|pattern| matching(host, &pattern)).collect::<Vec<_>>() {
                ssh_settings(host, policy, &path, &path, depth + 1);
            }
        }
        if !DROPPED_SSH_SETTINGS.contains(&keyword.as_str()) && !keyword.starts_with('#') {
            kept.push_str(line);
        }
    }
    policy.files.show_scrubbed(host, host.locate(shown), kept.into(), SSH);
}

/// The paths that match, where the last name may hold one `*`.
fn matching(host: &dyn Host, pattern: &Path) -> Vec<PathBuf> {
    let parts = pattern.file_name().and_then(|name| name.to_str()?.split_once('*'));
    let Some((folder, (start, end))) = pattern.parent().zip(parts) else {
        return vec![pattern.to_owned()];
    };
    let names =
        host.entries(folder).into_iter().flatten().filter_map(|(name, _)| name.into_string().ok());
    names.filter(|n| n.starts_with(start) && n.ends_with(end)).map(|n| folder.join(n)).collect()
}

fn gpg(host: &dyn Host, policy: &mut Policy) -> Result<(), Invalid> {
    let usual = policy.places.user.home.join(".gnupg");
    let home: PathBuf = host.path_variable("GNUPGHOME").unwrap_or(&usual).components().collect();
    let mut runtime = PathBuf::from(format!("/run/user/{}/gnupg", host.ids().0));
    if home != usual {
        runtime.push(socket_folder(&home));
    }
    let folders = [runtime, home.clone()];
    let Some(socket) = folders.iter().find_map(|at| socket_at(host, policy, &at.join(GPG_SOCKET)))
    else {
        refuse!("{GPG} needs a running agent; start it with `gpgconf --launch gpg-agent`");
    };
    policy.env.set("GNUPGHOME", &home);
    let found = host.locate(&home);
    if policy.files.shows_host(&found.real) {
        policy.files.show_built_in(socket, Effect::Socket, GPG);
        return Ok(());
    }
    // gpg makes lock files beside its keyring.
    policy.files.show(found, Rule::built_in(Effect::Temporary, Some(Kind::Folder), GPG));
    for found in GPG_FILES.iter().map(|name| host.locate(&home.join(name))) {
        if found.kind == Some(Kind::File) && !is_planted(policy, &found) {
            policy.files.show_built_in(found, Effect::Read, GPG);
        }
    }
    // A plain file in a socket's place tells gpg where the socket is.
    let pointer = format!("%Assuan%\nsocket={}\n", socket.real.display());
    for folder in [socket.real.parent().unwrap_or(&home), &home] {
        let place = host.locate(&folder.join("S.gpg-agent"));
        policy.files.generate(place, pointer.clone().into(), GPG);
    }
    policy.files.show_built_in(socket, Effect::Socket, GPG);
    Ok(())
}

/// GnuPG names it after the first 120 bits of the SHA-1 of its home folder, in z-base-32.
fn socket_folder(home: &Path) -> String {
    let hash = <sha1::Sha1 as sha1::Digest>::digest(home.as_os_str().as_encoded_bytes());
    let bits = hash[..15].iter().fold(0u128, |bits, &byte| bits << 8 | u128::from(byte));
    let letter = |at| b"ybndrfg8ejkmcpqxot1uwisza345h769"[(bits >> (5 * at)) as usize & 31] as char;
    format!("d.{}", (0..24).rev().map(letter).collect::<String>())
}

fn socket_at(host: &dyn Host, policy: &Policy, path: &Path) -> Option<Located> {
    Some(host.locate(path)).filter(|at| at.kind == Some(Kind::Socket) && !is_planted(policy, at))
}

/// What lies in the workspace is a command's to change, so it decides nothing here.
fn read(host: &dyn Host, policy: &Policy, path: &Path) -> Option<Vec<u8>> {
    let found = host.locate(path);
    let is_ours = !is_planted(policy, &found)
        && !within(&found.real, &policy.places.workspace)
        && policy.files.effect_at(&found.real) != Some(&Effect::Denied);
    is_ours.then(|| host.read(&found.real))?
}

fn is_planted(policy: &Policy, found: &Located) -> bool {
    found.links.iter().any(|(link, _)| within(link, &policy.places.workspace))
}
