//! A client's connection, through which it uses the holder's proxy.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde::de::DeserializeOwned;
use stockade_fs::lock;
use stockade_jail::{NetworkObserver, PendingSandbox};
use stockade_policy::{Denial, Policy};

use super::messages::{self, Query};
use super::network_options::NetworkOptions;
use crate::Error;
use crate::config::Config;
use crate::gateway::{Gateway, NetworkLog, ProxySettings};
use crate::sandbox::WarningObserver;
use crate::session::questions::RunningCommand;
use crate::shell::ShellChange;

const CHECK_CALLER_EVERY: Duration = Duration::from_millis(100);
/// By then the holder has decided whether to warn of a new server.
const WARNINGS_AFTER: Duration = Duration::from_millis(800);

/// The session isn't idle while there is one.
pub struct HolderConnection {
    link: Arc<Link>,
    settings: ProxySettings,
    idle: Duration,
    running: Arc<RunningCommand>,
}

struct Link {
    stream: Mutex<UnixStream>,
    observer: Option<WarningObserver>,
    /// Whether a thread is waiting to fetch warnings, and those that the observer has had.
    told: Mutex<(bool, Vec<String>)>,
    own: Weak<Self>,
}

impl HolderConnection {
    pub fn new(
        stream: UnixStream,
        settings: ProxySettings,
        config: &Config,
        idle: Duration,
        running: Arc<RunningCommand>,
    ) -> Self {
        let link = Arc::new_cyclic(|own| Link {
            stream: Mutex::new(stream),
            observer: config.warning_observer.clone(),
            told: Mutex::default(),
            own: own.clone(),
        });
        Self { link, settings, idle, running }
    }

    /// Has the holder change the command's shell.
    pub fn shell_saver(&self) -> Arc<dyn Fn(ShellChange) + Send + Sync> {
        let link = self.link.clone();
        Arc::new(move |change| drop(link.ask::<()>(Query::Save(change), &[])))
    }

    fn leave(&self, query: Query) -> NetworkLog {
        let (log, waits) = self.link.ask(query, &[]).unwrap_or_default();
        self.running.add_waits(waits);
        log
    }
}

impl Link {
    fn ask<T: DeserializeOwned>(&self, query: Query, fds: &[BorrowedFd<'_>]) -> io::Result<T> {
        let stream = lock(&self.stream);
        messages::send(&stream, &query, fds)?;
        messages::receive(&stream).map(|(reply, _)| reply)
    }

    /// With the holder gone the network is closed, and there is nothing to tell.
    fn peek(&self) -> NetworkLog {
        self.ask(Query::Peek, &[]).unwrap_or_default()
    }

    fn pass_warnings_on(&self, observer: &WarningObserver) {
        let (is_waiting, told) = &mut *lock(&self.told);
        *is_waiting = false;
        for warning in self.peek().warnings {
            if !told.contains(&warning) {
                observer.0(&warning);
                told.push(warning);
            }
        }
    }
}

impl Gateway for HolderConnection {
    fn settings(&self) -> ProxySettings {
        self.settings.clone()
    }

    fn attach(&mut self, jail: &mut dyn PendingSandbox) -> Result<(), Error> {
        jail.observe_network(self.link.clone());
        Ok(())
    }

    fn follow(&mut self, config: &Config, policy: &Policy) -> Result<(), Error> {
        let query = Query::Follow(Box::new(NetworkOptions::of(config, policy, self.idle)));
        let reply: Result<ProxySettings, String> =
            self.link.ask(query, &[]).map_err(Error::io("tell the session's holder"))?;
        self.settings = reply.map_err(Error::invalid)?;
        Ok(())
    }

    fn denials(&self) -> Vec<Denial> {
        self.link.peek().denials
    }

    fn hosts(&self) -> Vec<crate::HostTraffic> {
        self.link.peek().hosts
    }

    fn hand_over(&mut self) -> NetworkLog {
        self.leave(Query::HandOver)
    }

    fn finish(self: Box<Self>) -> NetworkLog {
        self.leave(Query::Leave)
    }
}

impl NetworkObserver for Link {
    /// A session's network is ready from its start.
    fn prepare(&self) {}

    fn lets_pass(&self, destination: SocketAddr) -> bool {
        self.ask(Query::LetsPass(destination), &[]).unwrap_or(true)
    }

    fn decide(&self, destination: SocketAddr, is_waiting: &dyn Fn() -> bool) -> bool {
        let decide = || -> io::Result<bool> {
            let (mut near, far) = UnixStream::pair()?;
            self.ask::<()>(Query::Decide(destination), &[far.as_fd()])?;
            drop(far);
            near.set_read_timeout(Some(CHECK_CALLER_EVERY))?;
            let mut answer = [0];
            loop {
                match near.read_exact(&mut answer) {
                    Err(cause) if cause.kind() == io::ErrorKind::WouldBlock && is_waiting() => {}
                    read => return read.map(|()| answer == [1]),
                }
            }
        };
        decide().unwrap_or(false)
    }

    fn serves(&self, port: u16, is_chosen: bool) {
        let _ = self.ask::<()>(Query::Serves(port, is_chosen), &[]);
        let Some(observer) = self.observer.clone() else { return };
        if !std::mem::replace(&mut lock(&self.told).0, true) {
            let own = self.own.clone();
            // Without the thread, the report still has the warning.
            let _ = std::thread::Builder::new().spawn(move || {
                std::thread::sleep(WARNINGS_AFTER);
                if let Some(link) = own.upgrade() {
                    link.pass_warnings_on(&observer);
                }
            });
        }
    }
}
