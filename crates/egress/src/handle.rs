//! The handle on a running egress.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use stockade_policy::network::Network;
use tokio::sync::watch;

use crate::proxy::syn_monitor::SynMonitor;
use crate::server::Server;
use crate::state::control::{self, Command, CommandSender};
use crate::state::{Callbacks, FakeIps, SharedState};
use crate::{Error, NetworkPlan, SocketRole, Traffic};

/// Serves a sandbox's sockets until it is dropped. Its thread sleeps in `poll`, with no runtime,
/// until the first traffic comes. It inherits its starter's signal mask, which must block
/// `SIGPIPE` unless the process ignores that.
pub struct Egress {
    shared: Arc<SharedState>,
    monitor: Option<Arc<SynMonitor>>,
    control: CommandSender,
    thread: Option<JoinHandle<()>>,
}

impl NetworkPlan {
    /// Serves `sockets`, which were made as [`Self::layout`] says. Any may be left out.
    /// The command must not run before this returns.
    pub fn start(
        self,
        sockets: Vec<(SocketRole, OwnedFd)>,
        callbacks: Callbacks,
    ) -> Result<Egress, Error> {
        let Self { rules, dialer, secrets, published, host_proxy, .. } = self;
        let (control, commands) = control::channel().map_err(Error::during("start the proxy"))?;
        let (mut netfilter, mut monitor) = (None, None);
        let mut listeners =
            Vec::from_iter(published.into_iter().map(|it| (SocketRole::Published, it.into())));
        listeners.extend(host_proxy.map(|listener| (SocketRole::Proxy, listener.into())));
        for (role, socket) in sockets {
            match role {
                SocketRole::SynMonitor => monitor = SynMonitor::new(socket).ok().map(Arc::new),
                SocketRole::Netfilter => netfilter = Some(socket),
                _ => listeners.push((role, socket)),
            }
        }
        let fake_ips = FakeIps::new(netfilter, &rules, control.clone());
        let rules = watch::Sender::new(Arc::new(rules));
        let shared = Arc::new(SharedState { rules, callbacks, fake_ips, dialer, secrets });
        shared.fake_ips.open_allowed(&shared);
        let server =
            Server { shared: Arc::clone(&shared), listeners, monitor: monitor.clone(), commands };
        let thread = std::thread::Builder::new()
            .name("stockade-egress".into())
            .spawn(move || server.run())
            .map_err(Error::during("start the proxy's thread"))?;
        Ok(Egress { shared, monitor, control, thread: Some(thread) })
    }
}

impl Egress {
    /// Replaces the rules, and ends the connections that they no longer allow. Secrets and
    /// published ports stay as they were planned.
    pub fn set_rules(&self, rules: Network) {
        self.shared.rules.send_replace(Arc::new(rules));
        self.shared.fake_ips.open_allowed(&self.shared);
    }

    /// Returns once every refusal that a client has met so far has been reported.
    pub fn flush_denials(&self) {
        if let Some(monitor) = &self.monitor {
            monitor.drain(&self.shared);
        }
    }

    /// What has crossed since the last call.
    pub fn take_traffic(&self) -> Vec<Traffic> {
        self.shared.dialer.traffic.take()
    }

    /// Stops, once what the ended command last sent has left.
    pub fn stop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.control.send(Command::Stop);
            let _ = thread.join();
        }
    }
}

impl Drop for Egress {
    fn drop(&mut self) {
        self.stop();
    }
}
