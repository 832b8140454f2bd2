//! Shows the sandbox's ports on the host's loopback, and tells of a server that is not shown.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use stockade_fs::lock;
use stockade_policy::network::{Network, Publication};

use super::SharedState;
use super::control::{Command, Listening};
use crate::Error;
use crate::layout::SocketRole;

/// A server that lasts this long is taken to be meant for a person, and not for one test.
const SETTLE_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct PublishedPorts(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// By the host's port.
    open: BTreeMap<u16, Open>,
    /// Each port that a command has listened on.
    served: BTreeMap<u16, Served>,
}

struct Open {
    port: u16,
    /// Whether it lasts only as long as the command's server.
    is_automatic: bool,
    _listeners: Vec<Listening>,
}

struct Served {
    since: Instant,
    is_chosen: bool,
    is_watched: bool,
}

impl PublishedPorts {
    /// Takes the host's ports that `rules` name, and frees the rest. An error changes nothing.
    pub fn follow(
        &self,
        shared: &SharedState,
        rules: &Network,
        is_start: bool,
    ) -> Result<(), Error> {
        let (mut table, wanted) = (lock(&self.0), rules.publications());
        check_support(shared, rules)?;
        if shared.placement.is_on_host {
            (shared.callbacks.published)(wanted.iter().map(|(at, it)| (*at, it.port)).collect());
            return Ok(());
        }
        // A port that the table has for another server is not taken by a stranger.
        let (held, missing): (Vec<_>, Vec<_>) = (wanted.iter())
            .filter(|&(host_port, it)| table.open.get(host_port).is_none_or(|o| o.port != it.port))
            .partition(|(host_port, _)| table.open.contains_key(host_port));
        let mut required = Vec::new();
        for (&host_port, &Publication { port, is_required, .. }) in wanted {
            if is_required && is_forwarded(rules, port) {
                return Err(Error::Invalid(both(port)));
            }
            if is_required && missing.iter().any(|(at, _)| **at == host_port) {
                let step = format!("publish port {port} on localhost:{host_port}");
                required.push(open(shared, host_port, port).map_err(Error::during(step))?);
            }
        }
        table.open.retain(|host_port, open| match wanted.get(host_port) {
            Some(publication) => publication.port == open.port,
            None => open.is_automatic && rules.publishes_all(),
        });
        table.open.extend(required);
        for (&host_port, publication) in missing.into_iter().chain(held) {
            // A remembered grant reaches every live run, and is for the one that has the server.
            let is_for_another = !is_start
                && !publication.is_required
                && shared.callbacks.is_observed
                && !shared.listeners.is_inside(shared, publication.port);
            if !is_for_another {
                table.publish(shared, rules, host_port, publication.port);
            }
        }
        for (_, open) in table.open.iter_mut().filter(|(at, _)| wanted.contains_key(at)) {
            open.is_automatic = false;
        }
        let served = Vec::from_iter(table.served.keys().copied().filter(|_| rules.publishes_all()));
        for port in served.into_iter().filter(|&port| shared.listeners.is_inside(shared, port)) {
            table.publish_automatically(shared, rules, port);
            table.watch(shared, port);
        }
        report(shared, &table.open);
        Ok(())
    }

    /// It is called before the server can say that it is ready.
    pub fn serves(&self, shared: &SharedState, port: u16, is_chosen: bool) {
        // The rules must not change between the look at them and the table's change.
        let _approvals = lock(&shared.approvals);
        let (mut table, rules) = (lock(&self.0), shared.rules());
        let since = Instant::now();
        let served =
            table.served.entry(port).or_insert(Served { since, is_chosen, is_watched: false });
        (served.since, served.is_chosen) = (since, served.is_chosen || is_chosen);
        for (&host_port, _) in rules.publications().iter().filter(|(_, it)| it.port == port) {
            table.publish(shared, &rules, host_port, port);
        }
        if rules.publishes_all() {
            table.publish_automatically(shared, &rules, port);
        }
        if is_chosen || rules.publishes_all() {
            table.watch(shared, port);
        }
        report(shared, &table.open);
    }

    /// Tells of a server that lasts and is not published, and frees an automatic port after its own.
    pub async fn watch(&self, shared: &SharedState, port: u16) {
        let mut wait = SETTLE_TIME;
        loop {
            tokio::time::sleep(wait).await;
            let Table { open, served } = &mut *lock(&self.0);
            let Some(served) = served.get_mut(&port) else { return };
            wait = SETTLE_TIME.saturating_sub(served.since.elapsed());
            if !wait.is_zero() {
                continue;
            }
            let rules = shared.rules();
            if !shared.listeners.is_inside(shared, port) {
                open.retain(|_, open| !(open.is_automatic && open.port == port));
                report(shared, open);
            } else if open.values().any(|open| open.is_automatic && open.port == port) {
                wait = SETTLE_TIME;
                continue;
            } else if served.is_chosen
                && !rules.published().contains(&port)
                && !is_forwarded(&rules, port)
            {
                (shared.callbacks.warn)(format!(
                    "the command listens on port {port}, which is not published; to reach it at \
                     localhost:{port}, run: stockade allow publish {port}"
                ));
            }
            return served.is_watched = false;
        }
    }

