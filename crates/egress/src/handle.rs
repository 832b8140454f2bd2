//! The handle on a running egress.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use stockade_fs::lock;
use stockade_policy::network::Network;

use crate::proxy::calls;
use crate::proxy::syn_monitor::SynMonitor;
use crate::server::Server;
use crate::state::control::{self, Command};
use crate::state::{Callbacks, SharedState};
use crate::{Error, NetworkPlan, SocketRole, Traffic};

const CHECK_CALLER_EVERY: Duration = Duration::from_millis(100);

/// Serves a sandbox's sockets until it is dropped. Its thread sleeps in `poll`, with no runtime,
/// until the first traffic comes. It inherits its starter's signal mask, which must block
/// `SIGPIPE` unless the process ignores that.
pub struct Egress {
    shared: Arc<SharedState>,
    monitor: Option<Arc<SynMonitor>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl NetworkPlan {
    /// Serves `sockets`, which were made as [`Self::layout`] says. Any may be left out.
    /// The command must not run before this returns.
    pub fn start(
        self,
        sockets: Vec<(SocketRole, OwnedFd)>,
        callbacks: Callbacks,
    ) -> Result<Egress, Error> {
        let Self { rules, dialer, secrets, placement, host_proxy, .. } = self;
        let (control, commands) = control::channel().map_err(Error::during("start the proxy"))?;
        let (mut netfilter, mut monitor) = (None, None);
        let mut listeners = Vec::from_iter(host_proxy.map(|it| (SocketRole::Proxy, it.into())));
        for (role, socket) in sockets {
            match role {
                SocketRole::SynMonitor => monitor = SynMonitor::new(socket).ok().map(Arc::new),
                SocketRole::Netfilter => netfilter = Some(socket),
                _ => listeners.push((role, socket)),
            }
        }
        let shared =
            Arc::new(SharedState::new((dialer, secrets), placement, netfilter, callbacks, control));
        shared.set_rules(rules)?;
        let server =
            Server { shared: Arc::clone(&shared), listeners, monitor: monitor.clone(), commands };
        let thread = std::thread::Builder::new()
            .name("stockade-egress".into())
            .spawn(move || server.run())
            .map_err(Error::during("start the proxy's thread"))?;
        Ok(Egress { shared, monitor, thread: Mutex::new(Some(thread)) })
    }
}

impl Egress {
    /// Replaces the rules, and ends the connections that they no longer allow. Secrets stay as they
    /// were planned. An error changes nothing.
    pub fn set_rules(&self, rules: Network) -> Result<(), Error> {
        self.shared.set_rules(rules)
    }

    /// Whether a command's `connect` call can go on with no need to [`Self::decide`]. It is quick.
    pub fn lets_pass(&self, destination: SocketAddr) -> bool {
        calls::lets_pass(&self.shared, destination)
    }

    /// Whether a `connect` call may go on, which may wait for a person. A refusal is reported.
    pub fn decide(&self, destination: SocketAddr, is_waiting: &dyn Fn() -> bool) -> bool {
        let (is_gone, (reply, replies)) = (Arc::<AtomicBool>::default(), mpsc::sync_channel(1));
        let target = self.shared.fake_ips.to_name(destination.into());
        self.shared.control.send(Command::Decide(target, Arc::clone(&is_gone), reply));
        loop {
            match replies.recv_timeout(CHECK_CALLER_EVERY) {
                Err(RecvTimeoutError::Timeout) => is_gone.store(!is_waiting(), Relaxed),
                reply => return reply.unwrap_or(false),
            }
        }
    }

    /// A command is about to listen on `port`, which it has chosen itself or left to the kernel.
    pub fn serves(&self, port: u16, is_chosen: bool) {
        self.shared.tentative.withdraw_port(port);
        self.shared.published.serves(&self.shared, port, is_chosen);
    }

    /// Returns once every refusal that a client has met so far has been reported. Unless the command
    /// `has_ended`, one that its next call may correct waits a moment longer.
    pub fn flush_denials(&self, has_ended: bool) {
        if let Some(monitor) = &self.monitor {
            monitor.drain(&self.shared);
        }
        self.shared.tentative.flush(&self.shared, has_ended);
    }

    /// What has crossed since the last call.
    pub fn take_traffic(&self) -> Vec<Traffic> {
        self.shared.dialer.traffic.take()
    }

    /// The same, which it leaves to be taken.
    pub fn peek_traffic(&self) -> Vec<Traffic> {
        self.shared.dialer.traffic.peek()
    }

    /// Stops, once what the ended command last sent has left.
    pub fn stop(&self) {
        if let Some(thread) = lock(&self.thread).take() {
            self.shared.control.send(Command::Stop);
            let _ = thread.join();
            self.shared.published.close_all(&self.shared);
        }
    }
}

impl Drop for Egress {
    fn drop(&mut self) {
        self.stop();
    }
}
