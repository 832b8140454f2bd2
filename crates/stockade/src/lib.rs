//! A sandbox for the commands that AI agents run. It needs no daemon, no root and no other program.
//!
//! ```
//! use stockade::{Command, Sandbox};
//!
//! # let (project, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let sandbox = Sandbox::new().workspace(project.path()).timeout(std::time::Duration::from_secs(60));
//! # let sandbox = sandbox.state_folder(state.path());
//! let report = sandbox.run(&Command::shell("echo hello > greeting; cat greeting; touch /etc/motd"))?;
//!
//! assert_eq!(report.stdout.text, "hello\n");
//! assert_ne!(report.exit_code, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Sandbox::run`] blocks, and [`Sandbox::run_async`] works with any async runtime. Both may be
//! called from any number of threads at once.
//!
//! Whatever these pages don't show serves the `stockade` binary, and can change in any release.
//! So can the implementations of `JsonSchema`. Version 1 of `serde` and `serde_json` is part of
//! the API.
//!
//! On Windows there are only [`Sandbox`] with its policy's options, [`Command`] and the types of a
//! report, and every run is refused with a pointer to WSL2.

#![forbid(unsafe_code)]
#![cfg_attr(not(unix), allow(dead_code, reason = "nothing runs"))]

mod changes;
mod command;
mod error;
mod event;
mod render;
mod report;
mod sandbox;
mod text;

pub use changes::{Change, ChangeKind};
pub use command::Command;
pub use error::{Error, ErrorCode};
pub use event::{Event, EventKind};
pub use report::{HostTraffic, Isolation, Limit, Output, Package, Report, Status, Usage};
pub use sandbox::Sandbox;
pub use stockade_policy::{
    Agent, Decision, Denial, Evidence, Invalid as ParseError, IsolationLevel, Mode, Operation,
    ProcView, SeatbeltBase,
};
pub use text::printable;

cfg_if::cfg_if! {
    if #[cfg(unix)] {
        mod agents;
        mod approval;
        mod backend;
        mod denials;
        mod doctor;
        mod findings;
        #[doc(hidden)]
        pub mod front_end;
        #[cfg(any(test, fuzzing))]
        pub mod fuzz;
        mod gc;
mod globs;
        mod history;
        mod host;
        mod inspect;
        mod interrupt;
        mod lock;
        mod named;
        mod network;
        mod protocol;
        mod remote;
        mod resolve;
        mod rounds;
        mod run;
        mod runtime;
        mod session;
        mod shell;
        mod state;
        mod store;
        mod timeline;
        mod tools;
        mod upkeep;

        pub use approval::{
            Answer, ApprovalDecision, ApprovalPolicy, ApprovalRequest, ApprovalStatus, ReviewedCall, Tone,
        };
        pub use backend::{Backend, Confined, Order, PathAccess};
        pub use doctor::{Check, Diagnosis, doctor};
        pub use gc::{Collect, Collected};
        pub use history::{Checkpoint, Compare, Diff, KeptRun, LeftOut, Progress, Step, Undo, Undone};
        pub use inspect::{Attempt, ListedRule, PolicyListing};
        pub use named::{NamedSession, hold_session};
        pub use protocol::serve;
        pub use remote::{RemoteJob, RemoteSession, RemoteSessionBuilder, RemoteTool};
        pub use run::Polled;
        pub use runtime::Job;
        pub use session::{Approved, Session, SessionBuilder, SessionSummary, Sessions};
        pub use store::{SessionRecord, SqliteStore, Store};
        pub use tools::files::{Chunk, EditFile, Entry, EntryKind, WriteFile};
        pub use tools::{Background, Git, Grant, Reviewable, Tool};
        pub use upkeep::{CacheLayers, CacheScope, Quarantined};
    } else {
        #[path = "network/options.rs"]
        mod network;
        #[path = "unsupported.rs"]
        mod run;
    }
}
