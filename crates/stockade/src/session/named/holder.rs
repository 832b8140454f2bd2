//! The process that holds a named session until it is idle.

use std::io::Write;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use stockade_fs::lock;
use stockade_jail::NetworkObserver;
use stockade_jail::socket::is_outside_any_sandbox;

use super::background::OwnSocket;
use super::messages::{self, Accepted, Begin, Join, JoinReply, Opening, Query, Refusal};
use super::open_session::{Loan, OpenSession, accept};
use crate::Error;
use crate::gateway::{Proxy, ProxySettings};
use crate::session::questions::RunningCommand;

const DETACHED_VARIABLE: &str = "STOCKADE_HOLDER_DETACHED";

const POLL_INTERVAL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

struct Holder {
    session: Option<OpenSession>,
    /// Connections, whether they have been accepted or not. One that only borrows is not counted.
    connections: usize,
    last_left: Instant,
}

/// The whole life of the program that a [`NamedSession`](crate::NamedSession) names as its holder.
/// Call it before opening anything: it closes every descriptor above 2.
pub fn hold_session() -> Result<(), Error> {
    let socket = OwnSocket::path()?;
    // Callers end a command by killing its descendants, so the holder must not be one.
    let result = match env::var_os(DETACHED_VARIABLE) {
        Some(_) => hold(socket),
        None => env::current_exe().and_then(|program| {
            let mut again = Command::new(program);
            again.args(env::args_os().skip(1)).env(DETACHED_VARIABLE, "1").spawn().map(drop)
        }),
    };
    result.map_err(Error::io("hold the session"))
}

fn hold(socket: PathBuf) -> io::Result<()> {
    let socket = OwnSocket::take(socket)?;
    let listener = &socket.listener;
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
        let mut locked = lock(&holder);
        let Holder { session, connections: 0, last_left } = &mut *locked else { continue };
        let is_replaced = socket.is_replaced();
        if is_replaced
            || session.as_ref().is_none_or(|held| last_left.elapsed() >= held.current.idle)
        {
            // The threads of borrowers and jobs would keep it from being cleared away.
            if let Some(held) = session.take() {
                held.questions.owner.end();
            }
            // It stays locked, so that nobody who has borrowed can still join.
            std::mem::forget(locked);
            return Ok(());
        }
    }
}

/// Keeps the session from being idle.
struct InUse(Arc<Mutex<Holder>>);

impl InUse {
    fn new(holder: &Arc<Mutex<Holder>>) -> Self {
        lock(holder).connections += 1;
        Self(holder.clone())
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let mut holder = lock(&self.0);
        (holder.connections, holder.last_left) = (holder.connections - 1, Instant::now());
    }
}

fn spawn_server(holder: &Arc<Mutex<Holder>>, stream: UnixStream) {
    let (holder, in_use) = (holder.clone(), InUse::new(holder));
    // A client that has gone is owed nothing.
    let _ = std::thread::Builder::new().spawn(move || answer(&holder, &stream, in_use));
}

fn answer(holder: &Arc<Mutex<Holder>>, stream: &UnixStream, in_use: InUse) -> io::Result<()> {
    match messages::receive(stream)?.0 {
        Opening::Join(join) => serve(holder, stream, (*join, None), in_use),
        Opening::Borrow(join) => {
            let loan = match &lock(holder).session {
                Some(held) => held.send(stream, held.lend(&join)).map(|()| held.loan(&join))?,
                None => return Ok(()),
            };
            drop(in_use);
            let (Begin { command, shell }, _) = messages::receive(stream)?;
            serve(
                holder,
                stream,
                (Join { command, shell, ..*join }, Some(loan)),
                InUse::new(holder),
            )
        }
        Opening::Shell(name) => {
            let state = lock(holder).session.as_ref().map(|held| held.shell(&name));
            messages::send(stream, &state.unwrap_or_default(), &[])
        }
    }
}

