//! `stockade run --session`, whose supervisor may be another process than the one that was started.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use stockade::front_end::{Invocation, Waiter, hand_to_standby, start_standby};
use stockade::{Command, Error, ErrorCode, NamedSession, Sandbox};

use super::{Call, supervise};
use crate::arguments::{self, Action};
use crate::print;

/// Has the session's standby carry out a command line, if there is one that can.
///
/// Building the grammar would take a tenth of the whole call. So this only guesses at the session,
/// and the standby parses the line.
pub fn try_standby(arguments: &[OsString]) -> Option<Result<u8, Error>> {
    let mut words = arguments.iter().map(|it| it.as_bytes()).skip_while(|it| *it == b"--json");
    words.next().filter(|word| *word == b"run")?;
    let mut words = words.take_while(|word| *word != b"--");
    let session = match words.find_map(|word| word.strip_prefix(b"--session"))? {
        [b'=', name @ ..] => name,
        _ => words.next()?,
    };
    hand_to_standby(OsStr::from_bytes(session), arguments)
}

/// Supervises a call that no standby has taken, and starts one for the next.
pub fn run(call: Call, session: &NamedSession) -> Result<u8, Error> {
    let failure = |cause| Error::new(ErrorCode::Io, format!("cannot start a supervisor: {cause}"));
    // What a shell leaves running needs this process, for whose end the caller waits.
    let waiter = call.has_shell.then(Waiter::fork).transpose().map_err(failure)?;
    let sandbox = call.sandbox.clone();
    let code = supervise(call)?;
    let program = [crate::commands::agents::own_program()?.into(), "stand-by".into()];
    start_standby(&sandbox, &arguments::words(), &program);
    if let Some(waiter) = waiter.filter(|_| session.has_jobs()) {
        waiter.release(code).map_err(failure)?;
        session.wait_for_jobs();
    }
    Ok(code)
}

impl Invocation for Call {
    fn parse(arguments: &[OsString]) -> Option<Self> {
        let cli = arguments::parse_silently(arguments)?;
        let Action::Run(run) = cli.action else { return None };
        Self::new(*run, cli.json).ok().filter(|call| call.session.is_some())
    }

    fn parts(&mut self) -> (&mut Sandbox, &Command) {
        (&mut self.sandbox, &self.command)
    }

    fn run(self) -> u8 {
        print::forget_warnings();
        let json = self.json || self.events;
        supervise(self).unwrap_or_else(|error| print::refusal(&error, json))
    }
}
