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
//! On Windows, commands run in WSL2 through [`RemoteSession::on_this_machine`]. A [`Sandbox`] has
//! only its policy's options there, and refuses every run.

#![forbid(unsafe_code)]
#![cfg_attr(not(unix), allow(dead_code, reason = "nothing runs"))]

mod calls;
mod command;
mod error;
mod report;
mod rpc;
mod sandbox;
mod signal;
mod standalone;
mod text;
mod threads;

pub use calls::{
    Allow, Answer, AppliedFork, AppliedRef, ApplyFork, ApprovalDecision, ApprovalRequest,
    ApprovalStatus, AuditChange, AuditDecision, AuditEntry, AuditEvent, Background, Checkpoint,
    Chunk, Compare, CutLine, Decider, Diff, Download, Downloaded, EditFile, Entry, EntryKind, Fork,
    Git, Glob, Grant, GrantChange, GrantScope, Image, KeptRun, LeftOut, Lines, MakeFolder, Match,
    Matches, Metadata, MovePath, Patch, PatchKind, Patched, PatchedFile, Paths, Polled, ReadLines,
    RememberedGrant, RemovePath, ReviewedCall, Search, Step, Tone, ToolDefinition, ToolResult,
    Toolset, Undo, Undone, Upload, Uploaded, WriteFile,
};
pub use command::Command;
pub use error::{Error, ErrorCode};
pub use report::{
    Change, ChangeKind, DenialGroup, Event, EventKind, ForkUsed, HostTraffic, Isolation, Limit,
    Output, Package, Report, RequestTraffic, Status, Usage,
};
pub use rpc::client::{RemoteForks, RemoteJob, RemoteSession, RemoteSessionBuilder, RemoteTool};
pub use sandbox::{Progress, Sandbox};
pub use stockade_policy::network::Publish;
pub use stockade_policy::{
    Agent, ApprovalPolicy, Decision, Denial, Evidence, Invalid as ParseError, IsolationLevel, Mode,
    Operation, ProcView, SeatbeltBase,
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
        mod run;
        mod session;
        mod shell;
        mod state;
        mod timeline;

        pub use audit::AuditEntries;
        pub use inspect::{Attempt, Check, Diagnosis, Fix, ListedRule, PolicyListing, doctor};
        pub use maintenance::{CacheLayers, CacheScope, Quarantined};
        pub use rpc::server::serve;
        pub use sandbox::{Backend, Confined, NamedSession, Order, PathAccess};
        pub use session::named::hold_session;
        pub use session::store::{SessionRecord, SqliteStore, Store};
        pub use session::tools::{Reviewable, Tool};
        pub use session::{
            Approved, Job, Listener, Session, SessionBuilder, SessionKind, SessionSummary, Sessions,
        };
        pub use stockade_jail::make_arguments_public;
        pub use state::gc::{Collect, Collected};
    }
}
