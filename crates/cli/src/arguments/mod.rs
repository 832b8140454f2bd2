//! The command line's grammar.

mod forks;
mod options;
mod sessions;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, Parser, Subcommand, ValueEnum};
use stockade::{Error, ErrorCode};

pub use self::forks::{Apply, Fork, NamedFork};
pub use self::options::{Each, Options, Tree, Workspace};
pub use self::sessions::{Approve, Audit, Mcp, Permissions, Serve, Ui};

/// A sandbox for the commands that AI agents run.
#[derive(Parser)]
#[command(name = "stockade", version, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Action,
    /// Print JSON. For `run`: capture the output and print one report
    #[arg(long, global = true)]
    pub json: bool,
}

// Deferred, so that a start builds the grammar of one subcommand only.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Action {
    /// Run a program or a script confined
    Run(Box<Run>),
    /// List the recorded runs of this workspace
    Log(Tree),
    /// Say what a recorded run changed
    Show(RunArguments),
    /// Print the changes of one run or many, line by line
    Diff(Diff),
    /// Revert one run or many, or some of their paths
    Undo(Revert),
    /// Name the workspace's present place in its history, or list the names
    Checkpoint(Checkpoint),
    /// List, compare, apply or drop this workspace's private copies
    #[command(subcommand)]
    Fork(Fork),
    /// Print every call, decision, grant and denial in this workspace
    Audit(Audit),
    /// Free the state of workspaces that are gone
    Gc(Gc),
    /// Say what this host can enforce, and how to get the rest
    Doctor {
        /// Install the AppArmor profile that full isolation needs, with sudo, after showing it
        #[arg(long)]
        fix: bool,
    },
    /// Print the resolved policy, each rule with its source
    Policy(Box<Policy>),
    /// Say whether a command may do something, by which rule, and which grant would change that
    Explain(Box<Explain>),
    /// Remember a grant, and give it to the commands that are running
    Allow(Allow),
    /// Accept the workspace's stockade.toml as it now stands
    Trust(Workspace),
    /// Put files from quarantine in place, or list what is there
    Restore {
        /// Where the files were meant to be
        paths: Vec<PathBuf>,
        #[command(flatten)]
        workspace: Tree,
    },
    /// Show or clear what commands have written to package caches
    Cache(Cache),
    /// Answer a coding agent's hook, so that each of its commands runs confined
    #[command(subcommand)]
    Hook(Hook),
    /// Print the script that completes these commands in a shell
    Completions {
        /// bash, zsh, fish, elvish or powershell
        #[arg(hide_possible_values = true)]
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man,
    /// Hold a named session; `run --session` starts this
    #[command(hide = true)]
    Hold,
    /// Keep a sandbox ready for a named session; `run --session` starts this
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    StandBy,
    /// Offer sessions over JSON-RPC on stdin and stdout
    Serve(Box<Serve>),
    /// Offer a session as MCP tools on stdin and stdout
    Mcp(Box<Mcp>),
    /// Serve a web console to watch, approve and undo, and print its URL
    Ui(Ui),
    /// List the sessions that are live or have requests pending
    Sessions {
        /// Closed ones too
        #[arg(long)]
        all: bool,
    },
    /// Answer sessions' pending requests for approval
    Approve(Approve),
    /// Show or set a session's approval policy
    Permissions(Permissions),
}

#[derive(Args)]
#[command(
    override_usage = "stockade allow [--global] [--remove] KIND TARGET...\n       stockade allow --list"
)]
pub struct Allow {
    /// read, write, socket, device, host, request, address, port, localhost, publish, env, ssh-agent or
    /// gpg-agent
    #[arg(required_unless_present = "list")]
    pub kind: Option<String>,
    /// Paths, hosts, requests, ports or variables, as the flag of that kind takes them
    #[arg(value_name = "TARGET")]
    pub targets: Vec<String>,
    /// In every workspace, not only in this repository and its work trees
    #[arg(long)]
    pub global: bool,
    /// Take the grant back
    #[arg(long)]
    pub remove: bool,
    /// List the grants that apply here
    #[arg(long, conflicts_with_all = ["kind", "remove"])]
    pub list: bool,
    #[command(flatten)]
    pub workspace: Workspace,
}

#[derive(Args)]
pub struct RunArguments {
    /// The run's id, or its start [default: the latest]
    pub id: Option<String>,
    #[command(flatten)]
    pub workspace: Tree,
}

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    pub run: RunArguments,
    /// The net change of all runs after this checkpoint or run
    #[arg(long, value_name = "CHECKPOINT", conflicts_with = "id")]
    pub since: Option<String>,
    /// Print exactly what `git apply` takes, binary files included
    #[arg(long)]
    pub patch: bool,
}

#[derive(Args)]
pub struct Checkpoint {
    /// For `undo --to` and `diff --since`. One that is taken moves to the present
    pub name: Option<String>,
    /// Forget it instead
    #[arg(long, requires = "name")]
    pub remove: bool,
    #[command(flatten)]
    pub workspace: Tree,
}

#[derive(Args)]
pub struct Gc {
    /// Don't wait until a workspace has been gone for 14 days
    #[arg(long)]
    pub now: bool,
    /// Also delete their quarantine and their agents' conversations
    #[arg(long)]
    pub purge: bool,
}

