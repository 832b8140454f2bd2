//! A sandbox that is built and waits for its command.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_jail::{Jail, Launch, Layer, Plan};
use stockade_policy::files::{Effect, system};
use stockade_policy::{Denial, Host, Kind, Mode, Policy, Source};
use stockade_workspace::Guard;

use super::execution::Execution;
use super::guarded::Guarded;
use super::id;
use super::streams::Streams;
use crate::command::Program;
use crate::denials::traced;
use crate::host::RealHost;
use crate::network::Gateway;
use crate::resolve::Request;
use crate::state::create_folder;
use crate::{Command, Error, Isolation, IsolationLevel, Sandbox, findings};

pub struct Prepared {
    jail: Jail,
    guard: Option<Guard>,
    traces: bool,
    context: Context,
}

/// What a run keeps from its preparation until it reports.
pub struct Context {
    pub id: String,
    pub host: RealHost,
    pub policy: Policy,
    pub isolation: Isolation,
    pub denials: Vec<Denial>,
    pub gateway: Option<Gateway>,
    /// Held until the jail is gone.
    pub layer: Option<Layer>,
}

impl Prepared {
    pub fn new(sandbox: &Sandbox, command: &Command) -> Result<Self, Error> {
        let request = Request::gather(sandbox)?;
        // The namespaces are made on another core meanwhile. Bad input is reported first.
        let jail = Jail::open(Policy::wants_direct_network(&request.layers));
        let mut policy = request.resolve()?;
        if policy.isolation == IsolationLevel::Basic {
            return Err(Error::confining(
                "this version has no basic isolation; use `--isolation full`",
            ));
        }
        let mut jail = jail.map_err(Error::confining)?;

        let mut gateway = Gateway::plan(&request.host, &policy, false)?;
        gateway.iter().for_each(|gateway| gateway.furnish(&request.host, &mut policy));
        let id = id::new();
        let layer = take_layer(&request, &mut policy)?;
        let mut guard = None;
        if let Some(scope) = findings::scope(&request, &policy, &id) {
            let found = guard.insert(Guard::prepare(&scope).map_err(Error::guarding)?).plan();
            findings::apply(&request.host, &scope, found, &mut policy);
        }
        let has_own_tmp = policy.files.effect_at(Path::new("/tmp")) == Some(&Effect::Temporary);
        let tmpdir = Path::new(if has_own_tmp { "/tmp" } else { system::GENERATED })
            .join(format!("run-{}", &id[10..]));
        if policy.env.get("TMPDIR").is_none() {
            policy.env.set("TMPDIR", &tmpdir);
        }
        let terminal = command.foreground.then(terminal).flatten();
        let plan = Plan::compile(&policy, layer.as_ref(), &tmpdir, terminal.as_deref())
            .map_err(Error::confining)?;
        let isolation = Isolation::full(plan.missing());
        jail.build(plan);
        if let Some(gateway) = &mut gateway {
            gateway.start(Arc::new(jail.network().map_err(Error::confining)?))?;
        }
        let Request { host, recovered: denials, .. } = request;
        Ok(Self {
            jail,
            guard,
            traces: sandbox.traces,
            context: Context { id, host, policy, isolation, denials, gateway, layer },
        })
    }

    /// The inner error is the jail's, which may be worth another attempt.
    pub fn start(
        self,
        command: &Command,
    ) -> Result<Result<Execution, stockade_jail::Error>, Error> {
        let Self { mut context, jail, guard, traces } = self;
        let Policy { places, env, .. } = &mut context.policy;
        let cwd = places.cwd(&context.host, command.cwd.as_deref()).map_err(Error::invalid)?;
        env.set("PWD", &cwd);
        for (name, value) in &command.env {
            env.set_checked(name, Some(value), &Source::Flag).map_err(Error::invalid)?;
        }
        let argv = match &command.program {
            Program::Argv(argv) if argv.is_empty() => {
                return Err(Error::invalid("there is no program to run"));
            }
            Program::Argv(argv) => argv,
            Program::Script(script) => {
                &vec![shell(&context.host), "-c".into(), "--".into(), script.clone()]
            }
        };
        let Policy { env, limits, .. } = &context.policy;
        let (streams, ends) = Streams::open(command, limits.output_or_default())
            .map_err(Error::io("open the command's streams"))?;
        let (observer, observed) = traces.then(|| traced::observer(context.policy.clone())).unzip();
        let launch = Launch {
            argv,
            env,
            cwd: &cwd,
            stdio: ends.fds(),
            limits: *limits,
            foreground: command.foreground,
        };
        let guard = guard.map(Guarded::arm).transpose()?;
        Ok(match jail.start(&launch, observer) {
            Ok(running) => {
                let script = argv.join(" ".as_ref()).to_string_lossy().into();
                Ok(Execution { running, guard, streams, observed, script, cwd, context })
            }
            Err(failure) => {
                guard.map(|guard| guard.finish(&[], &context.policy)).transpose()?;
                Err(failure)
            }
        })
    }
}

/// Also makes sure that the state folder is there to be hidden.
fn take_layer(
    Request { places, state, .. }: &Request,
    policy: &mut Policy,
) -> Result<Option<Layer>, Error> {
    if policy.mode == Mode::FullAccess {
        return Ok(None);
    }
    let failure = match Layer::take(&state.layers()) {
        Ok(layer) => return Ok(Some(layer)),
        Err(failure) => failure,
    };
    if places.state.parent().is_some_and(|folder| policy.files.shows_host(folder)) {
        create_folder(&places.state)
            .map_err(Error::io(&format!("create the state folder {:?}", places.state)))?;
    }
    policy.warnings.push(format!("what is written to package caches is not kept: {failure}"));
    Ok(None)
}

fn shell(host: &RealHost) -> OsString {
    let places =
        ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"];
    let bash =
        places.into_iter().find(|path| host.locate(Path::new(path)).kind == Some(Kind::File));
    bash.unwrap_or("/bin/sh").into()
}

/// The device of the terminal that this process's stdio is on.
fn terminal() -> Option<PathBuf> {
    let stdio = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let name =
        rustix::termios::ttyname(stdio.into_iter().find(IsTerminal::is_terminal)?, Vec::new())
            .ok()?;
    name.into_string().ok().map(PathBuf::from)
}
