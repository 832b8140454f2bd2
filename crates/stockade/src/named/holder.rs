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

use super::terms::Terms;
use super::wire::{self, Answer, Query};
use crate::Error;
use crate::lock::lock;
use crate::network::Account;
use crate::run::Premises;

/// Names the socket that is the holder's stdin.
pub const SOCKET_VARIABLE: &str = "STOCKADE_HOLDER_SOCKET";
const DETACHED_VARIABLE: &str = "STOCKADE_HOLDER_DETACHED";

const LOOK_EVERY: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

struct House {
    session: Option<Held>,
    /// Connections, whether they have been welcomed or not.
    callers: usize,
    last_left: Instant,
}

struct Held {
    premises: Premises,
    opening: Terms,
    /// The network as it is now.
    current: Terms,
    guests: usize,
}

/// The whole life of the program that a [`NamedSession`](super::NamedSession) names as its holder.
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
    let house =
        Arc::new(Mutex::new(House { session: None, callers: 0, last_left: Instant::now() }));
    loop {
        if poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&LOOK_EVERY)) == Ok(1) {
            match listener.accept() {
                Ok((stream, _)) if is_outside_any_sandbox(&stream) => admit(&house, stream),
                Ok(_) => {}
                // Out of descriptors, until a guest leaves.
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
            continue;
        }
        let House { session, callers: 0, last_left } = &*lock(&house) else { continue };
        if inode().ok() != Some(own) {
            return Ok(());
        }
        if session.as_ref().is_none_or(|held| last_left.elapsed() >= held.current.idle) {
            return fs::remove_file(socket);
        }
    }
}

/// The state folder is hidden from commands, but not in `full-access`. Each has another user
/// namespace than the holder.
#[cfg(target_os = "linux")]
fn is_outside_any_sandbox(stream: &UnixStream) -> bool {
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/user")).ok();
    stockade_jail::ids::peer(stream.as_fd()).is_some_and(|(user, process)| {
        let theirs = namespace(&process.as_raw_nonzero().to_string());
        user == rustix::process::geteuid().as_raw()
            && theirs.is_some()
            && theirs == namespace("self")
    })
}

/// No profile allows a socket in the state folder, in any mode.
#[cfg(target_os = "macos")]
fn is_outside_any_sandbox(stream: &UnixStream) -> bool {
    stockade_jail::ids::peer_user(stream.as_fd()) == Some(rustix::process::geteuid().as_raw())
}

fn admit(house: &Arc<Mutex<House>>, stream: UnixStream) {
    let depart = |house: &Mutex<House>| {
        let mut house = lock(house);
        (house.callers, house.last_left) = (house.callers - 1, Instant::now());
    };
    lock(house).callers += 1;
    let shared = house.clone();
    let work = move || {
        // A guest that has gone is owed nothing.
        let _ = attend(&shared, &stream);
        depart(&shared);
    };
    if std::thread::Builder::new().spawn(work).is_err() {
        depart(house);
    }
}

fn attend(house: &Mutex<House>, stream: &UnixStream) -> io::Result<()> {
    let (terms, _) = wire::receive(stream)?;
    {
        let session = &mut lock(house).session;
        let answer = welcome(session, terms).unwrap_or_else(|error| Answer::Failed(error.message));
        let (Answer::Welcome { .. }, Some(held)) = (&answer, session) else {
            return wire::send(stream, &answer, &[]);
        };
        wire::send(stream, &answer, &held.premises.grounds.descriptors())?;
        held.guests += 1;
    }
    let account = |is_leaving: bool| {
        let session = &mut lock(house).session;
        let gateway = session.as_mut().and_then(|held| {
            held.guests -= usize::from(is_leaving);
            held.premises.gateway.as_ref()
        });
        gateway.map_or_else(Account::default, |gateway| match is_leaving {
            true => gateway.take(),
            false => Account { denials: gateway.denials(), hosts: Vec::new() },
        })
    };
    while let Ok((Query::Peek, _)) = wire::receive(stream) {
        let _ = wire::send(stream, &account(false), &[]);
    }
    wire::send(stream, &account(true), &[])
}

fn welcome(session: &mut Option<Held>, terms: Terms) -> Result<Answer, Error> {
    let held = match session {
        Some(held) => held,
        None => {
            let (request, policy) = terms.resolve()?;
            let premises = Premises::open(&request, &policy)?;
            let (opening, current) = (terms.clone(), terms.clone());
            session.insert(Held { premises, opening, current, guests: 0 })
        }
    };
    if let Some(flag) = terms.unmet_by(&held.opening) {
        return Ok(Answer::Refused(format!(
            "its first call fixed {flag}, and this one differs; use another name"
        )));
    }
    let fits = terms.is_served_by(&held.current);
    let mut warning = None;
    if fits && held.current.is_served_by(&terms) {
        held.current.idle = terms.idle;
    } else if held.guests == 0 {
        held.premises.follow(&terms.resolve()?.1)?;
        held.current = terms.clone();
    } else if fits {
        warning = Some(
            "this command shares the network options of those that were running in its session"
                .into(),
        );
    } else {
        return Ok(Answer::Refused(
            "its running commands share one network, and this one's options would change it; \
             give them the same options, or use another name"
                .into(),
        ));
    }
    let gateway = held.premises.gateway.as_ref();
    let mut furniture = gateway.map(|gateway| gateway.furniture.clone()).unwrap_or_default();
    // A stand-in goes only to a guest that asked for that secret.
    furniture.variables.retain(|(name, _)| {
        terms.values.contains_key(name) || !held.opening.values.contains_key(name)
    });
    Ok(Answer::Welcome { furniture, warning })
}
