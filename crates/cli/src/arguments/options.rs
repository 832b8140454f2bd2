//! The flags that make up a policy.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use stockade::front_end::{parse_duration, parse_size};
use stockade::{IsolationLevel, Mode, ProcView, Publish, Sandbox, SeatbeltBase};

#[derive(Args, Default)]
pub struct Workspace {
    /// The project [default: the enclosing git work tree, else the current folder]
    #[arg(short, long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

impl Workspace {
    pub fn is_given(&self) -> bool {
        self.workspace.is_some()
    }

    pub fn sandbox(self) -> Sandbox {
        Sandbox::new().each(self.workspace, Sandbox::workspace)
    }
}

/// The real tree, or one of its forks.
#[derive(Args, Default)]
pub struct Tree {
    #[command(flatten)]
    workspace: Workspace,
    /// Use this private copy of the workspace, which its first command makes
    #[arg(long, value_name = "NAME")]
    fork: Option<String>,
}

impl Tree {
    pub fn is_given(&self) -> bool {
        self.workspace.is_given()
    }

    /// What a later command needs in order to mean the same fork.
    pub fn fork_flag(&self) -> String {
        self.fork.as_ref().map(|name| format!(" --fork {name}")).unwrap_or_default()
    }

    pub fn sandbox(self) -> Sandbox {
        self.workspace.sandbox().each(self.fork, Sandbox::fork)
    }
}

#[derive(Args, Default)]
pub struct Options {
    #[command(flatten)]
    workspace: Tree,
    /// Make that fork of this other one, and not of the real tree
    #[arg(long, value_name = "FORK", requires = "fork")]
    fork_from: Option<String>,
    /// One more policy file
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Add a whole agent's hosts, login and set-up: claude, codex, gemini, opencode or copilot
    #[arg(long, value_name = "NAME")]
    agent: Option<stockade::Agent>,
    /// Have a refused connection, write or read wait for an answer, as from `stockade approve`
    #[arg(long)]
    ask: bool,
    /// Refuse it if there is no answer after this long [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ask_timeout: Option<Duration>,

    /// Show the workspace to the command at this path, such as /workspace
    #[arg(long, value_name = "DIR", help_heading = "Files")]
    workspace_at: Option<PathBuf>,
    /// read-only, workspace-write (the default) or full-access
    #[arg(long, help_heading = "Files")]
    mode: Option<Mode>,
    /// Make a file or folder readable
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    allow_read: Vec<PathBuf>,
    /// Make a file or folder readable and writable
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    allow_write: Vec<PathBuf>,
    /// Hide a path, or what a glob matches, whatever is granted
    #[arg(long, value_name = "PATH_OR_GLOB", help_heading = "Files")]
    deny: Vec<PathBuf>,
    /// Add a device such as /dev/kvm, or a folder of them such as /dev/dri
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    allow_device: Vec<PathBuf>,

    /// Allow a host, *.suffix, * (any public host) or a preset such as @pypi, @npm, @crates, @go,
    /// @maven or @github, or @npm:read and so on for downloads only [default ports: 80, 443]
    #[arg(long, value_name = "HOST[:PORT]", help_heading = "Network")]
    allow_host: Vec<String>,
    /// Refuse a host, whatever is granted
    #[arg(long, value_name = "HOST[:PORT]", help_heading = "Network")]
    deny_host: Vec<String>,
    /// Allow only these HTTP requests to a host; * is one segment of the path and ** any number
    #[arg(long, value_name = "'METHOD HOST[:PORT]/PATH'", help_heading = "Network")]
    allow_request: Vec<String>,
    /// Refuse these HTTP requests, whatever is granted
    #[arg(long, value_name = "'METHOD HOST[:PORT]/PATH'", help_heading = "Network")]
    deny_request: Vec<String>,
    /// Resolve a name to an address that you vouch for; it still needs --allow-host
    #[arg(long, value_name = "NAME=ADDRESS", help_heading = "Network")]
    add_host: Vec<String>,
    /// Make the host's localhost:PORT appear inside
    #[arg(long, value_name = "PORT", help_heading = "Network")]
    allow_port: Vec<u16>,
    /// On macOS, allow servers and connections on every port of localhost, yours included
    #[arg(long, help_heading = "Network")]
    allow_localhost: bool,
    /// Make the sandbox's localhost:PORT appear on the host's loopback; auto does so for each port
    /// that the command listens on
    #[arg(long, value_name = "[HOST_PORT:]PORT|auto", help_heading = "Network")]
    publish: Vec<Publish>,
    /// Give the command a placeholder for $NAME, and the real value to that host alone, or to
    /// some requests with 'NAME=METHOD HOST/PATH'
    #[arg(long, value_name = "NAME=HOST[:PORT]", help_heading = "Network")]
    secret: Vec<String>,
    /// Allow using your ssh agent, without the keys
    #[arg(long, help_heading = "Network")]
    ssh_agent: bool,
    /// Allow using your gpg agent, without the keys
    #[arg(long, help_heading = "Network")]
    gpg_agent: bool,
    /// Allow connecting to one Unix socket of the host
    #[arg(long, value_name = "PATH", help_heading = "Network")]
    allow_socket: Vec<PathBuf>,
    /// Give the host's network, unfiltered
    #[arg(long, help_heading = "Network")]
    direct_network: bool,

