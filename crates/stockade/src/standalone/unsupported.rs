//! Takes the place of `supervise` where there is no back end, which is on Windows. Nothing is ever run.

use crate::{Command, Error, Event, Report, Sandbox};

fn refusal<T>() -> Result<T, Error> {
    Err(Error::confining(
        "Stockade can't confine a command on Windows; run it inside WSL2 (`wsl --install`)",
    ))
}

pub fn blocking(_: &Sandbox, _: &Command, _: Option<()>) -> Result<Report, Error> {
    refusal()
}

pub fn with_events(_: &Sandbox, _: &Command, _: impl FnMut(Event)) -> Result<Report, Error> {
    refusal()
}

pub async fn on_thread(_: Sandbox, _: Command) -> Result<Report, Error> {
    refusal()
}
