//! Joins a named session, and starts its holder if there is none.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stockade_fs::lock;
use stockade_policy::{Mode, Policy};

use super::background;
use super::connection::HolderConnection;
use super::messages::{self, Accepted, Begin, Join, JoinReply, Opening, Refusal};
use super::network_options::NetworkOptions;
use crate::config::Config;
use crate::run::{Opened, Shared};
use crate::session::questions::{AskOptions, RunningCommand};
use crate::shell::{ShellCall, ShellState};
use crate::state::homes::{self, HomeOf};
use crate::state::{mount_point, short_hash};
use crate::{Error, NamedSession};

/// A holder that is ending as a client arrives drops the connection.
const ATTEMPTS: usize = 4;
/// A holder that has been stopped must not hang its clients.
const TIMEOUT: Duration = Duration::from_secs(20);

/// One command of a named session.
pub struct NamedCall<'a> {
    pub session: &'a NamedSession,
    pub options: AskOptions,
    pub running: Arc<RunningCommand>,
    /// For a shell's call, a socket that hangs up when the session ends.
    pub holder: Mutex<Option<UnixStream>>,
}

/// A connection, and what the holder has answered on it.
pub struct Answered {
    pub stream: UnixStream,
    pub accepted: Accepted,
    fds: Vec<OwnedFd>,
}

impl Shared for NamedCall<'_> {
    fn open(&self, config: &Config, command: &crate::Command) -> Result<Opened, Error> {
        let policy = config.resolve()?;
        let join = Opening::Join(Box::new(self.join(config, &policy, command)?));
        let step = format!("join the session {:?}", self.session.name);
        let mut attempts = 1..ATTEMPTS;
        let answered = loop {
            match ask(connect(self.session, config).map_err(Error::io(&step))?, &join) {
                Ok(answered) => break answered,
                Err(cause)
                    if cause.kind() != ErrorKind::WouldBlock && attempts.next().is_some() => {}
                Err(cause) => {
                    return Err(Error::io(&format!("{step}, whose holder doesn't answer"))(cause));
                }
            }
        };
        let answered = answered.map_err(|refusal| match refusal {
            Refusal::Unfit(why) => Error::invalid(format!("cannot {step}: {why}")),
            Refusal::Failed(why) => Error::confining(why),
        })?;
        self.enter(config, policy, command, answered)
    }
}

impl NamedCall<'_> {
    pub fn join(
        &self,
        config: &Config,
        policy: &Policy,
        command: &crate::Command,
    ) -> Result<Join, Error> {
        let NamedSession { name, idle, .. } = self.session;
        if name.is_empty() {
            return Err(Error::invalid("--session needs a name, and was given an empty one"));
        }
        let Begin { command, shell } = begin(command, policy.mode);
        Ok(Join {
            shell,
            session: name.clone(),
            command,
            asking: self.options,
            options: NetworkOptions::of(config, policy, *idle),
            own_options: NetworkOptions::own(config, policy, *idle),
        })
    }

    /// Starts on a sandbox in the namespaces that the holder has sent.
    pub fn enter(
        &self,
        config: &Config,
        mut policy: Policy,
        command: &crate::Command,
        Answered { stream, accepted, mut fds }: Answered,
    ) -> Result<Opened, Error> {
        let NamedSession { name, idle, .. } = self.session;
        let Accepted { settings, warning, shell, has_processes } = accepted;
        let processes = fds.pop_if(|_| has_processes);
        policy.warnings.extend(warning);
        let folder = mount_point(&config.places);
        let jail = config
            .backend()
            .and_then(|backend| backend.adopt(fds, policy.direct_network, &folder))
            .and_then(
                |shared| if shell.is_some() { shared.open_among(processes) } else { shared.open() },
            )
            .map_err(Error::confining)?;
        *lock(&self.holder) = shell.as_ref().and_then(|_| stream.try_clone().ok());
        let gateway = HolderConnection::new(stream, settings, config, *idle, self.running.clone());
        let home = Some(homes::open(&config.places, HomeOf::Named(name))?);
        let shell = shell.map(|state| ShellCall {
            state: command.takes_from(&state, false),
            save: Some(gateway.shell_saver()),
            new_bash: Default::default(),
            is_wider: false,
            has_room: true,
        });
        Ok(Opened { policy, jail, gateway: Some(Box::new(gateway)), home, shell })
    }
}

/// The part of a request that differs between calls with the same options.
pub fn begin(command: &crate::Command, mode: Mode) -> Begin {
    Begin { command: command.text(), shell: command.shell.as_ref().map(|it| shell_key(it, mode)) }
}

/// Sends a request to join, to borrow or to begin.
pub fn ask(
    stream: UnixStream,
    opening: &impl serde::Serialize,
) -> io::Result<Result<Answered, Refusal>> {
    messages::send(&stream, opening, &[])?;
    let (reply, fds): (JoinReply, _) = messages::receive(&stream)?;
    Ok(reply.map(|accepted| Answered { stream, accepted, fds }))
}

/// Each call chooses its mode, and nobody approves it. So no state passes from one mode to another.
fn shell_key(name: &str, mode: Mode) -> String {
    format!("{mode} {name}")
}

/// Another version's holder may speak otherwise, and another level's or fork's holds something else.
fn socket_name(session: &str, config: &Config) -> String {
    let (version, level) = (env!("CARGO_PKG_VERSION"), config.level());
    let fork = config.fork.as_ref().map_or("", |open| open.fork.id());
    short_hash(format!("{version} {level}{fork} {session}").as_bytes())
}

/// What the next call in this shell would take over. It starts no holder.
pub fn shell_state(config: &Config, mode: Mode, session: &str, shell: &str) -> ShellState {
    let ask = || {
        let stream = reach(config, session)?;
        messages::send(&stream, &Opening::Shell(shell_key(shell, mode)), &[])?;
        messages::receive(&stream)
    };
    ask().map(|(state, _)| state).unwrap_or_default()
}

/// Connects to a holder that is there already.
pub fn reach(config: &Config, session: &str) -> io::Result<UnixStream> {
    let stream = background::connect(&config.state.named(), &socket_name(session, config))?;
    stream.set_read_timeout(Some(TIMEOUT)).map(|()| stream)
}

fn connect(session: &NamedSession, config: &Config) -> io::Result<UnixStream> {
    let (folder, name) = (config.state.named(), socket_name(&session.name, config));
    let start = |command: &mut Command| {
        let status = command.process_group(0).spawn()?.wait();
        // A host that ignores SIGCHLD learns no status.
        match status {
            Ok(status) if !status.success() => Err(io::Error::other(status.to_string())),
            _ => Ok(()),
        }
    };
    let (stream, _) = background::connect_or_start((&folder, &name), &session.holder, start)?;
    stream.set_read_timeout(Some(TIMEOUT)).map(|()| stream)
}
