//! The kinds of grant that a denial can name, and that can be given while a command runs.

use super::Settings;
use crate::error::Invalid;
use crate::network::Publish;

/// One flag that allows something.
#[derive(Debug)]
pub struct GrantKind {
    /// Its name in `stockade allow`.
    pub word: &'static str,
    /// Its name as an option of `run`.
    pub flag: &'static str,
    /// What follows it.
    pub target: Target,
    add: fn(&mut Settings, &str) -> Result<(), Invalid>,
}

/// What a grant names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A path.
    Path,
    /// A host, a request, a port or a variable.
    Text,
    /// The flag stands alone.
    Nothing,
}

macro_rules! kinds {
    ($($word:literal, $flag:literal, $target:ident, |$settings:ident, $text:tt| $add:expr;)*) => {
        &[$(GrantKind {
            word: $word,
            flag: $flag,
            target: Target::$target,
            add: |$settings, $text| {
                $add;
                Ok(())
            },
        },)*]
    };
}

impl GrantKind {
    /// Every kind.
    pub const ALL: &[Self] = kinds! {
        "read", "--allow-read", Path, |it, path| it.read.push(path.into());
        "write", "--allow-write", Path, |it, path| it.write.push(path.into());
        "socket", "--allow-socket", Path, |it, path| it.sockets.push(path.into());
        "device", "--allow-device", Path, |it, path| it.devices.push(path.into());
        "host", "--allow-host", Text, |it, host| it.network.hosts.push(host.into());
        "request", "--allow-request", Text, |it, text| it.network.requests.push(text.into());
        "address", "--add-host", Text, |it, pair| it.network.addresses.push(pair.into());
        "port", "--allow-port", Text, |it, text| it.network.ports.push(port(text)?);
        "localhost", "--allow-localhost", Nothing, |it, _| it.network.localhost = Some(true);
        "publish", "--publish", Text, |it, text| it.network.publish.push(publish(text)?);
        "env", "--env", Text, |it, name| it.env.push((variable(name)?.into(), None));
        "ssh-agent", "--ssh-agent", Nothing, |it, _| it.network.ssh_agent = Some(true);
        "gpg-agent", "--gpg-agent", Nothing, |it, _| it.network.gpg_agent = Some(true);
    };

    /// The kind with this flag.
    pub fn of_flag(flag: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|kind| kind.flag == flag)
    }

    /// The kind with this name.
    pub fn of_word(word: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|kind| kind.word == word)
    }

    /// Grants `target` in `settings`.
    pub fn add(&self, settings: &mut Settings, target: &str) -> Result<(), Invalid> {
        (self.add)(settings, target)
    }
}

fn port(text: &str) -> Result<u16, Invalid> {
    text.parse().map_err(|_| Invalid(format!("{text:?} is not a port")))
}

fn publish(text: &str) -> Result<Publish, Invalid> {
    text.parse::<Publish>().map_err(|error| Invalid(error.to_string()))
}

/// A value would be stored, and shown to whoever lists the grants.
fn variable(text: &str) -> Result<&str, Invalid> {
    match text.split_once('=') {
        Some((name, _)) => Err(Invalid(format!("name the variable {name:?} without a value"))),
        None => Ok(text),
    }
}
