//! The grammar of `stockade fork`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::Workspace;

#[derive(Subcommand)]
pub enum Fork {
    /// List the forks, each with its age, its size and its changes
    List(Workspace),
    /// Make a fork now; `run --fork NAME` does so on first use
    Create {
        #[command(flatten)]
        fork: NamedFork,
        /// Make it of this other fork, and not of the real tree
        #[arg(long, value_name = "FORK")]
        from: Option<String>,
    },
    /// Print what a fork has changed and the real tree has not been given, line by line
    Diff {
        #[command(flatten)]
        fork: NamedFork,
        /// Print exactly what `git apply` takes, binary files included
        #[arg(long)]
        patch: bool,
    },
    /// Merge a fork's files and commits into the real tree, as one step that `undo` takes back
    Apply(Apply),
    /// Delete forks
    Drop {
        /// Their names
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// Discard work that was never applied, without asking
        #[arg(short, long)]
        force: bool,
        #[command(flatten)]
        workspace: Workspace,
    },
}

#[derive(Args)]
pub struct NamedFork {
    /// The fork's name
    pub name: String,
    #[command(flatten)]
    pub workspace: Workspace,
}

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    pub fork: NamedFork,
    /// Go ahead despite conflicts, and put both sides' lines between markers
    #[arg(long)]
    pub markers: bool,
    /// List what would change, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// Apply the change to this protected file too
    #[arg(long, value_name = "PATH")]
    pub allow_write: Vec<PathBuf>,
}
