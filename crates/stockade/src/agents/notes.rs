//! Tells the user what a confined agent lacks of their set-up, and why.

use std::path::{Path, PathBuf};

use stockade_policy::{Denial, Operation};

use crate::printable;

/// More lines than this would go unread.
const BRIEF: usize = 8;

pub struct Notes {
    agent: &'static str,
    home: PathBuf,
    pub lines: Vec<String>,
}

impl Notes {
    pub fn new(agent: &'static str, home: &Path) -> Self {
        Self { agent, home: home.into(), lines: Vec::new() }
    }

    /// A path as its owner would write it.
    pub fn short(&self, path: &Path) -> String {
        let short = path.strip_prefix(&self.home).map(|rest| Path::new("~").join(rest));
        short.as_deref().unwrap_or(path).display().to_string()
    }

    pub fn add(&mut self, line: String) {
        if !self.lines.contains(&line) {
            self.lines.push(line);
        }
    }

    pub fn left_out(&mut self, what: &str, why: &str) {
        self.add(format!("{} runs without {what}: {why}", self.agent));
    }

    /// The same, for what a grant to read `path` would bring.
    pub fn needs_read(&mut self, what: &str, why: &str, path: &Path) {
        let remedy = remedy("--allow-read", &path.to_string_lossy());
        self.left_out(what, &format!("{why}; {remedy}"));
    }

    /// The first few, for a terminal.
    pub fn brief(&self) -> Vec<String> {
        let more = self.lines.len().checked_sub(BRIEF).filter(|more| *more > 0).map(|more| {
            format!(
                "and {more} more; `stockade run --json --agent {} -- true` lists them",
                self.agent
            )
        });
        let lines = self.lines.iter().take(BRIEF).chain(&more);
        lines.map(|line| format!("stockade: {}", printable(line))).collect()
    }
}

/// What to type for this grant.
pub fn remedy(flag: &str, target: &str) -> String {
    let grant = Some(vec![flag.into(), target.into()]);
    let line = Denial::observed(Operation::Read, target, "", grant).allow_line();
    format!("run `{}`", line.unwrap_or_default())
}
