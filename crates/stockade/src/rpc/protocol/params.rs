//! What each method takes.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::signal::SignalName;
use crate::{ApprovalDecision, ApprovalPolicy, Error, GrantScope, Mode};

/// Names the parameter that is wrong.
pub fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    if !params.is_object() {
        return Err(Error::invalid("`params` must be an object"));
    }
    serde_path_to_error::deserialize(params)
        .map_err(|cause| Error::invalid(format!("bad parameters: {cause}")))
}

/// A misspelt parameter could leave a call less confined than was meant, so it is an error.
macro_rules! params {
    ($($(#[$meta:meta])* $name:ident { $($(#[$about:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name { $($(#[$about])* pub $field: $type,)* }
    )*};
}

pub(super) use params;

params! {
    KeepaliveParams {
        /// The server ends its sessions and exits once it has heard nothing for this long.
        timeout_ms: u64,
    }
    OpenParams {
        /// The project's folder.
        workspace: Option<String>,
        /// The absolute path at which commands see it, such as `/workspace`. It needs full isolation.
        #[serde(skip_serializing_if = "Option::is_none")]
        workspace_at: Option<String>,
        /// Work in the private copy of the workspace that has this name. It is made if it is new.
        #[serde(skip_serializing_if = "Option::is_none")]
        fork: Option<String>,
        /// Make that fork of this other one, and not of the real tree.
        #[serde(skip_serializing_if = "Option::is_none")]
        fork_from: Option<String>,
        /// A session to resume.
        id: Option<String>,
        approval: Option<ApprovalPolicy>,
        /// A policy file as JSON. Its relative paths start at the workspace.
        policy: Option<Map<String, Value>>,
        /// Have a refused connection, write or read wait, and send the question as a request.
        #[serde(skip_serializing_if = "Option::is_none")]
        ask: Option<bool>,
        /// The same for connections and writes alone, which leaves file access at full speed.
        #[serde(skip_serializing_if = "Option::is_none")]
        listen: Option<bool>,
        /// How long a refused action waits for its answer.
        #[serde(skip_serializing_if = "Option::is_none")]
        ask_timeout_ms: Option<u64>,
    }
    SessionParams {
        session: String,
    }
    CloseParams {
        session: String,
        /// Also delete its record, its timeline and its home folder, even if it was closed before.
        /// The workspace's history and audit trail stay.
        forget: Option<bool>,
    }
    SetApprovalParams {
        session: String,
        approval: ApprovalPolicy,
    }
    PermissionsParams {
        session: String,
        /// What a person typed after `permissions`: nothing, or a policy.
        argument: Option<String>,
    }
    GrantParams {
        session: String,
        /// A denial's `grant`.
        grant: Vec<String>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    AllowParams {
        session: String,
        /// A denial's `grant`.
        grant: Vec<String>,
        /// The default is `repository`.
        scope: Option<GrantScope>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    ExecParams {
        session: String,
        /// A script for bash. Give this or `argv`.
        script: Option<String>,
        /// A program and its arguments.
        argv: Option<Vec<String>>,
        /// A folder in the workspace.
        cwd: Option<String>,
        env: Option<BTreeMap<String, String>>,
        stdin: Option<String>,
        timeout_ms: Option<u64>,
        /// One wider than the session's always needs approval.
        mode: Option<Mode>,
        tty: Option<Tty>,
        /// Calls with the same name share one shell: its folder, variables, functions and
        /// background processes. `cwd` and `env` still hold for this call alone.
        shell: Option<String>,
        /// Gives stderr as part of stdout, in the order in which both were written.
        interleave: Option<bool>,
        /// Answer at once, with a job.
        background: Option<bool>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    CancelParams {
        session: String,
        /// From a `started` event. Without it, all that the session has running and pending.
        run: Option<String>,
    }
    JobParams {
        job: String,
    }
    PollParams {
        job: String,
        /// How long to wait for output, or for the job's end.
        wait_ms: Option<u64>,
    }
    JobWriteParams {
        job: String,
        data: Option<String>,
        encoding: Option<Encoding>,
        /// End its stdin after the data.
        close: Option<bool>,
    }
    SignalParams {
        job: String,
        /// Each of its processes gets it.
        signal: SignalName,
    }
    ResizeParams {
        job: String,
        rows: u16,
        columns: u16,
    }
    ReadParams {
        session: String,
        path: String,
        /// In bytes.
        offset: Option<u64>,
        max_bytes: Option<u64>,
        encoding: Option<Encoding>,
    }
    WriteParams {
        session: String,
        path: String,
        content: String,
        encoding: Option<Encoding>,
        /// Permission bits, such as 493 for octal 755.
        #[serde(skip_serializing_if = "Option::is_none")]
        mode: Option<u32>,
        /// With `false`, fail if the file exists.
        #[serde(skip_serializing_if = "Option::is_none")]
        overwrite: Option<bool>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    EditParams {
        session: String,
        path: String,
        /// Text that occurs exactly once, unless `all` is set.
        old: String,
        new: String,
        all: Option<bool>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    ListParams {
        session: String,
        /// The default is the workspace.
        path: Option<String>,
    }
    WhichParams {
        session: String,
        program: String,
    }
    GitParams {
        session: String,
        /// A subcommand and its arguments.
        args: Vec<String>,
        /// The patch for `apply`.
        #[serde(skip_serializing_if = "Option::is_none")]
        stdin: Option<String>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    SwitchParams {
        session: String,
        /// Never taken for an option, a path or a revision.
        branch: String,
        create: Option<bool>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    RunParams {
        session: String,
        /// A kept run's id, or its start. The default is the latest in the workspace.
        id: Option<String>,
    }
    DiffParams {
        session: String,
        /// A kept run's id, or its start. The default is the latest in the workspace.
        id: Option<String>,
        /// Instead, all runs after this checkpoint, or else after the run with this id.
        since: Option<String>,
        /// Give exactly what `git apply` takes, binary files included.
        patch: Option<bool>,
    }

    CheckpointParams {
        session: String,
        /// One that is taken moves to the present.
        name: String,
    }

    UndoParams {
        session: String,
        /// A kept run's id, or its start. The default is the latest in the workspace.
        id: Option<String>,
        /// Instead, all runs after this checkpoint, or else after the run with this id.
        to: Option<String>,
        /// Instead, the latest run that is no undo and has not been undone.
        previous: Option<bool>,
        /// Only these paths, and what is below them.
        paths: Option<Vec<String>>,
        /// Also revert the files that somebody else has changed.
        force: Option<bool>,
        /// Leave the conflicts and what can't be put back, and revert the rest.
        partial: Option<bool>,
        /// List what would be reverted, and change nothing.
        dry_run: Option<bool>,
        /// An id that `authorize` approved for these same arguments.
        call: Option<String>,
    }
    ToolCallParams {
        session: String,
        /// One that `tools.list` gives.
        name: String,
        /// An object, or a string that holds one as JSON.
        #[serde(default)]
        arguments: Value,
    }
    AuthorizeParams {
        session: String,
        calls: Vec<ProposedCall>,
    }
    ProposedCall {
        /// Of the caller's choosing.
        id: String,
        /// A method: `exec`, `git`, `git.switch`, `session.grant`, `undo`, or one of `fs` or `grants`.
        name: String,
        /// Its parameters. `session` may be left out.
        arguments: Map<String, Value>,
    }
    RespondParams {
        request: String,
        decision: ApprovalDecision,
        /// The ids of the calls to approve, if not all.
        calls: Option<Vec<String>>,
    }
}

/// A client may say anything about itself.
#[derive(Deserialize, JsonSchema)]
pub struct HelloParams {}

/// `true` for a terminal of 24 by 80, or its size.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or {rows, columns}")]
pub enum Tty {
    Default(bool),
    Sized { rows: u16, columns: u16 },
}

/// How bytes are spelled in a string. The default is `utf8`.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Utf8,
    Base64,
}

pub fn decode(text: String, encoding: Option<Encoding>) -> Result<Vec<u8>, Error> {
    match encoding {
        Some(Encoding::Base64) => BASE64_STANDARD
            .decode(text)
            .map_err(|cause| Error::invalid(format!("bad base64: {cause}"))),
        _ => Ok(text.into_bytes()),
    }
}
