//! What a holder keeps of its session, and on what terms a command may join that.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::messages::{self, Accepted, Join, JoinReply, Refusal};
use super::network_options::NetworkOptions;
use crate::Error;
use crate::ask::Asker;
use crate::gateway::{Proxy, ProxySettings};
use crate::session::questions::{AskOptions, Questions, RunOwner};
use crate::session::resources::SessionResources;
use crate::session::shells::Shells;
use crate::shell::ShellState;
use crate::state::homes::HomeOf;

pub struct OpenSession {
    pub resources: SessionResources,
    pub questions: Arc<Questions<RunOwner>>,
    pub shells: Shells,
    opening: NetworkOptions,
    /// The network as it is now.
    pub current: NetworkOptions,
    /// The options of each running command, by its connection.
    pub clients: BTreeMap<RawFd, NetworkOptions>,
    pub joined: u64,
}

/// With what a shell's call needs to start among the session's processes.
pub type Lent = (Accepted, Option<OwnedFd>);

/// How many commands had joined when a sandbox was built ahead, and the settings that it has.
pub type Loan = (u64, ProxySettings);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error.message)
    }
}

impl OpenSession {
    pub fn lend(&self, join: &Join) -> Result<Lent, Refusal> {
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

    pub fn loan(&self, join: &Join) -> Loan {
        (self.joined, self.settings_for(&join.options))
    }

    pub fn send(&self, stream: &UnixStream, lent: Result<Lent, Refusal>) -> io::Result<()> {
        match lent {
            Ok((accepted, processes)) => {
                let mut fds = self.resources.shared.descriptors();
                fds.extend(processes.as_ref().map(AsFd::as_fd));
                messages::send(stream, &JoinReply::Ok(accepted), &fds)
            }
            Err(refusal) => messages::send(stream, &JoinReply::Err(refusal), &[]),
        }
    }

    pub fn shell(&self, name: &str) -> ShellState {
        (*self.shells.now().get(name)).clone()
    }

    /// A placeholder goes only to a client that asked for that secret.
    pub fn settings_for(&self, options: &NetworkOptions) -> ProxySettings {
        let mut settings = self.resources.proxy.as_deref().map(Proxy::settings).unwrap_or_default();
        settings.variables.retain(|(name, _)| {
            options.values.contains_key(name) || !self.opening.values.contains_key(name)
        });
        settings
    }

    /// Replaces one client's options. The network then has those of all that are running.
    pub fn follow(&mut self, client: RawFd, mut options: NetworkOptions) -> Result<(), Error> {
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

pub fn accept(session: &mut Option<OpenSession>, join: &Join) -> Result<Lent, Refusal> {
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
