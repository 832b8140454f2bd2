//! A command from its start to its report.

use std::io::{PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime};

use stockade_fs::overlay::with_origin_paths;
use stockade_jail::{Cancel, Ending, Event, Monitor, Outcome, PrivateFiles};
use stockade_policy::Places;

use super::events::EventStream;
use super::guard::ActiveGuard;
use super::launch::RunKind;
use super::leftovers::Leftovers;
use super::live::LiveGrants;
use super::live_files::Running;
use super::prepared::RunContext;
use super::streams::{Streams, Written};
use crate::agents::WrappedAgent;
use crate::denials::{self, Run, Sources, Success, read_copy, record};
use crate::gateway::NetworkLog;
use crate::history::Recording;
use crate::shell::StartedShell;
use crate::timeline::Writer;
use crate::{Denial, Error, EventKind, ForkUsed, Isolation, Limit, Mode, Report, Status, Usage};

const TELEMETRY: Duration = Duration::from_millis(500);

pub struct Execution {
    pub monitor: Monitor,
    pub guard: Option<ActiveGuard>,
    pub live: LiveGrants,
    pub agent: Option<WrappedAgent>,
    pub streams: Streams,
    /// The refusals of files that the broker sees.
    pub observed: Option<Receiver<Denial>>,
    /// The command's script, or its arguments joined.
    pub script: String,
    pub cwd: PathBuf,
    pub kind: RunKind,
    pub context: RunContext,
    pub recording: Option<Recording>,
    pub audited: Option<crate::audit::AuditedCall>,
    /// Is told of the denials so far now and then, if there is no stream of events.
    pub on_denials: Option<Box<dyn FnMut(Vec<Denial>) + Send>>,
    /// Each byte is a signal for its processes.
    pub signals: Option<PipeReader>,
    /// Until its state is saved.
    pub shell: Option<StartedShell>,
    /// That of its first process.
    pub command_line: String,
    pub leftovers: Leftovers,
}

/// What a report is made from.
pub(super) struct Ended {
    pub outcome: Outcome,
    pub traffic: NetworkLog,
    pub output: Written,
    pub observed: Vec<Denial>,
    pub discarded: Vec<String>,
    pub prefix: Option<PathBuf>,
}

/// Why supervision has stopped.
enum Stop {
    Ended(Outcome),
    /// The first process has ended, and the others are to become a job.
    Outlasted(Outcome),
}

impl Execution {
    /// A stream that has been told of the start. With a writer, it also fills a timeline.
    pub fn events(&self, timeline: Option<&Writer>, is_polled: bool) -> EventStream {
        let (id, limit) = (&self.context.id, self.context.policy.limits.output_or_default());
        let activity = timeline.map(|writer| writer.begin(id, &self.script, &self.cwd));
        let events = EventStream::new(id.clone(), limit, is_polled, activity);
        let (command, cwd) = (self.script.clone(), self.cwd.to_string_lossy().into());
        events.push(EventKind::Started { command, cwd });
        events
    }

