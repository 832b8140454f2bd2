//! Puts a refusal before a person as a request, while the refused action waits.
//!
//! The waiting thread itself polls the store. Once nobody waits, the request stays, and the next
//! attempt takes up its answer.

mod answer;
mod attempt;
mod commands;
mod late_answers;
mod listeners;
mod question;
mod request;
mod run_owner;
mod session_owner;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use stockade_fs::lock;
use stockade_policy::{Denial, Operation, Places, Settings, Source};

pub use self::answer::{answer, unanswered};
use self::attempt::Attempt;
use self::commands::Commands;
pub use self::commands::{AskOptions, RunningCommand};
use self::late_answers::LateAnswers;
pub use self::listeners::Listener;
use self::question::{QUIET, Question};
pub use self::run_owner::RunOwner;
pub use self::session_owner::SessionOwner;
use super::store::{POLL_INTERVAL, Store};
use crate::ask::{Asker, Reply};
use crate::config::Config;
use crate::state::id::now_ms;
use crate::state::live_runs;
use crate::state::live_status::StatusFile;
use crate::{ApprovalDecision, ApprovalRequest, AuditEvent, Decider, Error, Grant, Sandbox};

/// The most questions that one run or session has open.
const MAX_OPEN: usize = 16;
/// An open question of this age gives way to a new one.
const STALE_MS: u64 = 10 * 60 * 1000;
/// The most that are kept of a workspace's runs and sessions that have ended.
const MAX_LEFT: usize = 32;

/// Where the commands run.
#[derive(Clone, Debug)]
pub struct Place {
    pub state: PathBuf,
    pub workspace: PathBuf,
}

impl Place {
    pub fn sandbox(&self) -> Sandbox {
        Sandbox::new().workspace(&self.workspace).state_folder(&self.state)
    }
}

/// The run or the session whose commands are refused.
pub trait Owner: Send + Sync {
    /// Its id in `stockade sessions`, and the store of its requests.
    fn register(&self, place: &Place) -> Result<(String, Arc<dyn Store>), Error>;

    /// Whether anyone listens for its questions. It is quick.
    fn has_listener(&self, place: &Place) -> bool;

    /// Gives it a grant until it ends.
    fn grant(&self, place: &Place, grant: Grant) -> Result<(), Error>;

    /// What it has been given, unless its sandbox's options hold that.
    fn granted(&self, _: &Place) -> Vec<Grant> {
        Vec::new()
    }

    /// Whether other processes may wait for the same requests.
    fn shares_requests(&self) -> bool {
        false
    }

    fn asked(&self, _: &ApprovalRequest) {}

    fn resolved(&self, _: &ApprovalRequest, _: ApprovalDecision) {}
}

/// One owner's questions. It does no I/O until something is refused.
pub struct Questions<O> {
    pub owner: O,
    pub commands: Arc<Commands>,
    place: OnceLock<Place>,
    status: OnceLock<StatusFile>,
    by_grant: Mutex<HashMap<Vec<String>, Arc<Mutex<Question>>>>,
}

impl<O: Owner> Questions<O> {
    pub fn new(owner: O, options: AskOptions) -> Arc<Self> {
        let (commands, place, by_grant) =
            (Commands::new(options), OnceLock::new(), Mutex::default());
        Arc::new(Self { owner, commands, place, status: OnceLock::new(), by_grant })
    }

    /// `None` until a policy has been loaded with this asker.
    pub fn place(&self) -> Option<&Place> {
        self.place.get()
    }

    fn is_wanted(&self, place: &Place, operation: Operation) -> bool {
        match operation {
            Operation::Connect | Operation::Request | Operation::Write => {
                self.commands.options().asks || self.owner.has_listener(place)
            }
            Operation::Read => self.commands.options().asks,
            _ => false,
        }
    }

    fn question(&self, grant: &[String]) -> Arc<Mutex<Question>> {
        let mut all = lock(&self.by_grant);
        all.retain(|_, question| {
            Arc::strong_count(question) > 1 || {
                let question = lock(question);
                question.request.is_some() || question.rounds > 0 || question.followed.is_some()
            }
        });
        all.entry(grant.into()).or_insert_with(|| Arc::new(Mutex::new(Question::new()))).clone()
    }

