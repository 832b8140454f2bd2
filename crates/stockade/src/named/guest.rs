//! Joins a named session, and starts its holder if there is none.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use stockade_jail::SharedResources;
use stockade_policy::{IsolationLevel, Policy};

use super::NamedSession;
use super::holder::SOCKET_VARIABLE;
use super::terms::Terms;
use super::wire::{self, Answer, Query};
use crate::Error;
use crate::lock::lock;
use crate::network::{Account, Gateway};
use crate::resolve::Request;
use crate::state::{create_folder, mount_point, short_hash};

/// A holder that is ending as a guest arrives drops the connection.
const ATTEMPTS: usize = 4;
/// A holder that has been stopped must not hang its guests.
const PATIENCE: Duration = Duration::from_secs(20);

/// A guest's connection. The session isn't idle while there is one.
pub struct Link(Mutex<UnixStream>);

impl Link {
    /// With the holder gone the network is closed, and there is nothing to tell.
    fn ask(&self, query: Query) -> Account {
        let stream = lock(&self.0);
        let answer = wire::send(&stream, &query, &[]).and_then(|()| wire::receive(&stream));
        answer.map(|(account, _)| account).unwrap_or_default()
    }

    pub fn peek(&self) -> Account {
        self.ask(Query::Peek)
    }

    pub fn leave(&self) -> Account {
        self.ask(Query::Leave)
    }
}

/// The session's namespaces, and its way out.
pub fn join(
    session: &NamedSession,
    request: &Request,
    policy: &mut Policy,
) -> Result<(Box<dyn SharedResources>, Gateway), Error> {
    let name = &session.name;
    if name.is_empty() {
        return Err(Error::invalid("--session needs a name, and was given an empty one"));
    }
    let terms = Terms::of(request, policy, session.idle);
    let step = format!("join the session {name:?}");
    let mut attempts = 1..ATTEMPTS;
    let (stream, (answer, fds)) = loop {
        let stream =
            connect(session, request.level(), &request.state.named()).map_err(Error::io(&step))?;
        match wire::send(&stream, &terms, &[]).and_then(|()| wire::receive(&stream)) {
            Ok(answer) => break (stream, answer),
            Err(cause) if cause.kind() != ErrorKind::WouldBlock && attempts.next().is_some() => {}
            Err(cause) => {
                return Err(Error::io(&format!("{step}, whose holder doesn't answer"))(cause));
            }
        }
    };
    match answer {
        Answer::Welcome { furniture, warning } => {
            policy.warnings.extend(warning);
            let folder = mount_point(&request.places);
            let grounds = request
                .backend()
                .and_then(|backend| backend.adopt(fds, policy.direct_network, &folder));
            let gateway = Gateway::held(furniture, Link(Mutex::new(stream)));
            Ok((grounds.map_err(Error::confining)?, gateway))
        }
        Answer::Refused(why) => Err(Error::invalid(format!("cannot {step}: {why}"))),
        Answer::Failed(why) => Err(Error::confining(why)),
    }
}

fn connect(session: &NamedSession, level: IsolationLevel, folder: &Path) -> io::Result<UnixStream> {
    create_folder(folder)?;
    // Of two first calls, one starts the holder and the other finds its socket.
    let turn = File::open(folder)?;
    turn.lock()?;
    // Another version's holder may speak otherwise, and another level's holds something else.
    let file =
        short_hash(format!("{} {level} {}", env!("CARGO_PKG_VERSION"), session.name).as_bytes());
    // A socket's address has room for 107 bytes, and the state folder's path may be longer.
    let short = format!("/proc/self/fd/{}", turn.as_raw_fd());
    let address = if cfg!(target_os = "linux") { Path::new(&short) } else { folder }.join(&file);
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
    stream.set_read_timeout(Some(PATIENCE)).map(|()| stream)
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
