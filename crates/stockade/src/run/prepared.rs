//! A sandbox that is built and waits for its command.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use stockade_fs::Shortage;
use stockade_guard::{Generation, Guard, Scope};
use stockade_jail::{BuildContext, PendingSandbox};
use stockade_policy::{Denial, Host, Mode, Policy, Settings, Source};

use super::id;
use super::premises::Premises;
use super::streams::Pty;
use crate::host::RealHost;
use crate::network::Gateway;
use crate::resolve::Request;
use crate::state::create_folder;
use crate::{Command, Error, Sandbox, findings};

pub struct Prepared {
    pub jail: Box<dyn PendingSandbox>,
    pub guard: Option<Guard>,
    pub pty: Option<Pty>,
    pub context: Context,
}

/// What a run keeps from its preparation until it reports.
pub struct Context {
    pub id: String,
    pub host: RealHost,
    pub policy: Policy,
    /// The options, with the workspace that they led to.
    pub sandbox: Sandbox,
    pub records: bool,
    /// Whether a record was asked for, and is not merely the default.
    pub needs_record: bool,
    /// Whether each write is judged when it is made.
    pub has_broker: bool,
    pub denials: Vec<Denial>,
    pub gateway: Option<Arc<Gateway>>,
    /// In a session: its premises, and what their lookout had seen before anything was looked at.
    pub session: Option<(Arc<Premises>, Generation)>,
}

impl Prepared {
    /// Of `command`, only the mode and the terminal matter here.
    pub fn new(
        sandbox: &Sandbox,
        command: &Command,
        premises: Option<&Arc<Premises>>,
    ) -> Result<Self, Error> {
        let session = premises.map(|premises| (premises.clone(), premises.lookout.tally()));
        let shortage = Shortage::watch();
        let mut request = Request::gather(sandbox)?;
        request.layers.extend(command.mode.map(|mode| Settings {
            source: Source::Flag,
            mode: Some(mode),
            ..Settings::default()
        }));
        // The back end works on another core meanwhile. Bad input is reported first.
        let direct_network = Policy::wants_direct_network(&request.layers);
        let jail = match (premises, &sandbox.named) {
            (Some(premises), _) => Ok(premises.grounds.open()),
            (None, None) => Ok(request.backend().and_then(|backend| backend.open(direct_network))),
            (None, Some(named)) => Err(named),
        };
        let mut policy = request.resolve()?;
        let (jail, held_gateway) = match jail {
            Ok(jail) => (jail, None),
            Err(named) => {
                let (grounds, gateway) = crate::named::join(named, &request, &mut policy)?;
                (grounds.open(), Some(Arc::new(gateway)))
            }
        };
        let mut jail = jail.map_err(Error::confining)?;
        request.agent.map_or(Ok(()), |agent| crate::agents::seed(agent, &request, &policy))?;

        let mut own_gateway = match premises {
            Some(premises) => premises.follow(&policy).map(|()| None)?,
            None if held_gateway.is_some() => None,
            None => Gateway::plan(&request.host, &policy, false)?,
        };
        let shared_gateway =
            premises.and_then(|premises| premises.gateway.clone()).or(held_gateway);
        own_gateway
            .as_ref()
            .or(shared_gateway.as_deref())
            .inspect(|gateway| gateway.furnish(&request.host, &mut policy));
        let id = id::new();
        keep_caches(&request, &mut policy, &mut *jail)?;
        let guard = survey(&request, &mut policy, &id, premises.map(Arc::as_ref))?;
        if cfg!(target_os = "macos") && sandbox.backend.is_none() {
            policy.give_up_mounts(&request.host);
        }

        shortage.check(&policy.places.workspace).map_err(Error::guarding)?;
        let pty = command.tty.map(Pty::open).transpose().map_err(Error::io("open a pty"))?;
        let terminal = pty
            .as_ref()
            .map(|pty| pty.device.clone())
            .or_else(|| command.foreground.then(terminal).flatten());
        let has_broker = request.has_broker();
        let needs_record = sandbox.records == Some(true) || premises.is_some();
        let records = needs_record || sandbox.records.unwrap_or(has_broker);
        let site = BuildContext {
            name: &id[10..],
            terminal: terminal.as_deref(),
            traces: sandbox.traces,
            records,
        };
        jail.build(&mut policy, &site).map_err(Error::confining)?;
        if let Some(gateway) = &mut own_gateway {
            gateway.start(jail.network().map_err(Error::confining)?)?;
        }
        let Request { host, places, .. } = request;
        let gateway = own_gateway.map(Arc::new).or(shared_gateway);
        let context = Context {
            id,
            host,
            policy,
            sandbox: Sandbox { workspace: Some(places.workspace), ..sandbox.clone() },
            has_broker,
            records,
            needs_record,
            denials: Vec::new(),
            gateway,
            session,
        };
        Ok(Self { jail, guard, pty, context })
    }

    /// Whether nothing that a session's sandbox was built from has changed.
    pub fn is_current(&self) -> bool {
        self.context
            .session
            .as_ref()
            .is_some_and(|(premises, seen)| premises.lookout.tally() == *seen)
    }
}

/// Adds the survey's findings to the policy. In a session, all that was looked at is then watched.
fn survey(
    request: &Request,
    policy: &mut Policy,
    id: &str,
    premises: Option<&Premises>,
) -> Result<Option<Guard>, Error> {
    let own = premises.map(|premises| premises.own_secrets.clone()).unwrap_or_default();
    let scope = findings::scope(request, policy, id).map(|scope| Scope { own, ..scope });
    let guard = scope.as_ref().map(Guard::prepare).transpose().map_err(Error::guarding)?;
    if let Some((scope, guard)) = scope.as_ref().zip(guard.as_ref()) {
        findings::apply(&request.host, scope, guard.plan(), policy);
        if scope.has_broker {
            policy.env.set(stockade_guard::MARKER, "1");
        }
    }
    if let Some(Premises { lookout, .. }) = premises {
        // These were read without the host being asked, so it has not noted them.
        let git = scope.iter().flat_map(|scope| scope.git.sources.iter().chain(&scope.git.paths));
        for path in request.protected.iter().chain(git).chain([&request.state.trusted()]) {
            request.host.locate(path);
        }
        request.host.show_to(lookout);
        guard.iter().for_each(|guard| guard.show_to(lookout));
    }
    Ok(guard)
}

/// Also makes sure that the state folder is there to be hidden.
fn keep_caches(
    Request { places, state, .. }: &Request,
    policy: &mut Policy,
    jail: &mut dyn PendingSandbox,
) -> Result<(), Error> {
    if policy.mode == Mode::FullAccess {
        return Ok(());
    }
    state.register(&places.workspace);
    let Err(failure) = jail.keep_caches(&state.layers()) else { return Ok(()) };
    if places.state.parent().is_some_and(|folder| policy.files.shows_host(folder)) {
        create_folder(&places.state)
            .map_err(Error::io(&format!("create the state folder {:?}", places.state)))?;
    }
    policy.warnings.push(format!("what is written to package caches is not kept: {failure}"));
    Ok(())
}

/// The device of the terminal that this process's stdio is on.
fn terminal() -> Option<PathBuf> {
    let stdio = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let name =
        rustix::termios::ttyname(stdio.into_iter().find(IsTerminal::is_terminal)?, Vec::new())
            .ok()?;
    name.into_string().ok().map(PathBuf::from)
}