    fn wait_for_reply(
        &self,
        attempt: &Attempt<'_>,
        is_waiting: &dyn Fn() -> bool,
    ) -> Result<Reply, Error> {
        let (shared, began) = (self.question(attempt.words), Instant::now());
        let (seen, request) = {
            let mut question = lock(&shared);
            if let Some(reply) = self.earlier_answer(attempt, &mut question)? {
                return Ok(reply);
            }
            // It was refused before the run had its grant, or else that grant doesn't help.
            if let Some(given) = self.given(attempt) {
                return match question.followed.filter(|at| at.elapsed() < QUIET) {
                    Some(at) => Ok(if began < at { Reply::Remembered } else { Reply::No }),
                    None => self.follow(attempt, &mut question, given),
                };
            }
            let now = Instant::now();
            if now >= question.wait_until {
                if now < question.quiet_until
                    || !self.is_wanted(attempt.place, attempt.denial.operation)
                {
                    return Ok(Reply::No);
                }
                self.post(attempt, &mut question)?;
            }
            if Instant::now() >= question.wait_until {
                return Ok(Reply::No);
            }
            (question.answers.0, question.request.as_ref().map(|it| it.0.id.clone()))
        };
        let status = self.status.get_or_init(|| StatusFile::new(&attempt.place.state, ""));
        status.change(|it| it.awaited.extend(request.clone()));
        let reply = self.wait_for_answer(attempt, (&shared, seen), is_waiting);
        status.change(|it| {
            if let Some(at) = it.awaited.iter().position(|id| Some(id) == request.as_ref()) {
                it.awaited.remove(at);
            }
        });
        reply
    }

    /// `seen` is how many answers the question has had.
    fn wait_for_answer(
        &self,
        attempt: &Attempt<'_>,
        (shared, seen): (&Mutex<Question>, u64),
        is_waiting: &dyn Fn() -> bool,
    ) -> Result<Reply, Error> {
        loop {
            let since = Instant::now();
            std::thread::sleep(POLL_INTERVAL / 2);
            self.commands.note_wait(since);
            let mut question = lock(shared);
            if question.answers.0 != seen {
                return Ok(question.answers.1);
            }
            // An answer that no call would use is left for the next attempt.
            if !is_waiting() {
                return Ok(Reply::No);
            }
            if question.polled.elapsed() >= POLL_INTERVAL {
                question.polled = Instant::now();
                if let Some(reply) = self.poll(attempt, &mut question)? {
                    return Ok(reply);
                }
            }
            if Instant::now() >= question.wait_until {
                // Several attempts may have waited together.
                if !std::mem::replace(&mut question.has_timed_out, true)
                    && let Some((request, _)) = &question.request
                {
                    let entry = request.audit_entry(AuditEvent::Answer);
                    request
                        .trail(&attempt.place.state)
                        .note(entry.decided(false, Decider::Timeout));
                }
                return Ok(Reply::No);
            }
        }
    }

    /// An answer that came while nothing waited for it.
    fn earlier_answer(
        &self,
        attempt: &Attempt<'_>,
        question: &mut Question,
    ) -> Result<Option<Reply>, Error> {
        let decision = match self.take_answer(attempt, question)? {
            // The grant was remembered then. It is refused now, so it has been removed since.
            Some(ApprovalDecision::Always) if Instant::now() >= question.wait_until => {
                (question.rounds, question.quiet_until) = (0, question.wait_until);
                None
            }
            Some(decision) => Some(decision),
            None if question.request.is_some() => None,
            None => attempt
                .late_answers()
                .claim(attempt.words, || self.owner.register(attempt.place))?,
        };
        decision.map(|decision| self.carry_out(attempt, question, decision)).transpose()
    }

    /// The request's answer, or what the person has done in its place.
    fn poll(&self, attempt: &Attempt<'_>, question: &mut Question) -> Result<Option<Reply>, Error> {
        if let Some(decision) = self.take_answer(attempt, question)? {
            return self.carry_out(attempt, question, decision).map(Some);
        }
        self.given(attempt).map(|given| self.follow(attempt, question, given)).transpose()
    }

    /// The answer that the attempt's grant amounts to, if it has been given by other means.
    fn given(&self, attempt: &Attempt<'_>) -> Option<ApprovalDecision> {
        match self.owner.granted(attempt.place).iter().any(|it| it.words().eq(attempt.words)) {
            true => Some(ApprovalDecision::Session),
            false => attempt.is_remembered().then_some(ApprovalDecision::Always),
        }
    }

    /// Waits until the live runs have a grant that is stored already, and withdraws its request.
    fn follow(
        &self,
        attempt: &Attempt<'_>,
        question: &mut Question,
        given: ApprovalDecision,
    ) -> Result<Reply, Error> {
        let repository = Config::locate(&attempt.place.sandbox())?.repository;
        live_runs::tell(&attempt.place.state, Some(&repository))
            .map_err(Error::io("reach the live runs"))?;
        question.followed = Some(Instant::now());
        if let Some((request, store)) = question.request.take() {
            store.remove_request(&request.id)?;
            self.commands.note_answer(&request.id);
            self.owner.resolved(&request, given);
        }
        Ok(question.settle(Reply::Remembered))
    }