    /// Supervises the command to its end. What is left to free is freed when this is dropped.
    /// If the report names a job, this has become that job, and is to be waited for again.
    pub fn wait(
        &mut self,
        cancel: Option<&Cancel>,
        events: Option<&EventStream>,
    ) -> Result<Report, Error> {
        let mut observed = Vec::new();
        let outcome = match self.supervise(cancel, events, &mut observed) {
            Ok(Stop::Outlasted(outcome)) => return Ok(self.hand_over(outcome, observed, events)),
            Ok(Stop::Ended(outcome)) => Ok(outcome),
            Err(error) => Err(error),
        };
        self.live.close();
        self.agent = None;
        if outcome.is_err() {
            self.monitor.confinement().kill();
        }
        if let Some(active) = &self.guard {
            active.guard.close_tasks();
        }
        let RunContext { host, policy, .. } = &mut self.context;
        let PrivateFiles { copies, read_copies, discarded, unkept, prefix, private_names } =
            self.monitor.confinement().private_files(policy);
        host.clear_cache();
        let discarded = discarded.iter().map(|path| path.to_string_lossy().into()).collect();
        policy.warnings.extend(unkept.map(|failure| failure.to_string()));
        let guarded = self
            .guard
            .take()
            .map(|guard| guard.finish(&copies, &mut self.context, self.kind == RunKind::Call));
        // After an error the recording is left open, and is kept at the next use of the store.
        let outcome = outcome?;
        guarded.transpose()?;
        let RunContext { host, policy, denials, .. } = &mut self.context;
        read_copies.iter().for_each(|path| record(denials, read_copy(host, policy, path)));
        // Where the host has the name, `stat` has told of its file, even to a command that succeeded.
        let has_misled = |path: &&PathBuf| !outcome.status.success() || path.exists();
        policy
            .warnings
            .extend(private_names.iter().filter(has_misled).map(|it| private_name_warning(it)));
        let was_ended = outcome.ending.is_some() || outcome.status.signal().is_some();
        let output = self.streams.finish(was_ended, events);
        self.save_shell();
        let traffic = self.context.gateway.take().map(|it| it.finish()).unwrap_or_default();
        let mut report =
            self.report(Ended { outcome, traffic, output, observed, discarded, prefix });
        let workspace = &self.context.policy.places.workspace;
        if let Some(recording) = self.recording.take() {
            recording.complete(&mut report, workspace);
        }
        Ok(report)
    }

    fn supervise(
        &mut self,
        mut cancel: Option<&Cancel>,
        events: Option<&EventStream>,
        observed: &mut Vec<Denial>,
    ) -> Result<Stop, Error> {
        self.monitor.shell = self.shell.as_ref().map(|_| self.command_line.clone());
        let is_followed = events.is_some() || self.on_denials.is_some();
        let mut next_telemetry = is_followed.then(|| Instant::now() + TELEMETRY);
        loop {
            if let Some(outcome) = self.leftovers.take_due().filter(|_| !self.monitor.is_ending()) {
                return Ok(Stop::Outlasted(outcome));
            }
            let [stdout, stderr] = self.streams.fds();
            let ([changes, tasks], until) =
                self.guard.as_mut().map_or(Ok(([None; 2], None)), ActiveGuard::watch)?;
            let ([grants, questions], listen_at) = self.live.watch();
            let until = [until, listen_at, next_telemetry, self.leftovers.due()]
                .into_iter()
                .flatten()
                .min();
            let hooks = self.agent.as_ref().and_then(WrappedAgent::hooks_fd);
            let (stop, signals) = (cancel.map(AsFd::as_fd), self.signals.as_ref().map(AsFd::as_fd));
            let event = self.monitor.next(
                [stdout, stderr, stop, signals, changes, tasks, grants, questions, hooks],
                until,
            );
            let [
                stdout,
                stderr,
                is_cancelled,
                has_signal,
                has_changes,
                has_tasks,
                has_grants,
                has_questions,
                has_hooks,
            ] = match event.map_err(Error::confining)? {
                Event::Ended(outcome) => return Ok(Stop::Ended(outcome)),
                Event::Exited(outcome) => {
                    self.on_exit(outcome);
                    continue;
                }
                Event::Ready(ready) => ready,
            };
            if let Some(guard) = self.guard.as_mut().filter(|_| has_changes) {
                guard.on_changes(self.monitor.confinement(), &self.context)?;
            }
            if let Some(guarded) = self.guard.as_ref().filter(|_| has_tasks) {
                guarded.guard.run_tasks();
            }
            if has_questions {
                self.live.start_questions();
            }
            let (context, guard) = (&mut self.context, &mut self.guard);
            self.live.serve(
                has_grants,
                Running {
                    context,
                    guard,
                    recording: &mut self.recording,
                    kind: self.kind,
                    script: &self.script,
                    jail: self.monitor.confinement(),
                },
            )?;
            for (stream, _) in [stdout, stderr].into_iter().enumerate().filter(|(_, ready)| *ready)
            {
                self.streams.read(stream, events);
            }
            if has_hooks {
                self.answer_hooks(events, observed);
            }
            if has_signal {
                self.pass_signal_on();
            }
            if is_cancelled {
                cancel = None;
                self.monitor.cancel();
            }
            if next_telemetry.is_some_and(|due| due <= Instant::now()) {
                next_telemetry = Some(Instant::now() + TELEMETRY);
                self.telemetry(events, observed);
            }
        }
    }

