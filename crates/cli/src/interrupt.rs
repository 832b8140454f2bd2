//! Lets Ctrl-C end the shell loop or script that Stockade runs in, as it would for a bare command.

use std::io::IsTerminal;

use rustix::process::{self, Signal};
use stockade::{Report, Status};

/// A shell goes on after a child that exits with 130, and stops after one that SIGINT killed. It
/// shows 130 for both. With no terminal, or no shell on it, the plain status is more use.
pub fn pass_on(report: &Report) {
    let is_under_a_shell = std::io::stderr().is_terminal() && !stockade_jail::ids::leads_session();
    if report.status == Status::Signalled
        && report.signal == Some(Signal::INT.as_raw())
        && is_under_a_shell
    {
        let _ = process::kill_process(process::getpid(), Signal::INT);
    }
}
