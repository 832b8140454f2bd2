//! Starts a command in a prepared sandbox.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use stockade_guard::Guard;
use stockade_jail::{Handlers, Launch, Role};
use stockade_policy::{Host, Kind, Policy, Source};

use super::execution::Execution;
use super::guard::ActiveGuard;
use super::live::LiveGrants;
use super::prepared::{Prepared, RunContext};
use super::requester::RunGrants;
use super::streams::Streams;
use crate::agents::{self, WrappedAgent};
use crate::command::Program;
use crate::denials::traced;
use crate::history::{ChangeSource, Recording};
use crate::shell::{ShellCall, StartedShell};
use crate::{Command, Error};

/// How often to resolve again when files move while the sandbox is being built.
const ATTEMPTS: usize = 5;
/// For a session's call, unless the policy or the command has another.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// Who waits for a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunKind {
    /// Its caller, outside any session.
    Standalone,
    /// A call of a session.
    Call,
    /// Nobody: it is a session's background job.
    Job,
}

/// Starts `command` in what `prepare` gives.
pub fn launch(
    command: &Command,
    kind: RunKind,
    mut prepare: impl FnMut() -> Result<Prepared, Error>,
) -> Result<Execution, Error> {
    let mut attempts = 1..ATTEMPTS;
    loop {
        match attempt(prepare()?, command, kind)? {
            Ok(execution) => return Ok(execution),
            Err(failure) if failure.is_stale() && attempts.next().is_some() => {}
            Err(failure) => return Err(Error::confining(failure)),
        }
    }
}

/// The inner error is the jail's, which may be worth another attempt.
fn attempt(
    prepared: Prepared,
    command: &Command,
    kind: RunKind,
) -> Result<Result<Execution, stockade_jail::Error>, Error> {
    let Prepared { mut context, jail, guard, pty, shell } = prepared;
    let cwd = context
        .policy
        .places
        .cwd(&context.host, command.cwd.as_deref().or(command.start.as_deref()))
        .map_err(Error::invalid)?;
    let shown_cwd = context.policy.places.placement.to_sandbox(&cwd).into_owned();
    add_command_settings(&mut context.policy, command, &shown_cwd, kind)?;
    let (shell, argv) = arguments(&mut context, command, shell)?;
    let argv = &argv;
    let audited = crate::audit::AuditedCall::launching(
        &context.id,
        (&context.sandbox, &context.policy),
        command,
    );
    let preset = context.sandbox.agent;
    let start = |preset| {
        // Its folders may have been made since the host was last asked.
        context.host.clear_cache();
        WrappedAgent::start(preset, (&context.host, &mut context.policy), command, &context.id)
    };
    let agent = preset.map(start).transpose()?;
    let adapted = preset.and_then(|agent| agents::arguments(agent, argv));
    let argv = adapted.as_ref().unwrap_or(argv);
    let Policy { env, limits, .. } = &context.policy;
    let (streams, ends) = Streams::open(command, pty, &context.policy)
        .map_err(Error::io("open the command's streams"))?;
    let grants = Arc::new(RunGrants::new(&context).map_err(Error::io("create a descriptor"))?);
    let current = grants.clone();
    let (observer, observed) = (context.sandbox.traces || context.features.has_broker)
        .then(|| traced::observer(move || current.policy()))
        .unzip();
    let role = match command.tty {
        Some(_) => Role::OwnTerminal,
        None if command.foreground => Role::Foreground,
        None => Role::Background,
    };
    let extra = shell.as_ref().map(|shell| shell.file.as_fd());
    let launch =
        Launch { argv, env, cwd: &shown_cwd, stdio: ends.fds(), extra, limits: *limits, role };
    let script = command.text();
    let mut recording = context
        .records
        .then(|| record((&context, &context.policy), guard.as_ref(), kind, &script))
        .transpose()?;
    let outer = || context.sandbox.recorder.clone().map(|it| it.0);
    let recorder = recording.as_ref().and_then(Recording::recorder).or_else(outer);
    let armed = guard.map(|guard| ActiveGuard::arm(guard, &context, recorder.clone())).transpose();
    let started = armed.map(Option::unzip).map(|(guard, judge)| {
        let secrets = guard.as_ref().and_then(|it: &ActiveGuard| it.guard.secret_tracker());
        let judge = judge.flatten().map(|judge| match preset {
            Some(agent) => agents::judge(agent, (&context.host, &context.policy), &cwd, judge),
            None => judge,
        });
        let handlers = Handlers {
            observer,
            requester: Some(grants.clone()),
            judge,
            recorder,
            secrets,
            stderr: streams.sink_for_broker(),
        };
        jail.start(&launch, handlers).map(|monitor| (monitor, guard))
    });
    // What the user changes later must not pass for the work of a command that never began.
    recording.take_if(|_| !matches!(started, Ok(Ok(_)))).map(Recording::finish);
    let command_line = argv.join(" ".as_ref()).to_string_lossy().into();
    let moved = shell.as_ref().and_then(|shell| shell.call.state.folder());
    let cwd = moved.map_or(cwd, |it| context.policy.places.placement.to_host(it).into_owned());
    Ok(started?.map(|(monitor, guard)| Execution {
        monitor,
        guard,
        live: LiveGrants::new(grants),
        agent,
        streams,
        observed,
        script,
        recording,
        audited,
        on_denials: None,
        signals: None,
        shell,
        command_line,
        leftovers: Default::default(),
        cwd,
        kind,
        context,
    }))
}

