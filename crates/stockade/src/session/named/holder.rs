//! The process that holds a named session until it is idle.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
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
use super::network_options::NetworkOptions;
use crate::Error;
use crate::ask::Asker;
use crate::gateway::{Proxy, ProxySettings};
use crate::session::questions::{AskOptions, Questions, RunOwner, RunningCommand};
use crate::session::resources::SessionResources;
use crate::session::shells::Shells;
use crate::shell::ShellState;
use crate::state::homes::HomeOf;

const DETACHED_VARIABLE: &str = "STOCKADE_HOLDER_DETACHED";

const POLL_INTERVAL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

struct Holder {
    session: Option<OpenSession>,
    /// Connections, whether they have been accepted or not. One that only borrows is not counted.
    connections: usize,
    last_left: Instant,
}

struct OpenSession {
    resources: SessionResources,
    questions: Arc<Questions<RunOwner>>,
    shells: Shells,
    opening: NetworkOptions,
    /// The network as it is now.
    current: NetworkOptions,
    /// The options of each running command, by its connection.
    clients: BTreeMap<RawFd, NetworkOptions>,
    joined: u64,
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

/// With what a shell's call needs to start among the session's processes.
type Lent = (Accepted, Option<OwnedFd>);

/// How many commands had joined when a sandbox was built ahead, and the settings that it has.
type Loan = (u64, ProxySettings);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error.message)
    }
}

impl OpenSession {
    fn lend(&self, join: &Join) -> Result<Lent, Refusal> {
        if let Some(flag) = join.options.unmet_by(&self.opening) {
            let why =
                format!("its first call fixed {flag}, and this one differs; use another name");
            return Err(Refusal::Unfit(why));
        }
        let shell = join.shell.as_ref().map(|name| self.shell(name));
        let processes = shell.as_ref().map_or(Ok(None), |_| self.resources.shared.processes());
        let processes = processes.map_err(Error::confining)?;
        let (settings, has_processes) = (self.settings_for(&join.options), processes.is_some());
        Ok((Accepted { settings, warning: None, shell, has_processes }, processes))
    }

    fn loan(&self, join: &Join) -> Loan {
        (self.joined, self.settings_for(&join.options))
    }

    fn send(&self, stream: &UnixStream, lent: Result<Lent, Refusal>) -> io::Result<()> {
        match lent {
            Ok((accepted, processes)) => {
                let mut fds = self.resources.shared.descriptors();
                fds.extend(processes.as_ref().map(AsFd::as_fd));
                messages::send(stream, &JoinReply::Ok(accepted), &fds)
            }
            Err(refusal) => messages::send(stream, &JoinReply::Err(refusal), &[]),
        }
    }

    fn shell(&self, name: &str) -> ShellState {
        (*self.shells.now().get(name)).clone()
    }

    /// A placeholder goes only to a client that asked for that secret.
    fn settings_for(&self, options: &NetworkOptions) -> ProxySettings {
        let mut settings = self.resources.proxy.as_deref().map(Proxy::settings).unwrap_or_default();
        settings.variables.retain(|(name, _)| {
            options.values.contains_key(name) || !self.opening.values.contains_key(name)
        });
        settings
    }

    /// Replaces one client's options. The network then has those of all that are running.
    fn follow(&mut self, client: RawFd, mut options: NetworkOptions) -> Result<(), Error> {
        let own = options.clone();
        for (_, other) in self.clients.iter().filter(|(other, _)| **other != client) {
            options.add(other);
        }
        self.change_to(options)?;
        self.clients.insert(client, own);
        Ok(())
    }

    fn change_to(&mut self, options: NetworkOptions) -> Result<(), Error> {
        if options != self.current {
            self.resources.follow(&options.resolve()?.1)?;
            self.current = options;
        }
        Ok(())
    }
}

fn accept(session: &mut Option<OpenSession>, join: &Join) -> Result<Lent, Refusal> {
    let options = &join.options;
    let held = match session {
        Some(held) => held,
        None => {
            let (config, policy) = options.resolve()?;
            let mut config = config.open_fork(options.fork.as_deref())?;
            let questions = Questions::new(RunOwner::holder(&join.session), AskOptions::default());
            questions.attach(&config.places);
            config.asker = questions.clone();
            let mut resources =
                SessionResources::create(&config, &policy, HomeOf::Named(&join.session))?;
            // Only its commands keep a fork from being dropped.
            resources.fork = None;
            let shells = Shells::open(resources.home.folder());
            // A session that can't be shown still runs.
            drop(questions.place().map(|place| questions.owner.list(place)));
            let (opening, current) = (options.clone(), options.clone());
            session.insert(OpenSession {
                resources,
                questions,
                shells,
                opening,
                current,
                clients: BTreeMap::new(),
                joined: 0,
            })
        }
    };
    let (lent, processes) = held.lend(join)?;
    let mut warning = None;
    if held.clients.is_empty() {
        held.change_to(options.clone())?;
    } else if join.own_options.is_served_by(&held.current) {
        warning = (!held.current.is_served_by(options)).then(|| {
            "this command shares the network options of those that were running in its session"
                .into()
        });
        let mut joint = options.clone();
        joint.add(&held.current);
        held.change_to(joint)?;
    } else {
        let why = "its running commands share one network, and this one's options would change it; \
                   give them the same options, or use another name";
        return Err(Refusal::Unfit(why.into()));
    }
    let warning =
        warning.or_else(|| join.shell.as_ref().and_then(|_| held.shells.take_warnings().pop()));
    Ok((Accepted { settings: held.settings_for(options), warning, ..lent }, processes))
}