#[derive(Args)]
pub struct Revert {
    #[command(flatten)]
    pub run: RunArguments,
    /// Revert all runs after this checkpoint or run, as one step
    #[arg(long, value_name = "CHECKPOINT", conflicts_with = "id")]
    pub to: Option<String>,
    /// Revert only these paths
    #[arg(last = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Also revert the files that somebody else has changed
    #[arg(short, long)]
    pub force: bool,
    /// Leave the conflicts and what can't be put back, and revert the rest
    #[arg(long)]
    pub partial: bool,
    /// List what would be reverted, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Policy {
    #[command(subcommand)]
    pub action: Option<PolicyAction>,
    /// Print the JSON Schema of policy files instead
    #[arg(long)]
    pub schema: bool,
    /// Print it as macOS's Seatbelt profile, on any host
    #[arg(long, conflicts_with = "schema")]
    pub seatbelt: bool,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum PolicyAction {
    /// Print the settings of Claude Code or sandbox-runtime as a policy file
    Import {
        /// The settings, or only their `sandbox` object
        #[arg(default_value = "~/.srt-settings.json")]
        file: PathBuf,
        #[command(flatten)]
        workspace: Workspace,
    },
}

#[derive(Subcommand)]
pub enum Hook {
    /// Add the hook to an agent's settings, and show the change
    #[command(subcommand_value_name = "AGENT")]
    Install {
        /// Show the change, and don't make it
        #[arg(short = 'n', long, global = true)]
        dry_run: bool,
        #[command(subcommand)]
        agent: HookedAgent,
    },
    #[command(flatten)]
    Answer(HookedAgent),
    /// Run a call that a hook has accepted
    #[command(hide = true)]
    Run {
        id: String,
        /// Means nothing here; a rule of Codex's prompts for it
        #[arg(long)]
        prompted: bool,
    },
}

#[derive(Subcommand)]
pub enum HookedAgent {
    /// Claude Code's hook: run its shell calls with these options, and record its edits
    Claude {
        /// Don't prompt for a command that no rule names
        #[arg(long)]
        approve: bool,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// The same for Codex
    Codex(Box<Options>),
    /// The same for Gemini CLI
    Gemini(Box<Options>),
}

#[derive(Args)]
pub struct Explain {
    #[arg(value_name = "OPERATION")]
    pub verb: Verb,
    /// A path, HOST:PORT, 'METHOD URL' or a variable's name
    pub target: OsString,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Verb {
    Read,
    Write,
    Connect,
    Request,
    Env,
}

#[derive(Args)]
pub struct Cache {
    pub action: Option<CacheAction>,
    /// Every workspace's, not only this one's
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub workspace: Workspace,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum CacheAction {
    Show,
    Clear,
}

#[derive(Args)]
#[command(
    override_usage = "stockade run [OPTIONS] -- PROGRAM [ARG]...\n       stockade run [OPTIONS] -c SCRIPT"
)]
pub struct Run {
    /// Run a script with bash, or /bin/sh where there is none
    #[arg(
        short = 'c',
        value_name = "SCRIPT",
        conflicts_with = "program",
        allow_hyphen_values = true
    )]
    pub script: Option<OsString>,
    /// Start in this folder of the workspace
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// Capture the output, and print events as JSON lines. The last holds the report
    #[arg(long)]
    pub events: bool,
    /// Record the run even where that takes a copy of the workspace, and show it in the console
    #[arg(long, overrides_with = "no_record")]
    pub record: bool,
    /// Don't report what changed, and don't keep the run for log, diff and undo
    #[arg(long)]
    pub no_record: bool,
    /// Observe file denials exactly, at some cost
    #[arg(long)]
    pub trace: bool,
    /// Don't offer to allow what was refused, since a program is at the terminal
    #[arg(long)]
    pub no_offer: bool,
    /// Share /tmp and localhost with this workspace's other calls that give this name
    #[arg(long, value_name = "NAME")]
    pub session: Option<String>,
    /// Run in the session's shell of this name, which keeps its folder, variables, functions and
    /// background processes
    #[arg(long, value_name = "NAME", requires = "session")]
    pub shell: Option<String>,
    /// Where that shell is until it moves
    #[arg(long, hide = true, requires = "shell")]
    pub start_in: Option<PathBuf>,
    /// End the session this long after its last command [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = stockade::front_end::parse_duration, requires = "session")]
    pub idle: Option<std::time::Duration>,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "script")]
    pub program: Vec<OsString>,
    #[command(flatten)]
    pub options: Options,
}

/// Prints help or the version, and exits, if that is what was asked for.
pub fn parse() -> Result<Cli, Error> {
    Cli::try_parse().map_err(|error| match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => error.exit(),
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            let _ = error.print();
            Error::new(ErrorCode::InvalidInput, "name a command")
        }
        _ => {
            let text = error.to_string();
            let lines = text.lines().map(str::trim).take_while(|line| !line.starts_with("Usage:"));
            let lines = lines.filter(|line| {
                !line.is_empty() && !line.starts_with("For more") && !line.contains("as a value")
            });
            let line = lines.collect::<Vec<_>>().join(" ").replace(" tip:", ";");
            Error::new(
                ErrorCode::InvalidInput,
                format!("{}; see --help", line.trim_start_matches("error: ")),
            )
        }
    })
}

/// This process's arguments, without its name.
#[cfg(target_os = "linux")]
pub fn words() -> Vec<OsString> {
    std::env::args_os().skip(1).collect()
}

/// Parses another process's [`words`]. The grammar is built once.
#[cfg(target_os = "linux")]
pub fn parse_silently(words: &[OsString]) -> Option<Cli> {
    use clap::{CommandFactory, FromArgMatches};
    thread_local! {
        static GRAMMAR: std::cell::RefCell<clap::Command> = Cli::command().no_binary_name(true).into();
    }
    let matches = GRAMMAR.with_borrow_mut(|grammar| grammar.try_get_matches_from_mut(words));
    Cli::from_arg_matches_mut(&mut matches.ok()?).ok()
}

/// For a command line that could not be parsed.
pub fn asks_for_json() -> bool {
    std::env::args_os()
        .take_while(|argument| argument != "--")
        .any(|argument| argument == "--json" || argument == "--events")
}
