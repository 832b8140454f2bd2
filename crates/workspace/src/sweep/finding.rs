//! Something planted, how to take it back, and how to report it.

use std::path::{Path, PathBuf};

use stockade_policy::{Denial, Operation};

use crate::confined::{self, Content, Unlocked};
use crate::error::Context;
use crate::git::config::Key;
use crate::{Quarantine, Result};

/// A report lists no more than this many denials of the guard's. Quarantine lists everything.
const MOST_DENIALS: usize = 200;

#[derive(Debug)]
pub(crate) struct Finding {
    pub path: PathBuf,
    pub rule: String,
    /// What takes its place.
    pub replacement: Option<Content>,
    /// The git settings that the replacement lacks.
    pub dropped: Vec<Key>,
    /// The path whose grant would have kept it, if that is another.
    pub grant: Option<PathBuf>,
}

impl Finding {
    pub fn new(path: &Path, rule: &str) -> Self {
        Self {
            path: path.into(),
            rule: rule.into(),
            replacement: None,
            dropped: Vec::new(),
            grant: None,
        }
    }

    /// Whether git leaves a config like this for a moment, as it renames a remote or moves a submodule.
    /// `git init` makes a symlink for a moment, to see whether it can.
    pub fn may_be_halfway(&self) -> bool {
        let is_late = |key: &Key| {
            key.is("core", "worktree") || (key.section == "branch" && key.name == "remote")
        };
        self.rule == super::repository::LINK
            || !self.dropped.is_empty() && self.dropped.iter().all(is_late)
    }

    pub fn replaced_by(self, content: Content) -> Self {
        Self { replacement: Some(content), ..self }
    }
}

/// Carries out findings for one run, and collects its denials.
#[derive(Debug)]
pub(crate) struct Repairs {
    quarantine: Quarantine,
    run: String,
    pub denials: Vec<Denial>,
}

impl Repairs {
    pub fn new(state: &Path, run: &str) -> Self {
        Self { quarantine: Quarantine::new(state), run: run.into(), denials: Vec::new() }
    }

    pub fn apply(&mut self, finding: &Finding) -> Result<()> {
        let Finding { path, rule, replacement, dropped, grant } = finding;
        // The command may have made the folders read-only to keep its plant in place.
        let holder = path.ancestors().skip(1).find(|above| confined::status(above).is_ok());
        let _unlocked = holder.and_then(Unlocked::new);
        Unlocked::new(path).into_iter().for_each(Unlocked::leave_open);
        let outcome = match (confined::status(path), replacement) {
            (Err(error), None) if confined::is_absent(&error) => return Ok(()),
            (Err(error), Some(content)) if confined::is_absent(&error) => {
                content.put(path).doing("put back", path)?;
                "it was removed, and has been put back"
            }
            _ => {
                self.quarantine.take(path, rule, &self.run, replacement.as_ref())?;
                "what was written there is in quarantine, and `stockade restore` brings it back"
            }
        };
        if dropped.is_empty() {
            self.deny(
                Operation::Write,
                path.to_string_lossy().into(),
                format!("{rule}: {outcome}"),
                grant.as_ref().unwrap_or(path),
            );
        }
        self.dropped(dropped, path, "; the file as it was written is in quarantine");
        Ok(())
    }

    /// Reports settings that did not reach the config file at `path`.
    pub fn dropped(&mut self, keys: &[Key], path: &Path, note: &str) {
        for key in keys {
            let rule = format!("not an inert git setting, so the change was dropped{note}");
            self.deny(Operation::Configure, key.to_string(), rule, path);
        }
    }

    pub fn deny(&mut self, operation: Operation, target: String, rule: String, granted: &Path) {
        let grant = granted.to_str().map(|path| vec!["--allow-write".into(), path.into()]);
        let denial = Denial::observed(operation, target, rule, grant);
        if self.denials.len() < MOST_DENIALS && !self.denials.contains(&denial) {
            self.denials.push(denial);
        }
    }
}