    pub(super) fn save_shell(&mut self) {
        let warning = self.shell.take().and_then(StartedShell::save);
        self.context.policy.warnings.extend(warning.map(String::from));
    }

    fn pass_signal_on(&mut self) {
        let mut signal = [0];
        match self.signals.as_mut().map(|signals| signals.read(&mut signal)) {
            Some(Ok(1)) => self.monitor.signal(signal[0].into()),
            _ => self.signals = None,
        }
    }

    fn telemetry(&mut self, events: Option<&EventStream>, observed: &mut Vec<Denial>) {
        let denials = self.denials_so_far(observed);
        if let Some(call) = &self.audited {
            let hosts = self.context.gateway.iter().flat_map(|gateway| gateway.hosts());
            call.progress(&denials, &Vec::from_iter(hosts));
        }
        if let Some(events) = events {
            let (elapsed, usage) = self.monitor.usage();
            let (elapsed_ms, cpu_ms) = (elapsed.as_millis() as u64, usage.cpu.as_millis() as u64);
            events.push(EventKind::Telemetry { elapsed_ms, cpu_ms, memory_bytes: usage.memory });
            denials.iter().for_each(|denial| events.denial(denial));
        } else if let Some(on_denials) = &mut self.on_denials {
            on_denials(denials);
        }
    }

    fn denials_so_far(&mut self, observed: &mut Vec<Denial>) -> Vec<Denial> {
        // The gateway's denials stay there, for the report of whichever command ends next.
        let refused = self.context.gateway.iter().flat_map(|gateway| gateway.denials());
        let judged = self.guard.iter().flat_map(|guarded| guarded.guard.denials());
        let mut all = Vec::from_iter(refused.chain(judged.filter(|it| self.leftovers.is_new(it))));
        let (known, errors) = (observed.len(), self.streams.new_errors());
        observed.extend(self.observed.iter().flat_map(Receiver::try_iter));
        if observed.len() > known || !errors.is_empty() {
            let RunContext { host, policy, .. } = &self.context;
            host.clear_cache();
            let run = self.run(self.monitor.age(), Success::Yes);
            all.extend(denials::so_far(host, policy, &run, observed, &errors));
        }
        all.into_iter().map(|denial| self.context.policy.places.respell(denial)).collect()
    }