    fn take_answer(
        &self,
        attempt: &Attempt<'_>,
        question: &mut Question,
    ) -> Result<Option<ApprovalDecision>, Error> {
        let Some((request, store)) = &question.request else { return Ok(None) };
        let Some(answer) = store.answer_to(&request.id)? else { return Ok(None) };
        let is_refused = answer.decision.approves() && !answer.approves(&request.id);
        let decision = if is_refused { ApprovalDecision::Deny } else { answer.decision };
        if !self.owner.shares_requests() {
            store.remove_request(&request.id)?;
        }
        if decision.approves() || !self.owner.shares_requests() {
            attempt.late_answers().remove(attempt.words, &request.id);
        }
        self.commands.note_answer(&request.id);
        self.owner.resolved(request, decision);
        question.request = None;
        Ok(Some(decision))
    }

    fn carry_out(
        &self,
        attempt: &Attempt<'_>,
        question: &mut Question,
        decision: ApprovalDecision,
    ) -> Result<Reply, Error> {
        let reply = match decision {
            ApprovalDecision::Once => Ok(Reply::Once),
            ApprovalDecision::Session => {
                self.owner.grant(attempt.place, attempt.grant.clone()).map(|()| Reply::ForRun)
            }
            ApprovalDecision::Always => Ok(Reply::Remembered),
            ApprovalDecision::Deny | ApprovalDecision::Abort => Ok(Reply::No),
        };
        question.rounds = question.rounds.max(1);
        question.settle(*reply.as_ref().unwrap_or(&Reply::No));
        reply
    }

    /// Lists the question and begins its wait, unless too many are open.
    fn post(&self, attempt: &Attempt<'_>, question: &mut Question) -> Result<(), Error> {
        let (id, store) = self.owner.register(attempt.place)?;
        // Other grants' threads must not pass the bound together.
        let _in_turn = lock(&self.by_grant);
        let mut open = unanswered(&*store, Some(&attempt.place.state))?;
        open.retain(|it| {
            it.denial.is_some() && *it.workspace == *attempt.place.workspace.to_string_lossy()
        });
        let (own, mut others): (Vec<_>, Vec<_>) = open.into_iter().partition(|it| it.session == id);
        let mut time = self.commands.options().timeout;
        let request = match own.iter().find(|it| it.grant() == Some(attempt.words)) {
            Some(request) => {
                // Another call of a named session has asked, and this one takes over its clock.
                let age = Duration::from_millis(now_ms().saturating_sub(request.created_ms));
                if question.rounds == 0 && age < time.saturating_add(QUIET) {
                    time = time.saturating_sub(age);
                }
                request.clone()
            }
            None => {
                match own.first().filter(|_| own.len() >= MAX_OPEN) {
                    Some(oldest) if oldest.created_ms + STALE_MS > now_ms() => return Ok(()),
                    Some(oldest) => store.remove_request(&oldest.id)?,
                    None => {}
                }
                let live = super::directory::live(&*store, Some(&attempt.place.state))?;
                others.retain(|it| !live.contains(&it.session));
                for (newer, left) in others.iter().rev().enumerate() {
                    if newer >= MAX_LEFT || left.grant() == Some(attempt.words) {
                        store.remove_request(&left.id)?;
                    }
                }
                let request = request::compose(attempt, id, &self.commands.text())?;
                let mut entry = request.audit_entry(AuditEvent::Request);
                entry.denials.push(attempt.denial.clone());
                request.trail(&attempt.place.state).note(entry);
                store.add_request(&request)?;
                request
            }
        };
        question.rounds += 1;
        question.wait(time);
        self.commands.note_question(&request);
        self.owner.asked(&request);
        question.request = Some((request, store));
        Ok(())
    }
}

impl<O: Owner> Asker for Questions<O> {
    fn attach(&self, places: &Places) {
        self.place.get_or_init(|| Place {
            state: places.state.clone(),
            workspace: places.workspace.clone(),
        });
    }

    fn granted(&self) -> Option<Settings> {
        let grants = self.owner.granted(self.place()?);
        (!grants.is_empty()).then(|| {
            let mut layer = Settings { source: Source::Approval, ..Settings::default() };
            grants.iter().for_each(|grant| grant.add_to(&mut layer));
            layer
        })
    }

    fn is_asking(&self, operation: Operation) -> bool {
        self.place().is_some_and(|place| {
            self.is_wanted(place, operation)
                || matches!(operation, Operation::Connect | Operation::Request | Operation::Write)
                    && LateAnswers::of(place).has_any()
        })
    }

    fn ask(&self, denial: &Denial, is_waiting: &dyn Fn() -> bool) -> Reply {
        let Some(attempt) = self.place().and_then(|place| Attempt::new(place, denial)) else {
            return Reply::No;
        };
        self.wait_for_reply(&attempt, is_waiting).unwrap_or_else(|error| {
            self.commands.note_failure(format!("asking about {} failed: {error}", denial.target));
            Reply::No
        })
    }
}

impl<O> std::fmt::Debug for Questions<O> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("Questions").field(&self.place.get()).finish()
    }
}
