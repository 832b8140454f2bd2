//! Turns what goes wrong in a sandbox's set-up into errors with remedies.

use std::io;
use std::os::fd::OwnedFd;

use super::child::message::{Channel, Failure, Notice};
use super::host;
use super::mounts::plan::Step;
use super::sys::Errno;
use crate::Error;
use crate::error::Doing;

/// The descriptors of the next [`Notice::Done`], or `None` if the process has ended instead.
pub fn answer<Out: Copy>(channel: &Channel<Out, Notice>) -> Result<Option<Vec<OwnedFd>>, Error> {
    loop {
        match channel
            .receive()
            .doing("hear from the sandbox")?
            .map(|received| received.into_owned())
        {
            Some((Notice::Done, fds)) => return Ok(Some(fds)),
            Some((Notice::Failed(failure), _)) => return Err(described(failure)),
            Some((Notice::Stopped(_) | Notice::Exited(_), _)) => {}
            Some((Notice::Ended(_), _)) | None => return Ok(None),
        }
    }
}

pub fn vanished() -> Error {
    Error::new("set up the sandbox", io::Error::other("it was killed"))
}

pub fn explained(stage: &str, errno: Errno) -> Error {
    let error = Error::new(stage, errno);
    match errno {
        Errno::NOSYS => error.remedy("Stockade needs Linux 5.12 or later"),
        Errno::PERM | Errno::ACCESS | Errno::NOSPC | Errno::INVAL
            if !stage.starts_with("enter") =>
        {
            error.remedy(host::namespace_remedy())
        }
        _ => error,
    }
}

pub fn described(failure: Failure) -> Error {
    match failure {
        Failure::Stage(stage, errno) => explained(stage, errno),
        Failure::Step(step, errno) => {
            let error = Error::new(step.get().to_string(), errno);
            match step.get() {
                Step::Mount { kind, .. } if *kind == c"proc" => error.remedy(host::PROC_REMEDY),
                _ => error.stale(matches!(
                    errno,
                    Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::INVAL
                )),
            }
        }
    }
}