    /// Whether this port of `localhost` is one for the command's own server, inside or on the host.
    pub fn is_the_commands(&self, shared: &SharedState, port: u16) -> bool {
        let table = lock(&self.0);
        table.open.contains_key(&port)
            || table.served.contains_key(&port)
            || shared.rules().published().contains(&port)
    }

    pub fn close_all(&self, shared: &SharedState) {
        lock(&self.0).open.clear();
        (shared.callbacks.published)(BTreeMap::new());
    }
}

impl Table {
    fn watch(&mut self, shared: &SharedState, port: u16) {
        if self.served.get_mut(&port).is_some_and(|it| !std::mem::replace(&mut it.is_watched, true))
        {
            shared.control.send(Command::Watch(port));
        }
    }

    fn publish(&mut self, shared: &SharedState, rules: &Network, host_port: u16, port: u16) {
        if is_forwarded(rules, port) {
            return (shared.callbacks.warn)(both(port));
        }
        if self.open.contains_key(&host_port) {
            return;
        }
        match open(shared, host_port, port) {
            Ok(opened) => self.open.extend([opened]),
            Err(cause) => (shared.callbacks.warn)(format!(
                "port {port} is not published, as localhost:{host_port} can't be had ({cause}); \
                 --publish HOST_PORT:{port} chooses another"
            )),
        }
    }

    /// The server gets its own port on the host if that is free, and otherwise any.
    fn publish_automatically(&mut self, shared: &SharedState, rules: &Network, port: u16) {
        if self.open.values().any(|open| open.port == port) || is_forwarded(rules, port) {
            return;
        }
        let warn = &shared.callbacks.warn;
        match open(shared, port, port).or_else(|_| open(shared, 0, port)) {
            Ok((host_port, opened)) => {
                if host_port != port {
                    warn(format!(
                        "port {port} is taken, so it is published at localhost:{host_port}"
                    ));
                }
                self.open.insert(host_port, Open { is_automatic: true, ..opened });
            }
            Err(cause) => warn(format!("cannot publish port {port}: {cause}")),
        }
    }
}

fn report(shared: &SharedState, open: &BTreeMap<u16, Open>) {
    if !shared.placement.is_on_host {
        (shared.callbacks.published)(open.iter().map(|(at, open)| (*at, open.port)).collect());
    }
}

fn check_support(shared: &SharedState, rules: &Network) -> Result<(), Error> {
    let refuse = |lacking: &str, is_required| {
        let text = format!("{lacking}; use --publish PORT");
        if is_required {
            return Err(Error::Invalid(text));
        }
        (shared.callbacks.warn)(text);
        Ok(())
    };
    if rules.publishes_all() && !shared.callbacks.is_observed {
        let lacking = "--publish auto needs the broker, which this run doesn't have";
        refuse(lacking, rules.must_publish_all())?;
    }
    let moved = rules.publications().iter().filter(|(at, it)| **at != it.port);
    for (_, publication) in moved.filter(|_| shared.placement.is_on_host) {
        let lacking = "--publish HOST_PORT:PORT needs a private network, which this system lacks";
        refuse(lacking, publication.is_required)?;
    }
    Ok(())
}

/// A connection to it from the host would be led back out.
fn is_forwarded(rules: &Network, port: u16) -> bool {
    rules.forwarded().contains(&(Ipv4Addr::LOCALHOST, port).into())
}

fn both(port: u16) -> String {
    format!("port {port} can't be both published and allowed; choose one")
}

/// Listens on both addresses of `localhost`, of which a host may lack IPv6's.
fn open(shared: &SharedState, host_port: u16, port: u16) -> io::Result<(u16, Open)> {
    let ipv4 = TcpListener::bind((Ipv4Addr::LOCALHOST, host_port))?;
    let host_port = ipv4.local_addr()?.port();
    let ipv6 = match TcpListener::bind((Ipv6Addr::LOCALHOST, host_port)) {
        // A browser would reach the other server.
        Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => return Err(cause),
        bound => bound.ok(),
    };
    let serve = |it: TcpListener| shared.control.serve(SocketRole::Published(port), it.into());
    let listeners = [ipv4].into_iter().chain(ipv6).map(serve).collect::<Result<_, _>>()?;
    Ok((host_port, Open { port, is_automatic: false, _listeners: listeners }))
}
