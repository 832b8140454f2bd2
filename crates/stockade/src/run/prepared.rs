//! A sandbox that is built and waits for its command.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use stockade_jail::{Jail, Launch, Plan};
use stockade_policy::files::{Effect, system};
use stockade_policy::{Host, Kind, Policy, Source};

use super::execution::Execution;
use super::id;
use super::streams::Streams;
use crate::command::Program;
use crate::host::RealHost;
use crate::resolve::Request;
use crate::{Command, Error, Isolation, IsolationLevel, Sandbox};

const DEFAULT_OUTPUT_LIMIT: u64 = 1 << 20;

pub struct Prepared {
    jail: Jail,
    host: RealHost,
    context: Context,
}

/// What a run keeps from its preparation until it reports.
pub struct Context {
    pub id: String,
    pub policy: Policy,
    pub isolation: Isolation,
}

impl Prepared {
    pub fn new(sandbox: &Sandbox, command: &Command) -> Result<Self, Error> {
        let request = Request::gather(sandbox)?;
        // The namespaces are made on another core meanwhile. Bad input is reported first.
        let jail = Jail::open(Policy::wants_direct_network(&request.layers));
        let (host, mut policy) = request.resolve()?;
        if policy.isolation == IsolationLevel::Basic {
            return Err(Error::confining(
                "this version has no basic isolation; use `--isolation full`",
            ));
        }
        let mut jail = jail.map_err(Error::confining)?;

        let id = id::new();
        let has_own_tmp = policy.files.effect_at(Path::new("/tmp")) == Some(&Effect::Temporary);
        let tmpdir = Path::new(if has_own_tmp { "/tmp" } else { system::GENERATED })
            .join(format!("run-{}", &id[10..]));
        if policy.env.get("TMPDIR").is_none() {
            policy.env.set("TMPDIR", &tmpdir);
        }
        let terminal = command.foreground.then(terminal).flatten();
        let plan =
            Plan::compile(&policy, None, &tmpdir, terminal.as_deref()).map_err(Error::confining)?;
        let isolation = Isolation::full(plan.missing());
        jail.build(plan);
        Ok(Self { jail, host, context: Context { id, policy, isolation } })
    }

    /// The inner error is the jail's, which may be worth another attempt.
    pub fn start(
        self,
        command: &Command,
    ) -> Result<Result<Execution, stockade_jail::Error>, Error> {
        let Self { jail, host, mut context } = self;
        let Policy { places, env, limits, .. } = &mut context.policy;
        let cwd = places.cwd(&host, command.cwd.as_deref()).map_err(Error::invalid)?;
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
                &vec![shell(&host), "-c".into(), "--".into(), script.clone()]
            }
        };
        let (streams, ends) = Streams::open(command, limits.output.unwrap_or(DEFAULT_OUTPUT_LIMIT))
            .map_err(Error::io("open the command's streams"))?;
        let launch = Launch {
            argv,
            env,
            cwd: &cwd,
            stdio: ends.fds(),
            limits: *limits,
            foreground: command.foreground,
        };
        Ok(jail.start(&launch).map(|running| Execution { running, streams, context }))
    }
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
