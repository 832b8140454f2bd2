//! Shares the caller's terminal with the command, with no pseudo-terminal in between.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{self, Pid};
use rustix::termios::{self, OptionalActions, Termios};

use super::signals::with_signals_blocked;
use crate::{Launch, ids};

const SHELLS: &[&str] = &["sh", "ash", "dash", "bash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh"];

/// How the command relates to the caller's controlling terminal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TerminalUse {
    /// None of its stdio is on it, so it gets no access: it could read what the user types to
    /// another program.
    #[default]
    Detached,
    /// It stays in the caller's process group, as one part of a pipeline or a script.
    Shared,
    /// It has a group of its own, which gets the terminal. A shell needs that for job control,
    /// because the caller's group has no number inside the PID namespace.
    Foreground,
    /// It leads a session of its own, on a pty of its own.
    Leader,
}

pub struct Terminal {
    fd: OwnedFd,
    pub terminal_use: TerminalUse,
    /// The modes at the start, if the caller had the terminal then.
    modes: Option<Termios>,
    /// The group that had the terminal when the command last stopped.
    lent_to: Option<Pid>,
}

impl Terminal {
    pub fn find(launch: &Launch<'_>) -> Option<Self> {
        let is_ours = launch.stdio.map(ids::is_own_terminal);
        let fd = launch.stdio[is_ours.iter().position(|&ours| ours)?].try_clone_to_owned().ok()?;
        let has_it = is_in_foreground(&fd);
        let is_whole_job = ids::group() == Some(process::getpid()) && is_ours[1];
        let takes_it = has_it && is_ours[0] && (is_whole_job || is_interactive_shell(launch));
        let modes = termios::tcgetattr(&fd).ok().filter(|_| has_it);
        Some(Self {
            fd,
            terminal_use: if takes_it { TerminalUse::Foreground } else { TerminalUse::Shared },
            modes,
            lent_to: None,
        })
    }

    fn holder(&self) -> Option<Pid> {
        termios::tcgetpgrp(&self.fd).ok()
    }

    /// A background process may hand the terminal over only with SIGTTOU blocked.
    pub fn give(&self, group: Pid) {
        let _ = with_signals_blocked(|| termios::tcsetpgrp(&self.fd, group));
    }

    /// The command has stopped. `needs_it` says that it did so for want of the terminal. Returns
    /// whether it has been given that, and can go on at once.
    pub fn on_stop(&mut self, needs_it: bool) -> bool {
        if self.terminal_use != TerminalUse::Foreground {
            return false;
        }
        if needs_it && self.lent_to.is_some() {
            return self.lend();
        }
        self.lent_to = self.lent_to.or(self.holder());
        false
    }

    /// Gives the terminal back to the command, if the user's shell has given it to the caller.
    pub fn lend(&self) -> bool {
        let Some(group) = self.lent_to.filter(|_| is_in_foreground(&self.fd)) else { return false };
        self.give(group);
        true
    }

    /// Takes the terminal from a group that goes on without it.
    pub fn take_back(&self) {
        if let Some(own) = ids::group().filter(|_| self.terminal_use == TerminalUse::Foreground) {
            self.give(own);
        }
    }

    /// Takes the terminal from a group that has died, and undoes the modes of a killed program.
    pub fn recover(&self, was_killed: bool) {
        let Some((modes, own_group)) = self.modes.as_ref().zip(ids::group()) else { return };
        if self
            .holder()
            .is_none_or(|group| process::test_kill_process_group(group) == Err(Errno::SRCH))
        {
            self.give(own_group);
        }
        if was_killed && is_in_foreground(&self.fd) {
            let _ = termios::tcsetattr(&self.fd, OptionalActions::Now, modes);
        }
    }
}

fn is_in_foreground(terminal: &OwnedFd) -> bool {
    termios::tcgetpgrp(terminal).is_ok_and(|holder| Some(holder) == ids::group())
}

fn is_interactive_shell(launch: &Launch<'_>) -> bool {
    let Some((program, arguments)) = launch.argv.split_first() else { return false };
    Path::new(program).file_name().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
        && arguments.iter().all(|argument| argument.as_encoded_bytes().starts_with(b"-"))
}
