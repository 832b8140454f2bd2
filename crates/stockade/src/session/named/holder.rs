//! The process that holds a named session until it is idle.

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use stockade_fs::lock;
use stockade_jail::socket::is_outside_any_sandbox;

use super::messages::{self, JoinReply, Query};
use super::network_options::NetworkOptions;
use crate::Error;
use crate::gateway::{Gateway, NetworkLog};
use crate::session::resources::SessionResources;

/// Names the socket that is the holder's stdin.
pub const SOCKET_VARIABLE: &str = "STOCKADE_HOLDER_SOCKET";
const DETACHED_VARIABLE: &str = "STOCKADE_HOLDER_DETACHED";

const POLL_INTERVAL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

struct Holder {
    session: Option<OpenSession>,
    /// Connections, whether they have been accepted or not.
    connections: usize,
    last_left: Instant,
}

struct OpenSession {
    resources: SessionResources,
    opening: NetworkOptions,
    /// The network as it is now.
    current: NetworkOptions,
    clients: usize,
}

/// The whole life of the program that a [`NamedSession`](crate::NamedSession) names as its holder.
/// Call it before opening anything: it closes every descriptor above 2.
pub fn hold_session() -> Result<(), Error> {
    let socket = env::var_os(SOCKET_VARIABLE).map(PathBuf::from).ok_or_else(|| {
        Error::invalid("a holder is started by `stockade run --session NAME`, not by hand")
    })?;
    // Callers end a command by killing its descendants, so the holder must not be one.
    let result = match env::var_os(DETACHED_VARIABLE) {
        Some(_) => hold(&socket),
        None => env::current_exe().and_then(|program| {
            let mut again = Command::new(program);
            again.args(env::args_os().skip(1)).env(DETACHED_VARIABLE, "1").spawn().map(drop)
        }),
    };
    result.map_err(Error::io("hold the session"))
}

fn hold(socket: &Path) -> io::Result<()> {
    stockade_jail::detach()?;
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let inode = || socket.symlink_metadata().map(|found| found.ino());
    let own = inode()?;
    let holder =
        Arc::new(Mutex::new(Holder { session: None, connections: 0, last_left: Instant::now() }));
    loop {
        if poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&POLL_INTERVAL)) == Ok(1) {
            match listener.accept() {
                Ok((stream, _)) if is_outside_any_sandbox(&stream) => spawn_server(&holder, stream),
                Ok(_) => {}
                // Out of descriptors, until a client leaves.
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
            continue;
        }
        let Holder { session, connections: 0, last_left } = &*lock(&holder) else { continue };
        if inode().ok() != Some(own) {
            return Ok(());
        }
        if session.as_ref().is_none_or(|held| last_left.elapsed() >= held.current.idle) {
            return fs::remove_file(socket);
        }
    }
}

fn spawn_server(holder: &Arc<Mutex<Holder>>, stream: UnixStream) {
    let disconnect = |holder: &Mutex<Holder>| {
        let mut holder = lock(holder);
        (holder.connections, holder.last_left) = (holder.connections - 1, Instant::now());
    };
    lock(holder).connections += 1;
    let shared = holder.clone();
    let work = move || {
        // A client that has gone is owed nothing.
        let _ = serve(&shared, &stream);
        disconnect(&shared);
    };
    if std::thread::Builder::new().spawn(work).is_err() {
        disconnect(holder);
    }
}

fn serve(holder: &Mutex<Holder>, stream: &UnixStream) -> io::Result<()> {
    let (options, _) = messages::receive(stream)?;
    {
        let session = &mut lock(holder).session;
        let answer =
            accept(session, options).unwrap_or_else(|error| JoinReply::Failed(error.message));
        let (JoinReply::Accepted { .. }, Some(held)) = (&answer, session) else {
            return messages::send(stream, &answer, &[]);
        };
        messages::send(stream, &answer, &held.resources.shared.descriptors())?;
        held.clients += 1;
    }
    let log = |is_leaving: bool| {
        let session = &mut lock(holder).session;
        let proxy = session.as_mut().and_then(|held| {
            held.clients -= usize::from(is_leaving);
            held.resources.proxy.as_ref()
        });
        proxy.map_or_else(NetworkLog::default, |proxy| match is_leaving {
            true => proxy.take(),
            false => NetworkLog { denials: proxy.denials(), hosts: Vec::new() },
        })
    };
    while let Ok((Query::Peek, _)) = messages::receive(stream) {
        let _ = messages::send(stream, &log(false), &[]);
    }
    messages::send(stream, &log(true), &[])
}

fn accept(session: &mut Option<OpenSession>, options: NetworkOptions) -> Result<JoinReply, Error> {
    let held = match session {
        Some(held) => held,
        None => {
            let (config, policy) = options.resolve()?;
            let resources = SessionResources::create(&config, &policy)?;
            let (opening, current) = (options.clone(), options.clone());
            session.insert(OpenSession { resources, opening, current, clients: 0 })
        }
    };
    if let Some(flag) = options.unmet_by(&held.opening) {
        return Ok(JoinReply::Refused(format!(
            "its first call fixed {flag}, and this one differs; use another name"
        )));
    }
    let fits = options.is_served_by(&held.current);
    let mut warning = None;
    if fits && held.current.is_served_by(&options) {
        held.current.idle = options.idle;
    } else if held.clients == 0 {
        held.resources.follow(&options.resolve()?.1)?;
        held.current = options.clone();
    } else if fits {
        warning = Some(
            "this command shares the network options of those that were running in its session"
                .into(),
        );
    } else {
        return Ok(JoinReply::Refused(
            "its running commands share one network, and this one's options would change it; \
             give them the same options, or use another name"
                .into(),
        ));
    }
    let proxy = held.resources.proxy.as_ref();
    let mut settings = proxy.map(|proxy| proxy.settings.clone()).unwrap_or_default();
    // A placeholder goes only to a client that asked for that secret.
    settings.variables.retain(|(name, _)| {
        options.values.contains_key(name) || !held.opening.values.contains_key(name)
    });
    Ok(JoinReply::Accepted { settings, warning })
}