    pub(super) fn run(&self, age: Duration, success: Success) -> Run<'_> {
        let (started, features) = (SystemTime::now() - age, self.context.features);
        let sees_writes = features.has_broker && self.observed.is_some();
        Run { script: &self.script, cwd: &self.cwd, started, features, sees_writes, success }
    }

    pub(super) fn report(&mut self, ended: Ended) -> Report {
        let Ended { outcome, traffic, output, mut observed, discarded, prefix } = ended;
        let signal = outcome.status.signal();
        let own_code = outcome.status.code().unwrap_or(128 + signal.unwrap_or(0));
        let (status, exit_code, limit) = match outcome.ending {
            None if signal.is_some() => (Status::Signalled, own_code, None),
            None => (Status::Exited, own_code, None),
            Some(Ending::TimedOut) => (Status::TimedOut, 124, None),
            Some(Ending::Cancelled) => (Status::Cancelled, own_code, None),
            Some(Ending::Memory) => (Status::LimitExceeded, 137, Some(Limit::Memory)),
            Some(Ending::Processes) => (Status::LimitExceeded, 137, Some(Limit::Processes)),
            Some(Ending::Cpu) => (Status::LimitExceeded, 137, Some(Limit::Cpu)),
            Some(Ending::Disk) => (Status::LimitExceeded, 137, Some(Limit::Disk)),
        };
        let Written { captured: [stdout, stderr], tapped } = output;
        let RunContext { host, policy, denials, sandbox, .. } = &mut self.context;
        denials.retain(|denial| self.leftovers.is_new(denial));
        policy.warnings.extend(traffic.warnings);
        host.clear_cache();
        observed.extend(self.observed.iter().flat_map(Receiver::try_iter));
        let withheld = policy.env.withheld(host);
        let sources = Sources {
            certain: std::mem::take(denials),
            connections: traffic.denials,
            observed,
            is_traced: sandbox.traces,
            stdout: if stdout.text.is_empty() { &tapped[0] } else { &stdout.text },
            stderr: if stderr.text.is_empty() { &tapped[1] } else { &stderr.text },
            has_unread_output: self.streams.has_unread_output,
            prefix: prefix.as_deref(),
            withheld: &withheld,
        };
        let run = self.run(outcome.duration, Success::of((status, exit_code), &self.script));
        let denials = denials::collect(&self.context.host, &self.context.policy, &run, sources);
        let RunContext { id, policy, features, sandbox, .. } = &mut self.context;
        let (level, mut missing) = self.monitor.confinement().isolation();
        if !features.has_broker && policy.mode == Mode::WorkspaceWrite {
            missing.push(stockade_jail::NO_BROKER.into());
        }
        if sandbox.backend.is_some() && stockade_fs::aliases::covers(&policy.places.workspace) {
            missing.push("names in another case".into());
        }
        let isolation = Isolation { level, missing };
        super::fallback::warn_once(&isolation, policy);
        let (fork, warning) = fork_used(&policy.places).unzip();
        policy.warnings.extend(warning.flatten().filter(|_| self.kind == RunKind::Standalone));
        Report {
            id: id.clone(),
            status,
            exit_code,
            signal,
            limit,
            duration_ms: outcome.duration.as_millis() as u64,
            stdout,
            stderr,
            usage: Usage {
                cpu_ms: outcome.usage.cpu.as_millis() as u64,
                peak_memory_bytes: outcome.usage.memory,
            },
            changes: None,
            packages: Vec::new(),
            hosts: traffic.hosts,
            denials,
            discarded,
            killed: std::mem::take(&mut self.monitor.killed),
            left_running: Vec::new(),
            job: None,
            withheld,
            fork,
            isolation,
            warnings: policy.warnings.drain(..).map(with_origin_paths).collect(),
        }
    }
}

/// With a warning if the command saw it at another path.
fn fork_used(places: &Places) -> Option<(ForkUsed, Option<String>)> {
    let fork = places.fork.as_ref()?;
    let (name, path) = (fork.name.clone(), &places.workspace);
    let warning = format!(
        "the fork {name:?} has no mount here, so it is a copy at another path, which `stockade fork list` gives"
    );
    let copy = (!fork.is_mounted).then(|| path.to_string_lossy().into());
    Some((ForkUsed { name, copy }, (!fork.is_mounted).then_some(warning)))
}

impl Drop for Execution {
    fn drop(&mut self) {
        crate::state::gc::collect_if_due(&self.context.policy.places.state);
    }
}

fn private_name_warning(path: &std::path::Path) -> String {
    format!(
        "the host has {path:?}, or its tools would obey it, so basic isolation kept the command's \
         elsewhere, where `stat`, `cd` and running it don't find it; use another name, or $TMPDIR"
    )
}
