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

mod command;
mod error;
mod report;
mod sandbox;
mod standalone;
mod text;

pub use command::Command;
pub use error::{Error, ErrorCode};
pub use report::{
    Change, ChangeKind, DenialGroup, Event, EventKind, ForkUsed, HostTraffic, Isolation, Limit,
    Output, Package, Report, RequestTraffic, Status, Usage,
};
pub use sandbox::{Progress, Sandbox};
pub use stockade_policy::network::Publish;
pub use stockade_policy::{
    Agent, Decision, Denial, Evidence, Invalid as ParseError, IsolationLevel, Mode, Operation,
    ProcView, SeatbeltBase,
};
pub use text::printable;

cfg_if::cfg_if! {
    if #[cfg(unix)] {
        mod agents;
        mod allow;
        mod ask;
        mod audit;
        mod config;
        mod control;
        mod denials;
        mod forks;
        #[doc(hidden)]
        pub mod front_end;
        #[cfg(any(test, fuzzing))]
        pub mod fuzz;
        mod gateway;
        mod grant;
        mod history;
        mod hook;
        mod host;
        mod inspect;
        mod maintenance;
        mod model_tools;
        mod patch;
        mod rpc;
        mod run;
        mod session;
        mod shell;
        mod signal;
        mod state;
        mod threads;
        mod timeline;

        pub use allow::{GrantChange, RememberedGrant};
        pub use audit::{AuditChange, AuditDecision, AuditEntries, AuditEntry, AuditEvent, Decider};
        pub use forks::{AppliedFork, AppliedRef, ApplyFork, Fork};
        pub use grant::{Grant, GrantScope};
        pub use history::{Checkpoint, Compare, Diff, KeptRun, LeftOut, Step, Undo, Undone};
        pub use inspect::{Attempt, Check, Diagnosis, Fix, ListedRule, PolicyListing, doctor};
        pub use maintenance::{CacheLayers, CacheScope, Quarantined};
        pub use model_tools::{Image, ToolDefinition, ToolResult, Toolset};
        pub use rpc::client::{RemoteForks, RemoteJob, RemoteSession, RemoteSessionBuilder, RemoteTool};
        pub use rpc::server::serve;
        pub use run::Polled;
        pub use sandbox::{Backend, Confined, NamedSession, Order, PathAccess};
        pub use session::approval::{
            Answer, ApprovalDecision, ApprovalPolicy, ApprovalRequest, ApprovalStatus, ReviewedCall, Tone,
        };
        pub use session::named::hold_session;
        pub use session::store::{SessionRecord, SqliteStore, Store};
        pub use session::tools::files::{
            Chunk, CutLine, Download, Downloaded, EditFile, Entry, EntryKind, Glob, Lines, MakeFolder, Match,
            Matches, Metadata, MovePath, Patch, PatchKind, Patched, PatchedFile, Paths, ReadLines, RemovePath,
            Search, Upload, Uploaded, WriteFile,
        };
        pub use session::tools::{Allow, Background, Git, Reviewable, Tool};
        pub use session::{
            Approved, Job, Listener, Session, SessionBuilder, SessionKind, SessionSummary, Sessions,
        };
        pub use stockade_jail::make_arguments_public;
        pub use state::gc::{Collect, Collected};
    }
}