fn serve(
    holder: &Mutex<Holder>,
    stream: &UnixStream,
    (join, loan): (Join, Option<Loan>),
    in_use: InUse,
) -> io::Result<()> {
    let client = stream.as_raw_fd();
    let (proxy, running) = {
        let session = &mut lock(holder).session;
        let accepted = accept(session, &join);
        let (lent, held) = match (accepted, session) {
            (Ok(lent), Some(held)) => (lent, held),
            (Err(refusal), _) => return messages::send(stream, &JoinReply::Err(refusal), &[]),
            (Ok(_), None) => return Ok(()),
        };
        // Another call may have changed the session's home folder or its network.
        if loan.as_ref().is_some_and(|loan| *loan != held.loan(&join)) {
            return held.send(stream, Err(Refusal::Unfit("the session has changed".into())));
        }
        let running = held.questions.commands.begin(join.command, Some(join.asking));
        held.joined += 1;
        if loan.is_some() {
            let Accepted { warning, shell, .. } = lent.0;
            let accepted = Accepted { warning, shell, ..Accepted::default() };
            messages::send(stream, &JoinReply::Ok(accepted), &[])?;
        } else {
            held.send(stream, Ok(lent))?;
        }
        held.clients.insert(client, join.options.clone());
        (held.resources.proxy.clone(), running)
    };
    let (observer, mut call) = (proxy.as_deref(), Some((running, in_use)));
    let leave = |call: &mut Option<(RunningCommand, InUse)>| {
        if let Some(held) = &mut lock(holder).session {
            held.clients.remove(&client);
        }
        let ended = |(running, _): &(RunningCommand, _)| {
            (observer.map(Proxy::take).unwrap_or_default(), running.take_waits())
        };
        messages::send(stream, &call.take().as_ref().map(ended).unwrap_or_default(), &[])
    };
    while let Ok((query, mut fds)) = messages::receive(stream) {
        // A client that has gone is found out by the next `receive`.
        let _ = match query {
            Query::Leave => break,
            Query::HandOver => leave(&mut call),
            Query::Save(change) => {
                if let Some((held, name)) = lock(holder).session.as_ref().zip(join.shell.as_ref()) {
                    held.shells.change(name, change);
                }
                messages::send(stream, &(), &[])
            }
            Query::Peek => {
                messages::send(stream, &observer.map(Proxy::peek).unwrap_or_default(), &[])
            }
            Query::Follow(options) => {
                let session = &mut lock(holder).session;
                let follow = |held: &mut OpenSession| {
                    held.follow(client, *options).map(|()| held.settings_for(&join.options))
                };
                let reply = session.as_mut().map_or(Ok(ProxySettings::default()), follow);
                if let Some(held) = session.as_mut().filter(|_| call.is_none()) {
                    held.clients.remove(&client);
                }
                messages::send(stream, &reply.map_err(|error| error.message), &[])
            }
            Query::LetsPass(to) => {
                messages::send(stream, &observer.is_none_or(|it| it.lets_pass(to)), &[])
            }
            Query::Decide(to) => {
                if let Some((proxy, socket)) = proxy.clone().zip(fds.pop()) {
                    let decide = move || decide(&proxy, to, &socket.into());
                    let _ = std::thread::Builder::new().spawn(decide);
                }
                messages::send(stream, &(), &[])
            }
            Query::Serves(port, is_chosen) => {
                if let Some(observer) = observer {
                    observer.serves(port, is_chosen);
                }
                messages::send(stream, &(), &[])
            }
        };
    }
    leave(&mut call)
}

/// The client closes its end once the call is gone.
fn decide(proxy: &Proxy, destination: SocketAddr, socket: &UnixStream) -> io::Result<()> {
    let is_waiting =
        || poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&Timespec::default())) == Ok(0);
    (&*socket).write_all(&[proxy.decide(destination, &is_waiting).into()])
}