    /// Pass or set a variable
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = "Process")]
    env: Vec<OsString>,
    /// auto (the default), full or basic
    #[arg(long, value_name = "LEVEL", help_heading = "Process")]
    isolation: Option<IsolationLevel>,
    /// What /proc shows: private (the default) or empty
    #[arg(long, value_name = "VIEW", help_heading = "Process")]
    proc: Option<ProcView>,
    /// What macOS does where no rule decides: deny (the default) or allow
    #[arg(long, value_name = "BASE", help_heading = "Process")]
    seatbelt_base: Option<SeatbeltBase>,

    /// End the whole process tree after this long, such as 90s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Limits")]
    timeout: Option<Duration>,
    /// End it if it takes more memory, such as 2GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    memory: Option<u64>,
    /// End it if it has more processes at once
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_processes: Option<u64>,
    /// End it once its processes have together used this much CPU time, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Limits")]
    cpu_time: Option<Duration>,
    /// Let it use only so many cores at once, such as 2 or 0.5
    #[arg(long, value_name = "N", help_heading = "Limits")]
    cpus: Option<f64>,
    /// End it if it adds more than this to the disk, such as 10GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    disk: Option<u64>,
    /// Keep this much of each captured stream [default: 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    max_output: Option<u64>,

    /// Keep only this many runs [default: the latest 1,000, and all of the last 30 days]
    #[arg(long, value_name = "N", help_heading = "Undo")]
    history_runs: Option<std::num::NonZeroU64>,
    /// Keep this much for the workspace in all [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Undo")]
    history_size: Option<u64>,
    /// Don't copy a larger file that is only opened for writing [default: 100MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Undo")]
    history_file_size: Option<u64>,
}

/// Applies an option of the library once for each value that its flag was given.
pub trait Each: Sized {
    fn each<T>(self, values: impl IntoIterator<Item = T>, option: fn(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, option)
    }

    fn when(self, is_given: bool, option: fn(Self) -> Self) -> Self {
        if is_given { option(self) } else { self }
    }
}

impl Each for Sandbox {}

impl Options {
    pub fn wraps_agent(&self) -> bool {
        self.agent.is_some()
    }

    pub fn sandbox(self) -> Sandbox {
        self.workspace
            .sandbox()
            .each(self.fork_from, Sandbox::fork_from)
            .each(self.config, Sandbox::config)
            .each(self.agent, Sandbox::agent)
            .when(self.ask, Sandbox::ask)
            .each(self.ask_timeout, Sandbox::ask_timeout)
            .each(self.workspace_at, Sandbox::workspace_at)
            .each(self.mode, Sandbox::mode)
            .each(self.allow_read, Sandbox::allow_read)
            .each(self.allow_write, Sandbox::allow_write)
            .each(self.deny, Sandbox::deny)
            .each(self.allow_device, Sandbox::allow_device)
            .each(self.allow_host, Sandbox::allow_host)
            .each(self.deny_host, Sandbox::deny_host)
            .each(self.allow_request, Sandbox::allow_request)
            .each(self.deny_request, Sandbox::deny_request)
            .each(self.add_host, Sandbox::add_host)
            .each(self.allow_port, Sandbox::allow_port)
            .when(self.allow_localhost, Sandbox::allow_localhost)
            .each(self.publish, Sandbox::publish)
            .each(self.secret, Sandbox::secret)
            .when(self.ssh_agent, Sandbox::ssh_agent)
            .when(self.gpg_agent, Sandbox::gpg_agent)
            .each(self.allow_socket, Sandbox::allow_socket)
            .when(self.direct_network, Sandbox::direct_network)
            .each(self.env, variable)
            .each(self.isolation, Sandbox::isolation)
            .each(self.proc, Sandbox::proc)
            .each(self.seatbelt_base, Sandbox::seatbelt_base)
            .each(self.timeout, Sandbox::timeout)
            .each(self.memory, Sandbox::memory)
            .each(self.max_processes, Sandbox::max_processes)
            .each(self.cpu_time, Sandbox::cpu_time)
            .each(self.cpus, Sandbox::cpus)
            .each(self.disk, Sandbox::disk)
            .each(self.max_output, Sandbox::max_output)
            .each(self.history_runs, Sandbox::history_runs)
            .each(self.history_size, Sandbox::history_size)
            .each(self.history_file_size, Sandbox::history_file_size)
            .on_snapshot(crate::progress::show)
    }
}

fn variable(sandbox: Sandbox, text: OsString) -> Sandbox {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    match (parts.next(), parts.next()) {
        (Some(name), Some(value)) => sandbox.env(name, value),
        _ => sandbox.pass_env(&text),
    }
}