pub(super) fn record(
    (context, policy): (&RunContext, &Policy),
    guard: Option<&Guard>,
    kind: RunKind,
    script: &str,
) -> Result<Recording, Error> {
    let how = match context.features.has_broker {
        true => ChangeSource::Broker { is_background: kind == RunKind::Job },
        false => ChangeSource::Scan(context.sandbox.snapshot_observer.as_ref()),
    };
    let recording = Recording::begin((policy, guard), (&context.id, script), how)?;
    match context.needs_record.then(|| recording.require_room()) {
        Some(Err(error)) => Err(error).inspect_err(|_| drop(recording.finish())),
        _ => Ok(recording),
    }
}

/// Adds what is this command's alone.
fn add_command_settings(
    Policy { env, limits, files, .. }: &mut Policy,
    command: &Command,
    cwd: &Path,
    kind: RunKind,
) -> Result<(), Error> {
    let in_session = kind != RunKind::Standalone;
    env.set("PWD", cwd);
    let is_usual = env.get("TERM").is_none_or(|term| term.source == Source::BuiltIn);
    if is_usual && (in_session || command.tty.is_some()) {
        env.set("TERM", if command.tty.is_some() { "xterm-256color" } else { "dumb" });
    }
    // A shell's variables may name what it has put there.
    if let Some(lasting) = files.lasting.as_ref().filter(|_| command.shell.is_some())
        && env.get("TMPDIR").is_some_and(|tmpdir| tmpdir.source == Source::BuiltIn)
    {
        env.set("TMPDIR", &lasting.tmpdir);
    }
    command.removed.iter().for_each(|name| env.remove(name));
    for (name, value) in &command.env {
        env.set_checked(name, Some(value), &Source::Flag).map_err(Error::invalid)?;
    }
    crate::gateway::name_java_store(env);
    limits.has_defaults = in_session;
    limits.timeout =
        command.timeout.or(limits.timeout).or((kind == RunKind::Call).then_some(CALL_TIMEOUT));
    match limits.timeout {
        Some(timeout) if timeout.is_zero() => Err(Error::invalid("the timeout must be above zero")),
        _ => Ok(()),
    }
}

/// The program to start and its arguments, with the state of its shell if it has one.
fn arguments(
    RunContext { host, policy, features, .. }: &mut RunContext,
    command: &Command,
    shell: Option<ShellCall>,
) -> Result<(Option<StartedShell>, Vec<OsString>), Error> {
    if matches!(&command.program, Program::Argv(argv) if argv.is_empty()) {
        return Err(Error::invalid("there is no program to run"));
    }
    match shell.map(|shell| (shell, bash(host).filter(|_| features.has_shells))) {
        Some((shell, Some(bash))) => {
            let (started, rest) = shell
                .start(command.as_script(), &policy.env)
                .map_err(Error::io("pass on the shell's state"))?;
            return Ok((Some(started), [bash].into_iter().chain(rest).collect()));
        }
        Some((_, None)) => {
            let need = if features.has_shells { "bash" } else { "one of Stockade's own back ends" };
            policy.warnings.push(format!("nothing lasts in this shell, since that needs {need}"));
        }
        None => {}
    }
    let argv = match &command.program {
        Program::Argv(argv) => argv.clone(),
        Program::Script(script) => {
            vec![bash(host).unwrap_or("/bin/sh".into()), "-c".into(), "--".into(), script.clone()]
        }
    };
    Ok((None, argv))
}

fn bash(host: &dyn Host) -> Option<OsString> {
    let places =
        ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"];
    let bash =
        places.into_iter().find(|path| host.locate(Path::new(path)).kind == Some(Kind::File));
    bash.map(Into::into)
}
