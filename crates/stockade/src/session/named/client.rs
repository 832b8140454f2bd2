//! Joins a named session, and starts its holder if there is none.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stockade_fs::lock;
use stockade_policy::Mode;

use super::connection::HolderConnection;
use super::holder::SOCKET_VARIABLE;
use super::messages::{self, Join, JoinReply, Opening};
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
    pub command: String,
    pub options: AskOptions,
    pub running: Arc<RunningCommand>,
    /// For a shell's call, a socket that hangs up when the session ends.
    pub holder: Mutex<Option<UnixStream>>,
}

impl Shared for NamedCall<'_> {
    fn open(&self, config: &Config, command: &crate::Command) -> Result<Opened, Error> {
        let NamedSession { name, idle, .. } = self.session;
        let mut policy = config.resolve()?;
        if name.is_empty() {
            return Err(Error::invalid("--session needs a name, and was given an empty one"));
        }
        let join = Opening::Join(Box::new(Join {
            shell: command.shell.as_ref().map(|name| shell_key(name, policy.mode)),
            session: name.clone(),
            command: self.command.clone(),
            asking: self.options,
            options: NetworkOptions::of(config, &policy, *idle),
            own_options: NetworkOptions::own(config, &policy, *idle),
        }));
        let step = format!("join the session {name:?}");
        let mut attempts = 1..ATTEMPTS;
        let (stream, (reply, mut fds)) = loop {
            let stream = connect(self.session, config).map_err(Error::io(&step))?;
            match messages::send(&stream, &join, &[]).and_then(|()| messages::receive(&stream)) {
                Ok(reply) => break (stream, reply),
                Err(cause)
                    if cause.kind() != ErrorKind::WouldBlock && attempts.next().is_some() => {}
                Err(cause) => {
                    return Err(Error::io(&format!("{step}, whose holder doesn't answer"))(cause));
                }
            }
        };
        let (settings, warning, shell, processes) = match reply {
            JoinReply::Accepted { settings, warning, shell, has_processes } => {
                (settings, warning, shell, fds.pop_if(|_| has_processes))
            }
            JoinReply::Refused(why) => return Err(Error::invalid(format!("cannot {step}: {why}"))),
            JoinReply::Failed(why) => return Err(Error::confining(why)),
        };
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
        let (folder, name) = (config.state.named(), socket_name(session, config));
        let held = File::open(&folder)?;
        let stream = UnixStream::connect(stockade_jail::socket::address(&folder, &held, &name))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        messages::send(&stream, &Opening::Shell(shell_key(shell, mode)), &[])?;
        messages::receive(&stream)
    };
    ask().map(|(state, _)| state).unwrap_or_default()
}

fn connect(session: &NamedSession, config: &Config) -> io::Result<UnixStream> {
    let folder = &config.state.named();
    stockade_fs::state::private_folders(folder)?;
    // Of two first calls, one starts the holder and the other finds its socket.
    let folder_lock = File::open(folder)?;
    folder_lock.lock()?;
    let file = socket_name(&session.name, config);
    let address = stockade_jail::socket::address(folder, &folder_lock, &file);
    let stream = UnixStream::connect(&address).or_else(|cause| {
        match cause.kind() {
            ErrorKind::NotFound => {}
            ErrorKind::ConnectionRefused => fs::remove_file(&address)?,
            _ => return Err(cause),
        }
        let listener = UnixListener::bind(&address)?;
        let stream = UnixStream::connect(&address)?;
        start_holder(session, listener, &folder.join(&file)).map(|()| stream)
    })?;
    stream.set_read_timeout(Some(TIMEOUT)).map(|()| stream)
}

fn start_holder(session: &NamedSession, listener: UnixListener, socket: &Path) -> io::Result<()> {
    let (program, arguments) = session.holder.split_first().ok_or(ErrorKind::InvalidInput)?;
    let status = Command::new(program)
        .args(arguments)
        .env(SOCKET_VARIABLE, socket)
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .map_err(|cause| io::Error::other(format!("{program:?} doesn't start: {cause}")))?
        .wait();
    // A host that ignores SIGCHLD learns no status.
    match status {
        Ok(status) if !status.success() => {
            Err(io::Error::other(format!("{program:?} failed with {status}")))
        }
        _ => Ok(()),
    }
}
